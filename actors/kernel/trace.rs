//! Finds out what a kernel reads and writes, by running it once on a cell that computes nothing.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use super::cell::{Cell, Kernel, SealedCell};
use super::fold::Fold;
use super::number::{Binary, Number};
use super::operand::{BufferId, Operand, ReductionTarget, SealedOperand, Table};
use super::program::{Instruction, Program, Symbolic, Type};
use super::reduction::ReductionTerm;
use super::value::Value;
use crate::actors::geometry::{CellBox, IndexMap};
use crate::base::{Result, ensure, error};

/// A `get` with its offset, or a `set`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Step {
    pub offset: [isize; 3],
    pub is_write: bool,
}

impl Step {
    pub const WRITE: Self = Self { offset: [0; 3], is_write: true };

    /// This avoids `array::from_fn`, whose closure is not always inlined into a kernel's loop.
    #[inline(always)]
    pub fn read<const D: usize>(offset: [isize; D]) -> Self {
        let along = |axis: usize| if axis + D >= 3 { offset[axis + D - 3] } else { 0 };
        Self { offset: [along(0), along(1), along(2)], is_write: false }
    }
}

/// How the grid of an operand differs from the kernel's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Relation {
    Finer,
    Coarser,
}

/// The reads of an operand on another grid.
pub(crate) struct Mapped {
    pub relation: Relation,
    /// The tracer finds the reach. Whoever runs the kernel sets the axes.
    pub map: IndexMap,
}

/// All that a kernel does with one operand.
pub(crate) struct Traced {
    pub buffer: BufferId,
    /// The memory that has the cells. It differs from `buffer` if the kernel reads a copy.
    pub store: BufferId,
    pub owner: Rc<dyn Any>,
    pub element_size: usize,
    /// The farthest read along each axis, below and above, unless the operand is on another grid.
    pub reach: [[usize; 2]; 3],
    pub mapped: Option<Mapped>,
    /// Whether the kernel takes the operand to be on two different grids.
    has_two_grids: bool,
    /// Whether the cells that are read at an offset are never those that the step writes.
    is_in_place: bool,
    pub is_read: bool,
    pub is_written: bool,
    pub is_read_after_write: bool,
}

impl Traced {
    pub fn reads_neighbours(&self) -> bool {
        self.reach.as_flattened().iter().any(|&cells| cells > 0)
    }

    /// Whether the operand needs double buffering: a cell's old value is still read after its new one is known.
    pub fn is_doubled(&self) -> bool {
        self.is_written && self.reads_neighbours() && !self.is_in_place
    }

    /// Returns the operand's cells that the kernel may read when it runs over a box.
    pub fn reached(&self, cells: &CellBox) -> CellBox {
        self.mapped.as_ref().map_or_else(|| cells.grown(self.reach), |mapped| mapped.map.reached(cells))
    }
}

/// A reduction that a kernel contributes to.
pub(crate) struct Reduced {
    pub buffer: BufferId,
    pub owner: Rc<dyn Any>,
    pub fold: Fold,
}

impl Reduced {
    /// Records one `reduce` in a trace's lists, and in the program.
    pub(super) fn feed<T: Number>(
        reductions: &mut Vec<Self>,
        feeds: &mut Vec<(usize, Binary)>,
        into: &impl SealedOperand,
        operation: Binary,
        term: Value<T, Symbolic>,
    ) {
        let buffer = into.buffer();
        let reduction = reductions.iter().position(|known| known.buffer == buffer).unwrap_or_else(|| {
            reductions.push(Self { buffer, owner: into.owner(), fold: Fold::new::<T>(operation) });
            reductions.len() - 1
        });
        feeds.push((reduction, operation));
        Program::add::<T>(Instruction::Reduce { reduction, operation, value: term.lanes() });
    }
}

/// A table that a kernel looks numbers up in.
pub(crate) struct TracedTable {
    pub buffer: BufferId,
    pub owner: Rc<dyn Any>,
    pub of: Type,
    pub length: usize,
}

#[derive(Default)]
pub(crate) struct Trace {
    pub operands: Vec<Traced>,
    /// Every `get` and `set` in the kernel's order, each with the index of its operand.
    pub steps: Vec<(usize, Step)>,
    /// How many of the steps are `set`s.
    pub sets: usize,
    pub reductions: Vec<Reduced>,
    /// Every `reduce` in the kernel's order, each with the index of its reduction.
    pub(crate) feeds: Vec<(usize, Binary)>,
    pub tables: Vec<TracedTable>,
    strides: Option<[usize; 3]>,
    pub program: Program,
}

