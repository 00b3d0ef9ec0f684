//! What the operands of a user's kernel stand for. A kernel is traced before its lists are rebuilt and its buffers
//! grow, so its trace names targets, and their memory is found later.

use std::any::Any;
use std::rc::Rc;

use super::deposits::DepositField;
use super::shape::Shape;
use crate::actors::grid::FieldState;
use crate::actors::kernel::{BufferId, Lanes, RowCursor, SealedOperand};
use crate::actors::particles::columns::{AnyColumn, Column, ErasedColumn};
use crate::actors::particles::neighbour_list::NeighbourList;
use crate::actors::particles::passes::Periodic;

pub(super) enum Target<const D: usize> {
    Column(Rc<dyn ErasedColumn>),
    /// The next contents of a column of pairs.
    Draft(Rc<dyn ErasedColumn>),
    /// How many pairs each particle has remembered so far, in the column of this label, which has room for this many.
    PairCounts(String, usize),
    Spheres(Rc<NeighbourList<D>>),
    Spans(Rc<NeighbourList<D>>),
    Entries(Rc<NeighbourList<D>>),
    Field(Rc<FieldState>),
    /// The owner of a table or of a reduction.
    Owner(Rc<dyn Any>),
    /// The places of the deposit of this number.
    Places(usize, Rc<dyn DepositField<D>>, [Shape; D]),
    /// The amounts of the deposit of this number, or the largest of them.
    Amounts(usize),
    /// The marks of the particles to remove, or their number.
    Removal,
}

/// Tells apart the operands that derive their ids from one handle.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Itself,
    Draft,
    PairCounts,
    Spheres,
    Spans,
    Entries,
    Places,
    Amounts,
    Removal,
}

struct Named<F>(BufferId, F);

impl<F: Fn() -> Target<D>, const D: usize> SealedOperand for Named<F> {
    type Element = ();

    #[inline(always)]
    fn buffer(&self) -> BufferId {
        self.0
    }

    fn owner(&self) -> Rc<dyn Any> {
        Rc::new(self.1())
    }
}

/// Returns an operand. Only the tracer calls `target`.
#[inline(always)]
pub(super) fn named<const D: usize>(id: BufferId, role: Role, target: impl Fn() -> Target<D>) -> impl SealedOperand {
    Named(BufferId(id.0 << 4 | role as u64), target)
}

#[inline(always)]
pub(super) fn column<const D: usize>(column: &impl AnyColumn) -> impl SealedOperand {
    named(column.id(), Role::Itself, || Target::<D>::Column(column.stored()))
}

/// What a kernel knows of its set and of its call.
pub struct Context<const D: usize> {
    pub(super) positions: Column<[f64; D]>,
    pub(super) ids: Column<u64>,
    pub(super) periodic: Periodic<D>,
    pub(super) step: i64,
}

/// The part of [`Particle`](crate::Particle) that users do not see.
pub trait SealedParticle<const D: usize> {
    type RowLanes: Lanes;
    type Cursor: RowCursor<Lanes = Self::RowLanes>;

    fn cursor(&self) -> &Self::Cursor;

    fn context(&self) -> &Context<D>;

    /// Counts the calls of `deposit`, and returns the number of earlier ones.
    fn next_deposit(&mut self) -> usize;
}
