//! How the terms of a reduction are combined, with their type erased.

use serde::{Deserialize, Serialize};

use super::number::{Binary, Number};
use super::program::{Type, number_of, word_of};
use crate::collective::ExactSum;

/// The result of a reduction over some of its cells.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Partial {
    /// A number, in the low bits of a word.
    Word(u64),
    Exact(ExactSum),
}

/// The operation and the type of a reduction. No result depends on the order of the terms.
#[derive(Clone, Copy)]
pub(crate) struct Fold {
    pub of: Type,
    pub(crate) operation: Binary,
    /// The result over no cells.
    pub neutral: u64,
    combine: fn(Binary, u64, u64) -> u64,
}

impl Fold {
    pub(crate) fn new<T: Number>(operation: Binary) -> Self {
        let neutral = match operation {
            Binary::Least => T::HIGHEST,
            Binary::Greatest => T::LOWEST,
            _ => T::ZERO,
        };
        let combine = |operation, a, b| word_of(T::binary(operation, number_of(a), number_of(b)));
        Self { of: Type::of::<T>(), operation, neutral: word_of(neutral), combine }
    }

    /// Whether this is a sum of floats, whose partial results are not rounded.
    pub fn is_exact(&self) -> bool {
        self.of.kind == 'f' && self.operation == Binary::Add
    }

    pub fn empty(&self) -> Partial {
        if self.is_exact() { Partial::Exact(ExactSum::default()) } else { Partial::Word(self.neutral) }
    }

    pub fn combine(&self, a: u64, b: u64) -> u64 {
        (self.combine)(self.operation, a, b)
    }

    pub fn merge(&self, one: Partial, other: Partial) -> Partial {
        match (one, other) {
            (Partial::Word(a), Partial::Word(b)) => Partial::Word(self.combine(a, b)),
            (Partial::Exact(a), Partial::Exact(b)) => Partial::Exact(a.merge(b)),
            _ => unreachable!("the ranks have agreed on the kernel"),
        }
    }

    /// Returns the result in the low bits of a word.
    pub fn round(&self, partial: Partial) -> u64 {
        match partial {
            Partial::Word(word) => word,
            Partial::Exact(sum) if self.of.size == 4 => word_of(sum.round_to_f32()),
            Partial::Exact(sum) => word_of(sum.round()),
        }
    }
}
