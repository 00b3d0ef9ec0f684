//! A kernel's arithmetic as a list of instructions, for a back end that compiles it.

use std::cell::RefCell;

use super::number::{Binary, Comparison, Function, Number, Unary};
use super::value::{Elementary, Lanes, Operations, Value};

/// A type of number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    /// numpy's character code: `f`, `i` or `u`.
    pub kind: char,
    pub size: usize,
}

impl Type {
    #[inline(always)]
    pub fn of<T: Number>() -> Self {
        Self { kind: T::KIND, size: size_of::<T>() }
    }
}

/// Returns a 64-bit word with the number in its low bits. Every machine with a GPU is little-endian, so the number is
/// in the word's first bytes.
#[inline(always)]
pub(crate) fn word_of<T: Number>(number: T) -> u64 {
    match size_of::<T>() {
        1 => bytemuck::cast::<T, u8>(number).into(),
        2 => bytemuck::cast::<T, u16>(number).into(),
        4 => bytemuck::cast::<T, u32>(number).into(),
        _ => bytemuck::cast::<T, u64>(number),
    }
}

#[inline(always)]
pub(crate) fn number_of<T: Number>(word: u64) -> T {
    match size_of::<T>() {
        1 => bytemuck::cast(word as u8),
        2 => bytemuck::cast(word as u16),
        4 => bytemuck::cast(word as u32),
        _ => bytemuck::cast(word),
    }
}

