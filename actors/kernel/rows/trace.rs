//! Records a kernel over rows.

use std::any::Any;
use std::array::from_fn;
use std::cell::RefCell;
use std::rc::Rc;

use super::cursor::{Addressing, RowAccess, RowCursor, RowKernel};
use crate::actors::kernel::arrays::{Numbers, Values};
use crate::actors::kernel::mask::Mask;
use crate::actors::kernel::number::{Binary, Number};
use crate::actors::kernel::operand::{BufferId, SealedOperand};
use crate::actors::kernel::program::{Instruction, Program, RowInstruction, Symbolic, ValueId};
use crate::actors::kernel::trace::Reduced;
use crate::actors::kernel::value::{Operations, Value};

/// All that a kernel does with one operand, in one way of addressing.
pub(crate) struct RowOperand {
    pub buffer: BufferId,
    pub owner: Rc<dyn Any>,
    pub access: RowAccess,
    /// For [`Addressing::Entry`], the operand that has the spans of the list.
    pub list: Option<usize>,
    pub is_read: bool,
    pub is_written: bool,
}

#[derive(Default)]
pub(crate) struct RowTrace {
    pub operands: Vec<RowOperand>,
    /// Each block of parameters, under its [key](RowAccess::key).
    pub parameters: Vec<(BufferId, Vec<f64>)>,
    pub reductions: Vec<Reduced>,
    /// Every `reduce` in the kernel's order, each with the index of its reduction.
    pub feeds: Vec<(usize, Binary)>,
    pub program: Program,
}

impl RowTrace {
    pub fn of(kernel: &impl RowKernel) -> Self {
        let tracer = RowTracer::default();
        let program = Program::of(|| kernel.apply(&tracer));
        let trace = Self { program, ..tracer.0.into_inner() };
        assert!(trace.is_consistent(), "a kernel has run another kernel in the middle of its trace");
        trace
    }

    /// Bounds are checked against `operands`, but a GPU runs `program`, so the two have to agree.
    fn is_consistent(&self) -> bool {
        let is_own = |operand: usize| operand < self.operands.len();
        self.program.instructions.iter().all(|&(_, instruction)| match instruction {
            Instruction::Row(instruction) => instruction.operand().is_none_or(is_own),
            Instruction::Get { .. }
            | Instruction::GetMapped { .. }
            | Instruction::Set { .. }
            | Instruction::Lookup { .. } => false,
            _ => true,
        })
    }

    pub fn mixes_reductions(&self) -> bool {
        self.feeds.iter().any(|&(index, operation)| self.reductions[index].fold.operation != operation)
    }

    /// Whether a loop over a list begins after the kernel has set its row of an operand.
    pub fn stores_before_loop(&self, number: usize) -> bool {
        let mut instructions = self.program.instructions.iter().map(|&(_, instruction)| instruction);
        instructions
            .any(|it| matches!(it, Instruction::Row(RowInstruction::Store { operand, .. }) if operand == number))
            && instructions.any(|it| matches!(it, Instruction::Row(RowInstruction::BeginLoop { .. })))
    }

    /// Whether the kernel accesses anything by a computed index, which can fail.
    pub fn has_indices(&self) -> bool {
        self.operands.iter().any(|operand| operand.access.addressing == Addressing::Index)
    }
}

#[derive(Default)]
struct RowTracer(RefCell<RowTrace>);

#[derive(Clone, Copy)]
struct TracedEntry {
    value: ValueId,
    list: usize,
}

fn add<T: Number>(instruction: RowInstruction) -> Value<T, Symbolic> {
    Value::new(Program::add::<T>(Instruction::Row(instruction)))
}

impl RowTracer {
    fn operand(&self, operand: &impl SealedOperand, access: RowAccess, list: Option<usize>) -> usize {
        let buffer = operand.buffer();
        let operands = &mut self.0.borrow_mut().operands;
        let is_same = |known: &RowOperand| (known.buffer, known.access, known.list) == (buffer, access, list);
        operands.iter().position(is_same).unwrap_or_else(|| {
            operands.push(RowOperand {
                buffer,
                owner: operand.owner(),
                access,
                list,
                is_read: false,
                is_written: false,
            });
            operands.len() - 1
        })
    }

    fn read<S: Numbers>(&self, from: &impl SealedOperand, addressing: Addressing, list: Option<usize>) -> usize {
        let operand = self.operand(from, RowAccess::new::<S>(addressing), list);
        self.0.borrow_mut().operands[operand].is_read = true;
        operand
    }