impl Trace {
    pub fn of<const D: usize>(kernel: &impl Kernel<D>) -> Self {
        let mut tracer = Tracer(RefCell::new(Self {
            operands: Vec::with_capacity(8),
            steps: Vec::with_capacity(16),
            ..Self::default()
        }));
        let program = Program::of(|| kernel.apply(&mut tracer));
        let trace = Self { program, ..tracer.0.into_inner() };
        assert!(trace.is_consistent(), "a kernel has caught a panic in the middle of its trace, or run another kernel");
        trace
    }

    /// Bounds are checked against `steps`, but a GPU runs `program`, so the two have to agree.
    fn is_consistent(&self) -> bool {
        let mut steps = self.steps.iter().copied();
        let mut feeds = self.feeds.iter().copied();
        let mut is_next = |of: Type, operand: usize, step: Step| {
            steps.next() == Some((operand, step)) && self.operands[operand].element_size == of.size
        };
        let agrees = self.program.instructions.iter().all(|&(of, instruction)| match instruction {
            Instruction::Get { operand, offset } | Instruction::GetMapped { operand, offset } => {
                is_next(of, operand, Step::read(offset))
            }
            Instruction::Set { operand, .. } => is_next(of, operand, Step::WRITE),
            Instruction::Reduce { reduction, operation, .. } => feeds.next() == Some((reduction, operation)),
            Instruction::Lookup { table, .. } => self.tables.get(table).is_some_and(|table| table.of == of),
            Instruction::Row(_) => false,
            _ => true,
        });
        agrees && steps.next().is_none() && feeds.next().is_none()
    }

    /// Makes the kernel run only over cells at these distances. No cell may read what another one writes.
    pub fn restrict(&mut self, strides: [usize; 3]) {
        self.strides = Some(strides);
        self.operands.iter_mut().for_each(|traced| traced.is_in_place = true);
        self.program.instructions.push((Type::of::<u8>(), Instruction::Strides(strides)));
    }

    /// The distances between the cells that the kernel runs over.
    pub fn strides(&self) -> [usize; 3] {
        self.strides.unwrap_or([1; 3])
    }

    /// Whether the kernel runs over all cells of its boxes, and all its operands are on its own grid.
    pub fn is_plain(&self) -> bool {
        self.strides.is_none() && self.operands.iter().all(|traced| traced.mapped.is_none())
    }

    /// Whether running the kernel twice on a cell could change the result.
    pub fn updates_in_place(&self) -> bool {
        self.operands.iter().any(|operand| operand.is_read && operand.is_written && !operand.is_doubled())
    }

    pub fn uses_index(&self) -> bool {
        self.program.instructions.iter().any(|(_, instruction)| matches!(instruction, Instruction::Index(_)))
    }

    /// The offsets at which the kernel accesses an operand.
    pub fn offsets(&self, operand: usize) -> impl Iterator<Item = [isize; 3]> {
        self.steps.iter().filter(move |step| step.0 == operand).map(|step| step.1.offset)
    }

