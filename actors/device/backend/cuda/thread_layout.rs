//! Which cells of a box each thread of a GPU takes.
//!
//! Neighbouring threads take neighbouring cells of a row, so every access is coalesced. In a short kernel a thread
//! takes several cells along the box's first axis, in an unrolled loop. The cells share the thread's index arithmetic,
//! and the compiler keeps in registers what the next cell reads again. Indices have 32 bits where that is enough, which
//! halves the registers and the instructions for them.

use crate::actors::device::backend::interface::Shape;
use crate::actors::kernel::{Instruction, Trace};

const THREADS: usize = 256;
/// A block is no wider than this if it can have several rows, which share their neighbours in the cache.
const WIDTH: usize = 64;
/// The limit along each axis of a launch.
const MOST_BLOCKS: [usize; 3] = [i32::MAX as usize, 65_535, 65_535];
/// The limit on all blocks of a kernel that reduces. This many fill a GPU, and leave few partial results.
pub(super) const MOST_REDUCING: usize = 2048;
/// A kernel with more instructions is not unrolled, since it would take long to compile, and run out of registers.
const UNROLLED: usize = 150;
/// With indices of 32 bits, this is the longest box along any axis. A thread's loops may count past the box's end.
const LONGEST_NARROW: usize = 1 << 28;

#[derive(Clone, Copy, Hash)]
pub(super) struct ThreadLayout {
    /// The first of the three axes along which a box may have several cells.
    first_axis: usize,
    /// The number of cells that a thread takes together.
    cells: usize,
    is_narrow: bool,
    /// Whether a launch may have too few threads for its box, so that they go through it in strides.
    has_strides: bool,
    most_blocks: usize,
}

impl ThreadLayout {
    /// Chooses a layout for boxes of at most `extent` cells, over operands of at most `elements` elements.
    pub fn new(trace: &Trace, extent: [usize; 3], elements: usize) -> Self {
        let first_axis = extent.iter().position(|&cells| cells > 1).unwrap_or(2);
        let instructions = &trace.program.instructions;
        let is_short =
            instructions.len() <= UNROLLED && !instructions.iter().any(|it| matches!(it.1, Instruction::Call(..)));
        let shares_planes = first_axis == 0 && trace.operands.iter().any(|traced| traced.reach[0] != [0; 2]);
        let reduces = !trace.reductions.is_empty();
        let cells = match is_short {
            true if shares_planes => 8,
            true if !reduces => 4,
            _ => 1,
        };
        let is_narrow = elements <= i32::MAX as usize && extent.iter().all(|&cells| cells <= LONGEST_NARROW);
        let has_strides = reduces || !is_narrow || extent[..2].iter().any(|&length| length > MOST_BLOCKS[1] * cells);
        let has_strides = has_strides || first_axis == 0 && extent[1] > MOST_BLOCKS[1];
        Self {
            first_axis,
            cells,
            is_narrow,
            has_strides,
            most_blocks: if reduces { MOST_REDUCING } else { usize::MAX },
        }
    }

    /// Returns the launch for a box of this many cells, which is within the extent.
    pub fn shape(self, mut lengths: [usize; 3]) -> Shape {
        lengths[self.first_axis] = lengths[self.first_axis].div_ceil(self.cells);
        let [planes, rows, columns] = lengths;
        let width = match self.first_axis {
            2 if self.cells > 1 => THREADS,
            _ => columns.min(if rows == 1 { THREADS } else { WIDTH }).next_power_of_two(),
        };
        let height = (THREADS / width).min(rows.next_power_of_two());
        let wanted = [columns.div_ceil(width), rows.div_ceil(height), planes];
        let mut most = self.most_blocks;
        let blocks = std::array::from_fn(|axis| {
            let blocks = wanted[axis].min(MOST_BLOCKS[axis]).min(most);
            most /= blocks.max(1);
            blocks as u32
        });
        Shape { blocks, threads: [width as u32, height as u32, 1] }
    }

    pub fn index_type(self) -> &'static str {
        if self.is_narrow { "int" } else { "long long" }
    }

    /// Returns the statement that runs the macro `CELL` with `x`, `y` and `z` set to each cell of the thread.
    pub fn loops(self) -> String {
        let Self { first_axis, cells, .. } = self;
        let names = [("x", "planes"), ("y", "rows"), ("z", "columns")];
        let mut code =
            String::from_iter(names[..first_axis].iter().map(|(name, _)| format!("\n    const Index {name} = 0;")));
        // Along a row, the cells of one thread are a block's width apart.
        let distance = if first_axis == 2 && cells > 1 { THREADS } else { 1 };
        for axis in (first_axis..3).rev() {
            let (name, end) = names[axis];
            let (name, cells) = if axis == first_axis { ("first", cells) } else { (name, 1) };
            let unit = ["z", "y", "x"][axis];
            let block = format!("(Index)blockIdx.{unit} * (Index)blockDim.{unit}");
            let thread = format!("(Index)threadIdx.{unit}");
            let start = match axis {
                0 => format!("(Index)blockIdx.z * {cells}"),
                1 => format!("({block} + {thread}) * {cells}"),
                _ => format!("{block} * {cells} + {thread}"),
            };
            let stride = format!("(Index)gridDim.{unit} * (Index)blockDim.{unit} * {cells}");
            code += &match self.has_strides {
                true => format!("\n    for (Index {name} = {start}; {name} < {end}; {name} += {stride})"),
                false => format!("\n    if (const Index {name} = {start}; {name} < {end})"),
            };
        }
        let (name, end) = names[first_axis];
        if cells == 1 {
            return format!("{code} {{ const Index {name} = first; CELL }}");
        }
        format!(
            r"{code} {{
        if (first + {cells} * {distance} - {distance} < {end}) {{
#pragma unroll
            for (int cell = 0; cell < {cells}; cell++) {{ const Index {name} = first + cell * {distance}; CELL }}
        }} else {{
#pragma unroll 1
            for (Index {name} = first; {name} < {end}; {name} += {distance}) CELL
        }}
    }}"
        )
    }
}