    fn written<S: Numbers>(&self, to: &impl SealedOperand, addressing: Addressing) -> usize {
        let operand = self.operand(to, RowAccess::new::<S>(addressing), None);
        self.0.borrow_mut().operands[operand].is_written = true;
        operand
    }
}

impl RowCursor for RowTracer {
    type Lanes = Symbolic;
    type Entry = TracedEntry;

    fn row(&self) -> Value<i64, Symbolic> {
        add(RowInstruction::Row)
    }

    fn parameters<const N: usize>(
        &self,
        id: BufferId,
        compute: impl FnOnce() -> [f64; N],
    ) -> [Value<f64, Symbolic>; N] {
        let numbers = compute();
        let key = RowAccess::new::<[f64; N]>(Addressing::Parameters).key(id, false);
        self.0.borrow_mut().parameters.push((key, numbers.into()));
        from_fn(|index| numbers[index].into())
    }

    fn load<S: Numbers>(&self, from: &impl SealedOperand) -> S::Values<Symbolic> {
        let operand = self.read::<S>(from, Addressing::Row, None);
        S::from_components(|component| add(RowInstruction::Load { operand, component, entry: None }))
    }

    fn store<S: Numbers>(&self, to: &impl SealedOperand, values: S::Values<Symbolic>) {
        let operand = self.written::<S>(to, Addressing::Row);
        for component in 0..S::WIDTH {
            let value = S::component(&values, component).lanes();
            add::<S::Number>(RowInstruction::Store { operand, component, value });
        }
    }

    fn load_at<T: Number>(&self, from: &impl SealedOperand, index: Value<i64, Symbolic>) -> Value<T, Symbolic> {
        add(RowInstruction::LoadAt { operand: self.read::<T>(from, Addressing::Index, None), index: index.lanes() })
    }

    fn store_at<T: Number>(&self, to: &impl SealedOperand, index: Value<i64, Symbolic>, value: Value<T, Symbolic>) {
        let operand = self.written::<T>(to, Addressing::Index);
        add::<T>(RowInstruction::StoreAt { operand, index: index.lanes(), value: value.lanes() });
    }

    fn add_at(&self, to: &impl SealedOperand, index: Value<i64, Symbolic>, term: Value<i64, Symbolic>) {
        self.read::<i64>(to, Addressing::Index, None);
        let operand = self.written::<i64>(to, Addressing::Index);
        add::<i64>(RowInstruction::AddAt { operand, index: index.lanes(), term: term.lanes() });
    }

    fn reduce<T: Number>(&self, into: &impl SealedOperand, operation: Binary, term: Value<T, Symbolic>) {
        let RowTrace { reductions, feeds, .. } = &mut *self.0.borrow_mut();
        Reduced::feed(reductions, feeds, into, operation, term);
    }

    fn fold<V: Values<Symbolic>>(
        &self,
        spans: &impl SealedOperand,
        entries: &impl SealedOperand,
        first: V,
        next: impl Fn(V, TracedEntry) -> V,
    ) -> V {
        let spans = self.read::<[u64; 2]>(spans, Addressing::Spans, None);
        let entries = self.read::<u32>(entries, Addressing::Entries, None);
        let variables = first.zip_with(first, |value, _| value.cast());
        let value = add::<i64>(RowInstruction::BeginLoop { spans, entries }).lanes();
        variables.zip_with(next(variables, TracedEntry { value, list: spans }), |variable, value| {
            add(RowInstruction::Assign { variable: variable.lanes(), value: value.lanes() })
        });
        add::<u8>(RowInstruction::EndLoop);
        variables
    }

    fn is_another_row(&self, entry: TracedEntry, is_of_these_rows: bool) -> Mask<Symbolic> {
        Value::new(entry.value).ne(if is_of_these_rows { self.row() } else { (-1).into() })
    }

    fn load_entry<S: Numbers>(&self, from: &impl SealedOperand, entry: TracedEntry) -> S::Values<Symbolic> {
        let operand = self.read::<S>(from, Addressing::Entry, Some(entry.list));
        S::from_components(|component| add(RowInstruction::Load { operand, component, entry: Some(entry.value) }))
    }

    fn masked<V>(&self, mask: Mask<Symbolic>, work: impl FnOnce() -> V) -> V {
        Symbolic::begin_branch(mask.0);
        let result = work();
        Symbolic::end_branch(());
        result
    }
}