/// The index of the instruction that computed a value.
pub(crate) type ValueId = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Instruction {
    /// The next entry of [`Program::constants`].
    Constant,
    /// Reads an operand of the trace, at an offset from the cell.
    Get { operand: usize, offset: [isize; 3] },
    /// Reads an operand on another grid, at an offset from the cell's image there.
    GetMapped { operand: usize, offset: [isize; 3] },
    /// Says that the kernel runs only over cells at these distances along each axis, and updates in place.
    Strides([usize; 3]),
    /// Sets the cell's next value in an operand.
    Set { operand: usize, value: ValueId },
    /// Contributes to a reduction of the trace.
    Reduce { reduction: usize, operation: Binary, value: ValueId },
    /// The cell's index along one of the three axes.
    Index(usize),
    /// The number of the time step.
    Step,
    /// A function of one value.
    Unary(Unary, ValueId),
    /// A function of two values.
    Binary(Binary, ValueId, ValueId),
    /// `a * b + c`, with one rounding.
    Fused(ValueId, ValueId, ValueId),
    /// Converts a value to the instruction's type.
    Cast(ValueId),
    /// A mask is a `u8` that is 0 or 1.
    Compare(Comparison, ValueId, ValueId),
    /// A mask, the value where it holds, and the value elsewhere.
    Select(ValueId, ValueId, ValueId),
    /// The bits of a value, as the instruction's type.
    Reinterpret(ValueId),
    /// Reads a table of the trace.
    Lookup { table: usize, index: ValueId },
    /// An elementary function of two `f64`s.
    Call(Function, ValueId, ValueId),
    /// An argument of an elementary function, within its body.
    Argument(usize),
    /// The instructions up to the matching `EndBranch` are needed only where this mask holds.
    BeginBranch(ValueId),
    /// Ends the last branch that has begun.
    EndBranch,
    /// An instruction that only a kernel over rows has.
    Row(RowInstruction),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum RowInstruction {
    /// The number of the row.
    Row,
    /// Reads a number of this row, or of the row that an entry names.
    Load { operand: usize, component: usize, entry: Option<ValueId> },
    /// Sets a number of this row.
    Store { operand: usize, component: usize, value: ValueId },
    /// Reads the element at an index.
    LoadAt { operand: usize, index: ValueId },
    /// Sets the element at an index.
    StoreAt { operand: usize, index: ValueId, value: ValueId },
    /// Adds to the element at an index, atomically.
    AddAt { operand: usize, index: ValueId, term: ValueId },
    /// Repeats the instructions up to the matching `EndLoop` for each entry of the row's group. Its value is the entry.
    BeginLoop { spans: usize, entries: usize },
    /// Replaces a value from before the loop.
    Assign { variable: ValueId, value: ValueId },
    /// Ends the last loop that has begun.
    EndLoop,
}

impl RowInstruction {
    pub fn operand(self) -> Option<usize> {
        match self {
            Self::Load { operand, .. }
            | Self::Store { operand, .. }
            | Self::LoadAt { operand, .. }
            | Self::StoreAt { operand, .. }
            | Self::AddAt { operand, .. }
            | Self::BeginLoop { entries: operand, .. } => Some(operand),
            Self::Row | Self::Assign { .. } | Self::EndLoop => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Program {
    pub instructions: Vec<(Type, Instruction)>,
    /// The plain numbers, each in the low bits of a word. They are kept apart from the instructions, so that changing
    /// one needs no new compilation.
    pub constants: Vec<u64>,
}

thread_local! {
    /// The program being recorded. It is thread-local because an operator receives nothing but its operands.
    static RECORDING: RefCell<Program> =
        const { RefCell::new(Program { instructions: Vec::new(), constants: Vec::new() }) };
    /// The emptied lists of dropped programs, with which recording a kernel again allocates nothing.
    static SPARE: RefCell<Vec<Lists>> = const { RefCell::new(Vec::new()) };
}

type Lists = (Vec<(Type, Instruction)>, Vec<u64>);

/// A thread keeps the lists of this many programs.
const MOST_SPARE: usize = 8;

impl Drop for Program {
    fn drop(&mut self) {
        self.instructions.clear();
        self.constants.clear();
        let _the_thread_may_be_ending = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if self.instructions.capacity() > 0 && spare.len() < MOST_SPARE {
                spare.push((std::mem::take(&mut self.instructions), std::mem::take(&mut self.constants)));
            }
        });
    }
}

impl Program {
    /// Records what `run` does with [`Symbolic`] values.
    pub(crate) fn of(run: impl FnOnce()) -> Self {
        let (instructions, constants) = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        let outer = RECORDING.replace(Self { instructions, constants });
        run();
        RECORDING.replace(outer)
    }

    /// Records the body of an elementary function. Its last instruction is the result.
    pub(super) fn of_function<F: Elementary>() -> Self {
        Self::of(|| {
            let [a, b] = [0, 1].map(|number| Value::new(Self::add::<f64>(Instruction::Argument(number))));
            Self::add::<f64>(Instruction::Cast(F::evaluate::<Symbolic>(a, b).lanes()));
        })
    }

    pub(crate) fn add<T: Number>(instruction: Instruction) -> ValueId {
        RECORDING.with_borrow_mut(|program| {
            program.instructions.push((Type::of::<T>(), instruction));
            program.instructions.len() - 1
        })
    }
}

/// The tracer's values.
pub struct Symbolic;

impl Lanes for Symbolic {}

impl Operations for Symbolic {
    type Of<T: Number> = usize;
    type Mask = usize;
    type Branch = ();

    fn splat<T: Number>(number: T) -> ValueId {
        RECORDING.with_borrow_mut(|program| program.constants.push(word_of(number)));
        Program::add::<T>(Instruction::Constant)
    }

    fn unary<T: Number>(operation: Unary, a: ValueId) -> ValueId {
        Program::add::<T>(Instruction::Unary(operation, a))
    }

    fn binary<T: Number>(operation: Binary, a: ValueId, b: ValueId) -> ValueId {
        Program::add::<T>(Instruction::Binary(operation, a, b))
    }

    fn fused<T: Number>(a: ValueId, b: ValueId, c: ValueId) -> ValueId {
        Program::add::<T>(Instruction::Fused(a, b, c))
    }

    fn cast<T: Number, U: Number>(a: ValueId) -> ValueId {
        Program::add::<U>(Instruction::Cast(a))
    }

    fn compare<T: Number>(comparison: Comparison, a: ValueId, b: ValueId) -> ValueId {
        Program::add::<u8>(Instruction::Compare(comparison, a, b))
    }

    fn logic(operation: Binary, a: ValueId, b: ValueId) -> ValueId {
        Self::binary::<u8>(operation, a, b)
    }

    fn not(a: ValueId) -> ValueId {
        Self::logic(Binary::BitXor, a, Self::splat(1_u8))
    }

    fn select<T: Number>(mask: ValueId, a: ValueId, b: ValueId) -> ValueId {
        Program::add::<T>(Instruction::Select(mask, a, b))
    }

    fn reinterpret<T: Number, U: Number>(a: ValueId) -> ValueId {
        Program::add::<U>(Instruction::Reinterpret(a))
    }

    fn call<F: Elementary>(a: ValueId, b: ValueId) -> ValueId {
        Program::add::<f64>(Instruction::Call(F::FUNCTION, a, b))
    }

    fn begin_branch(mask: ValueId) -> Option<()> {
        Program::add::<u8>(Instruction::BeginBranch(mask));
        Some(())
    }

    fn end_branch((): ()) {
        Program::add::<u8>(Instruction::EndBranch);
    }
}
