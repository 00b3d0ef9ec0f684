//! The built-in kernels that choose rows: those that leave the rank, those that become ghosts, and their order along a
//! Hilbert curve. Each leaves a key for every row, by which the table then partitions or sorts them.

use std::array::from_fn;

use super::columns::{ColumnTable, ErasedColumn};
use super::space::{AxisKind, Space, Split};
use crate::actors::device::{Buffer, Workspace};
use crate::actors::geometry::{Bounds, Curve, along_curve};
use crate::actors::kernel::{Binary, Lanes, Mask, Reduction, RowCursor, RowKernel, Value, Values, for_each_index};
use crate::base::{Result, Site};

/// The periodic axes of a box.
#[derive(Clone, Copy)]
pub(super) struct Periodic<const D: usize> {
    pub bounds: Bounds<D>,
    pub axes: [bool; D],
}

impl<const D: usize> Periodic<D> {
    pub fn of(space: &Space<D>) -> Self {
        Self { bounds: space.bounds, axes: from_fn(|axis| space.is_periodic(axis)) }
    }

    /// Wraps finite coordinates as [`Space::wrap`] does, to the same bits.
    #[inline(always)]
    pub fn wrap<L: Lanes>(&self, mut position: [Value<f64, L>; D]) -> [Value<f64, L>; D] {
        for_each_index!(axis in ..D {
            if self.axes[axis] {
                position[axis] = wrapped(position[axis], self.bounds[axis]);
            }
        });
        position
    }
}

#[inline(always)]
fn wrapped<L: Lanes>(x: Value<f64, L>, [low, high]: [f64; 2]) -> Value<f64, L> {
    let length = high - low;
    let is_outside = (x.lt(low) | x.ge(high)) & x.abs().lt(f64::INFINITY);
    is_outside.select_with(
        #[inline(always)]
        || {
            let near = x.lt(low).select(x + length, x - length);
            let inside = (is_outside & (near.lt(low) | near.gt(high))).select_with(
                #[inline(always)]
                || {
                    let rest = (x - low) % length;
                    low + rest.lt(0.0).select(rest + length, rest)
                },
                near,
            );
            inside.lt(high).select(inside, low)
        },
        x,
    )
}

struct Extremes<const N: usize> {
    values: Buffer<[f64; N]>,
    bounds: [[Reduction<f64>; 2]; N],
}

impl<const N: usize> RowKernel for Extremes<N> {
    #[inline(always)]
    fn apply(&self, cursor: &impl RowCursor) {
        let values = cursor.load::<[f64; N]>(&self.values);
        for_each_index!(axis in ..N {
            cursor.reduce(&self.bounds[axis][0], Binary::Least, values[axis]);
            cursor.reduce(&self.bounds[axis][1], Binary::Greatest, values[axis]);
        });
    }
}

/// Returns the least and the greatest of each component, over the owned rows of a column of `N` floats. A NaN gives
/// NaN.
pub(super) async fn extremes<const N: usize>(
    table: &ColumnTable,
    column: &(dyn ErasedColumn + 'static),
    site: Site,
) -> Result<Bounds<N>> {
    let values = column.on_device(site)?;
    let owned = Buffer::new(values.buffer.with_length(table.owned));
    let kernel = Extremes::<N> { values: owned, bounds: from_fn(|_| Default::default()) };
    table.device()?.run_rows(&kernel, 0..table.owned).await?;
    Ok(kernel.bounds.map(|ends| ends.map(|end| end.get())))
}

/// The positions that are certain to belong to this rank.
enum OwnRegion<const D: usize> {
    /// A range of cells along each axis, for this many cells in a unit of length.
    Block { scale: [f64; D], cells: Bounds<D> },
    /// A range of the cells of a curve through this box.
    Curve { frame: Bounds<D>, cells: [u64; 2] },
}

/// Marks the rows that may not belong to this rank: those outside its region or a wall, and those that are not
/// finite.
pub(super) struct MarkStrays<const D: usize> {
    positions: Buffer<[f64; D]>,
    keys: Buffer<u64>,
    periodic: Periodic<D>,
    /// A position outside these bounds is marked.
    allowed: Bounds<D>,
    own_region: OwnRegion<D>,
    pub marked: Reduction<u64>,
}

/// What counts as belonging to a rank, for a position outside the box.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outside {
    /// No such position does.
    IsStray,
    /// A position is wrapped along the periodic axes, and belongs to no rank if it is beyond a wall.
    WrapsOrDeparts,
    /// A position is wrapped along the periodic axes, and belongs to the nearest rank if it is beyond a wall.
    WrapsOrStays,
}