    /// Checks the rules that hold for kernels on both grids and buffers. `label` names an operand.
    pub fn check<'a>(&self, kernel: &str, label: impl Fn(usize) -> &'a str) -> Result<()> {
        if let Some(label) = self.operands.iter().position(|traced| traced.has_two_grids).map(&label) {
            let advice = "use `get` and `set` for its own grid, and either `get_fine` or `get_coarse` for another";
            return Err(error!(Invalid, "the kernel `{kernel}` takes {label} to be on two grids; {advice}"));
        }
        if let Some(label) = self.operands.iter().position(|traced| traced.is_read_after_write).map(label) {
            let advice = "reads see the state before, so do them first";
            return Err(error!(Invalid, "the kernel `{kernel}` reads {label} after setting it; {advice}"));
        }
        let mixes = self.feeds.iter().any(|&(index, operation)| self.reductions[index].fold.operation != operation);
        ensure!(!mixes, Invalid, "the kernel `{kernel}` mixes `Sum`, `Min` and `Max` in one reduction");
        let is_table = |traced: &Traced| self.tables.iter().any(|table| table.buffer == traced.buffer);
        let writes_table = self.operands.iter().any(|traced| traced.is_written && is_table(traced));
        ensure!(!writes_table, Invalid, "the kernel `{kernel}` sets a buffer that it also uses as a table");
        Ok(())
    }

    /// Returns the index of the operand.
    fn record<T>(&mut self, operand: &impl SealedOperand, step: Step, relation: Option<Relation>) -> usize {
        let buffer = operand.buffer();
        let index = self.operands.iter().position(|known| known.buffer == buffer).unwrap_or_else(|| {
            self.operands.push(Traced {
                buffer,
                store: buffer,
                owner: operand.owner(),
                element_size: size_of::<T>(),
                reach: [[0; 2]; 3],
                mapped: relation.map(|relation| Mapped { relation, map: IndexMap::default() }),
                has_two_grids: false,
                is_in_place: false,
                is_read: false,
                is_written: false,
                is_read_after_write: false,
            });
            self.operands.len() - 1
        });
        let traced = &mut self.operands[index];
        traced.has_two_grids |= traced.mapped.as_ref().map(|mapped| mapped.relation) != relation;
        let reach = traced.mapped.as_mut().map_or(&mut traced.reach, |mapped| &mut mapped.map.reach);
        for (reach, distance) in reach.iter_mut().zip(step.offset) {
            let side = &mut reach[usize::from(distance > 0)];
            *side = distance.unsigned_abs().max(*side);
        }
        traced.is_read_after_write |= traced.is_written && !step.is_write;
        traced.is_read |= !step.is_write;
        traced.is_written |= step.is_write;
        self.steps.push((index, step));
        self.sets += usize::from(step.is_write);
        index
    }
}

struct Tracer(RefCell<Trace>);

impl SealedCell for Tracer {}

impl<const D: usize> Cell<D> for Tracer {
    type Lanes = Symbolic;

    fn get_one<T: Number>(&self, from: &impl Operand<T, D>, offset: [isize; D]) -> Value<T, Symbolic> {
        let step = Step::read(offset);
        let operand = self.0.borrow_mut().record::<T>(from, step, None);
        Value::new(Program::add::<T>(Instruction::Get { operand, offset: step.offset }))
    }

    fn get_mapped<T: Number, const IS_FINE: bool>(
        &self,
        from: &impl Operand<T, D>,
        offset: [isize; D],
    ) -> Value<T, Symbolic> {
        let step = Step::read(offset);
        let relation = if IS_FINE { Relation::Finer } else { Relation::Coarser };
        let operand = self.0.borrow_mut().record::<T>(from, step, Some(relation));
        Value::new(Program::add::<T>(Instruction::GetMapped { operand, offset: step.offset }))
    }

    fn set_one<T: Number>(&mut self, to: &impl Operand<T, D>, value: Value<T, Symbolic>) {
        let value = value.lanes();
        let operand = self.0.get_mut().record::<T>(to, Step::WRITE, None);
        Program::add::<T>(Instruction::Set { operand, value });
    }

    fn index(&self) -> [Value<i64, Symbolic>; D] {
        std::array::from_fn(|axis| Value::new(Program::add::<i64>(Instruction::Index(axis + 3 - D))))
    }

    fn step(&self) -> Value<i64, Symbolic> {
        Value::new(Program::add::<i64>(Instruction::Step))
    }

    fn lookup<T: Number>(&self, table: &impl Table<T>, index: impl Into<Value<i64, Symbolic>>) -> Value<T, Symbolic> {
        let index = index.into().lanes();
        let tables = &mut self.0.borrow_mut().tables;
        let buffer = table.buffer();
        let table = tables.iter().position(|known| known.buffer == buffer).unwrap_or_else(|| {
            tables.push(TracedTable { buffer, owner: table.owner(), of: Type::of::<T>(), length: table.length() });
            tables.len() - 1
        });
        Value::new(Program::add::<T>(Instruction::Lookup { table, index }))
    }

    fn reduce<T: Number>(&mut self, into: &impl ReductionTarget<T, D>, term: impl ReductionTerm<T, Symbolic>) {
        let Trace { reductions, feeds, .. } = self.0.get_mut();
        let (operation, value) = term.split();
        Reduced::feed(reductions, feeds, into, operation, value);
    }
}
