//! A kernel's arithmetic, written down, for a back end that compiles it.

use std::cell::RefCell;

use super::lanes::Operations;
use super::number::{Binary, Comparison, Unary};
use super::{Lanes, Number};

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
pub(in crate::actors::device) fn word_of<T: Number>(number: T) -> u64 {
    match size_of::<T>() {
        1 => bytemuck::cast::<T, u8>(number).into(),
        2 => bytemuck::cast::<T, u16>(number).into(),
        4 => bytemuck::cast::<T, u32>(number).into(),
        _ => bytemuck::cast::<T, u64>(number),
    }
}

#[inline(always)]
pub(in crate::actors::device) fn number_of<T: Number>(word: u64) -> T {
    match size_of::<T>() {
        1 => bytemuck::cast(word as u8),
        2 => bytemuck::cast(word as u16),
        4 => bytemuck::cast(word as u32),
        _ => bytemuck::cast(word),
    }
}

/// The place of the instruction that made a value.
pub(crate) type Place = usize;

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
        value: Place,
    },
    Reduce {
        reduction: usize,
        operation: Binary,
        value: Place,
    },
    /// Along one of the three axes.
    Index(usize),
    Step,
    Unary(Unary, Place),
    Binary(Binary, Place, Place),
    Fused(Place, Place, Place),
    Cast(Place),
    /// A mask is a `u8` that is 0 or 1.
    Compare(Comparison, Place, Place),
    Select(Place, Place, Place),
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
    pub(super) fn of(run: impl FnOnce()) -> Self {
        let outer = WRITING.take();
        run();
        WRITING.replace(outer)
    }

    pub(super) fn add<T: Number>(instruction: Instruction) -> Place {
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

    fn splat<T: Number>(number: T) -> Place {
        WRITING.with_borrow_mut(|program| program.constants.push(word_of(number)));
        Program::add::<T>(Instruction::Constant)
    }

    fn unary<T: Number>(operation: Unary, a: Place) -> Place {
        Program::add::<T>(Instruction::Unary(operation, a))
    }

    fn binary<T: Number>(operation: Binary, a: Place, b: Place) -> Place {
        Program::add::<T>(Instruction::Binary(operation, a, b))
    }

    fn fused<T: Number>(a: Place, b: Place, c: Place) -> Place {
        Program::add::<T>(Instruction::Fused(a, b, c))
    }

    fn cast<T: Number, U: Number>(a: Place) -> Place {
        Program::add::<U>(Instruction::Cast(a))
    }

    fn compare<T: Number>(comparison: Comparison, a: Place, b: Place) -> Place {
        Program::add::<u8>(Instruction::Compare(comparison, a, b))
    }

    fn logic(operation: Binary, a: Place, b: Place) -> Place {
        Self::binary::<u8>(operation, a, b)
    }

    fn not(a: Place) -> Place {
        Self::logic(Binary::BitXor, a, Self::splat(1_u8))
    }

    fn select<T: Number>(mask: Place, a: Place, b: Place) -> Place {
        Program::add::<T>(Instruction::Select(mask, a, b))
    }
}