impl<const D: usize> MarkStrays<D> {
    pub fn new(
        positions: Buffer<[f64; D]>,
        keys: Buffer<u64>,
        space: &Space<D>,
        rank: usize,
        outside: Outside,
    ) -> Self {
        let mut periodic = Periodic::of(space);
        periodic.axes = periodic.axes.map(|is_periodic| is_periodic && outside != Outside::IsStray);
        let allowed = from_fn(|axis| match (outside, space.ends[axis]) {
            (Outside::IsStray, _) | (Outside::WrapsOrDeparts, AxisKind::NonPeriodic) => space.bounds[axis],
            _ => [f64::MIN, f64::INFINITY],
        });
        let own_region = match &space.split {
            Split::Blocks(blocks) => {
                let block = blocks.block(rank);
                let cells = from_fn(|axis| match block[axis].clone() {
                    cells if cells.is_empty() => [0.0; 2],
                    cells => [
                        if cells.start == 0 { f64::NEG_INFINITY } else { cells.start as f64 },
                        if cells.end == blocks.cells()[axis] { f64::INFINITY } else { cells.end as f64 },
                    ],
                });
                OwnRegion::Block { scale: blocks.scale(&space.bounds), cells }
            }
            Split::Curve(Curve { frame, starts }) => {
                let first = rank.checked_sub(1).map_or(0, |cut| starts[cut][0] + u64::from(starts[cut][1..] != [0; 4]));
                OwnRegion::Curve { frame: *frame, cells: [first, starts.get(rank).map_or(u64::MAX, |end| end[0])] }
            }
        };
        Self { positions, keys, periodic, allowed, own_region, marked: Reduction::new() }
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "the closures of iterators are not always inlined")]
    fn is_own<L: Lanes>(&self, position: [Value<f64, L>; D]) -> Mask<L> {
        let mut is_own = is_within(position[0], self.allowed[0]);
        for axis in 1..D {
            is_own = is_own & is_within(position[axis], self.allowed[axis]);
        }
        match &self.own_region {
            OwnRegion::Block { scale, cells } => {
                for axis in 0..D {
                    let cell = (position[axis] - self.periodic.bounds[axis][0]) * scale[axis];
                    is_own = is_own & is_within(cell, cells[axis]);
                }
                is_own
            }
            OwnRegion::Curve { frame, cells: [first, end] } => {
                let mut cell = <[Value<u64, L>; D]>::splat(0);
                for axis in 0..D {
                    let [low, high] = frame[axis];
                    let place = (position[axis] - low) / (high - low) * Curve::<D>::CELLS as f64;
                    cell[axis] = place.cast::<u64>().min(Curve::<D>::CELLS - 1);
                }
                let number = along_curve(cell, Curve::<D>::BITS);
                is_own & number.ge(*first) & number.lt(*end)
            }
        }
    }
}

#[inline(always)]
fn is_within<L: Lanes>(x: Value<f64, L>, [low, high]: [f64; 2]) -> Mask<L> {
    x.ge(low) & x.lt(high)
}

impl<const D: usize> RowKernel for MarkStrays<D> {
    #[inline(always)]
    fn apply(&self, cursor: &impl RowCursor) {
        let position = self.periodic.wrap(cursor.load::<[f64; D]>(&self.positions));
        cursor.store::<[f64; D]>(&self.positions, position);
        let mark = self.is_own(position).select(0_u64, 1);
        cursor.store::<u64>(&self.keys, mark);
        cursor.reduce(&self.marked, Binary::Add, mark);
    }
}

/// Sets bit `n + 1` of a row's key if the row is in zone `n`, and bit 0 if it is in any.
pub(super) struct MarkZones<'a, const D: usize> {
    pub positions: Buffer<[f64; D]>,
    pub keys: Buffer<u64>,
    pub zones: &'a [Bounds<D>],
    pub marked: Reduction<u64>,
}

impl<const D: usize> MarkZones<'_, D> {
    /// The most zones in one run. Each takes a bit of the key, and adds instructions to the kernel.
    pub const MOST: usize = 32;
}

