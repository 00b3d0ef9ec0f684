//! A kernel's arithmetic, written down, for a back end that compiles it.

use std::cell::RefCell;

use super::number::{Binary, Unary};
use super::value::Operations;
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
    Unary(Unary, Place),
    Binary(Binary, Place, Place),
    Fused(Place, Place, Place),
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

    fn splat<T: Number>(number: T) -> Place {
        let mut word = [0; 8];
        word[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&number));
        WRITING.with_borrow_mut(|program| program.constants.push(u64::from_ne_bytes(word)));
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
}
