//! A kernel's arithmetic, written down, for a back end that compiles it.

use std::cell::RefCell;

use super::lanes::{Lanes, Operations};
use super::number::{Binary, Comparison, Number, Unary};

/// A type of number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    /// numpy's letter.
    pub kind: char,
    pub size: usize,
}

impl Type {
    pub fn of<T: Number>() -> Self {
        Self { kind: T::KIND, size: size_of::<T>() }
    }
}

/// A word that has the number in its low bits. Every machine with a GPU stores those first.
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

/// The place of the instruction that made a value.
pub(crate) type ValueId = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Instruction {
    /// The next of the plain numbers.
    Constant,
    Get {
        operand: usize,
        offset: [isize; 3],
    },
    Set {
        operand: usize,
        value: ValueId,
    },
    Reduce {
        reduction: usize,
        operation: Binary,
        value: ValueId,
    },
    /// Along one of the three axes.
    Index(usize),
    Step,
    Unary(Unary, ValueId),
    Binary(Binary, ValueId, ValueId),
    Fused(ValueId, ValueId, ValueId),
    Cast(ValueId),
    /// A mask is a `u8` that is 0 or 1.
    Compare(Comparison, ValueId, ValueId),
    Select(ValueId, ValueId, ValueId),
}

#[derive(Default)]
pub(crate) struct Program {
    pub instructions: Vec<(Type, Instruction)>,
    /// Each has its bytes at its start. They are kept apart, so that another value is the same program.
    pub constants: Vec<u64>,
}

thread_local! {
    /// Operators have nothing at hand but their values.
    static WRITING: RefCell<Program> = RefCell::default();
}

impl Program {
    /// What `run` does with [`Symbolic`] values.
    pub(crate) fn of(run: impl FnOnce()) -> Self {
        let outer = WRITING.take();
        run();
        WRITING.replace(outer)
    }

    pub(crate) fn add<T: Number>(instruction: Instruction) -> ValueId {
        WRITING.with_borrow_mut(|program| {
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

    fn splat<T: Number>(number: T) -> ValueId {
        WRITING.with_borrow_mut(|program| program.constants.push(word_of(number)));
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
}