impl<const D: usize> RowKernel for MarkZones<'_, D> {
    #[inline(always)]
    fn apply(&self, cursor: &impl RowCursor) {
        let position = cursor.load::<[f64; D]>(&self.positions);
        let mut key = Value::from(0_u64);
        for (number, zone) in self.zones.iter().enumerate() {
            let mut is_inside = position[0].ge(zone[0][0]) & position[0].le(zone[0][1]);
            for axis in 1..D {
                is_inside = is_inside & position[axis].ge(zone[axis][0]) & position[axis].le(zone[axis][1]);
            }
            key = is_inside.select(key | (2 << number | 1_u64), key);
        }
        cursor.store::<u64>(&self.keys, key);
        cursor.reduce(&self.marked, Binary::Add, key & 1);
    }
}

/// The periodic shifts of runs of consecutive ghosts.
pub(super) struct RunShifts {
    /// The first row of each run. The last ones pad the length to a power of two.
    starts: Buffer<i64>,
    shifts: Buffer<f64>,
}

impl RunShifts {
    /// Takes the first row and the shift of each run.
    pub fn new<const D: usize>(
        workspace: &mut Workspace,
        runs: impl Iterator<Item = (usize, [f64; D])>,
    ) -> Result<Self> {
        let (mut starts, shifts): (Vec<_>, Vec<_>) = runs.map(|(start, shift)| (start as i64, shift)).unzip();
        starts.resize(starts.len().next_power_of_two(), i64::MAX);
        let buffers = Self {
            starts: workspace.buffer("starts of ghosts", starts.len())?,
            shifts: workspace.buffer("shifts of ghosts", D * shifts.len())?,
        };
        buffers.starts.write(0, starts);
        buffers.shifts.write(0, shifts.into_flattened());
        Ok(buffers)
    }
}

/// Adds its periodic shift to the position of each ghost, whose run it finds by bisection.
pub(super) struct ShiftGhosts<'a, const D: usize> {
    pub positions: Buffer<[f64; D]>,
    pub runs: &'a RunShifts,
}

impl<const D: usize> RowKernel for ShiftGhosts<'_, D> {
    #[inline(always)]
    fn apply(&self, cursor: &impl RowCursor) {
        let RunShifts { starts, shifts } = self.runs;
        let mut run = Value::from(0_i64);
        for bit in (0..starts.len().ilog2()).rev() {
            let later = run + (1_i64 << bit);
            run = cursor.load_at::<i64>(starts, later).le(cursor.row()).select(later, run);
        }
        let mut position = cursor.load::<[f64; D]>(&self.positions);
        for_each_index!(axis in ..D { position[axis] += cursor.load_at::<f64>(shifts, run * D as i64 + axis as i64) });
        cursor.store::<[f64; D]>(&self.positions, position);
    }
}

/// Bins the rows in cubic cells, and gives each the index of its cell along a Hilbert curve.
pub(super) struct CurveKeys<const D: usize> {
    positions: Buffer<[f64; D]>,
    keys: Buffer<u64>,
    origin: [f64; D],
    scale: f64,
    levels: usize,
}

impl<const D: usize> CurveKeys<D> {
    /// If the bounds span more cells than a key can count, the cells wrap around. So a few distant particles do not
    /// make the cells of all others coarse.
    pub fn new(positions: Buffer<[f64; D]>, keys: Buffer<u64>, bounds: &Bounds<D>, edge: f64) -> Self {
        let longest = bounds.iter().fold(edge, |longest, [low, high]| longest.max(high - low));
        let levels = (longest / edge).log2().ceil().max(1.0) as usize;
        let (origin, scale) = match levels <= Curve::<D>::BITS {
            true => (bounds.map(|[low, _]| low), (1_u64 << levels) as f64 / longest * (1.0 - 1e-9)),
            false => ([0.0; D], 1.0 / edge),
        };
        Self { positions, keys, origin, scale, levels: levels.min(Curve::<D>::BITS) }
    }

    /// The number of bits in a key.
    pub fn bits(&self) -> u32 {
        (D * self.levels) as u32
    }
}

impl<const D: usize> RowKernel for CurveKeys<D> {
    #[inline(always)]
    fn apply(&self, cursor: &impl RowCursor) {
        let position = cursor.load::<[f64; D]>(&self.positions);
        let mut cell = [Value::from(0_u64); D];
        for_each_index!(axis in ..D {
            cell[axis] = ((position[axis] - self.origin[axis]) * self.scale).floor().cast::<i64>().cast();
        });
        cursor.store::<u64>(&self.keys, along_curve(cell, self.levels));
    }
}
