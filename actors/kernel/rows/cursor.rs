//! The traits that a kernel over rows is written against.

use crate::actors::kernel::arrays::{Numbers, Values};
use crate::actors::kernel::mask::Mask;
use crate::actors::kernel::number::{Binary, Number};
use crate::actors::kernel::operand::{BufferId, SealedOperand};
use crate::actors::kernel::program::Type;
use crate::actors::kernel::value::{Lanes, Value};

/// The bytes in which a list says where the entries of one group begin and end.
pub(crate) const LIST_ROW: usize = size_of::<[u64; 2]>();

pub(crate) trait RowKernel {
    fn apply(&self, cursor: &impl RowCursor);
}

/// How a kernel finds the elements of an operand.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Addressing {
    /// The row that the kernel runs for.
    Row,
    /// The row that an entry of a list names.
    Entry,
    /// A computed index.
    Index,
    /// For each group of consecutive rows, the range of its entries.
    Spans,
    /// The entries of all groups.
    Entries,
    /// Plain numbers that the trace holds.
    Parameters,
}

/// One way of accessing an operand.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct RowAccess {
    pub addressing: Addressing,
    pub of: Type,
    /// The numbers in a row.
    pub width: usize,
}

impl RowAccess {
    #[inline(always)]
    pub fn new<S: Numbers>(addressing: Addressing) -> Self {
        const { assert!(S::WIDTH < 1 << 12, "a kernel reads and writes rows of fewer than 4,096 numbers") };
        Self { addressing, of: Type::of::<S::Number>(), width: S::WIDTH }
    }

    pub fn row_bytes(self) -> usize {
        self.width * self.of.size
    }

    /// Returns a key for this access to a buffer. Accesses with equal keys have the same bounds.
    #[inline(always)]
    pub fn key(self, buffer: BufferId, is_write: bool) -> BufferId {
        let shape = (self.width as u64) << 8 | (self.of.size as u64) << 4 | (self.addressing as u64) << 1;
        BufferId(buffer.0 << 20 | shape | u64::from(is_write))
    }
}

/// The rows that a [`RowKernel`] is running for. An implementation stands for several rows at once, or traces the
/// kernel.
pub trait RowCursor {
    type Lanes: Lanes;
    /// An entry of a list, which is the same for all rows of a group.
    type Entry: Copy;

    fn row(&self) -> Value<i64, Self::Lanes>;

    /// Returns plain numbers that are computed once, when the kernel is traced. Equal ids stand for equal numbers.
    fn parameters<const N: usize>(
        &self,
        id: BufferId,
        compute: impl FnOnce() -> [f64; N],
    ) -> [Value<f64, Self::Lanes>; N];

    fn load<S: Numbers>(&self, from: &impl SealedOperand) -> S::Values<Self::Lanes>;

    fn store<S: Numbers>(&self, to: &impl SealedOperand, values: S::Values<Self::Lanes>);

    /// An index outside the operand touches no memory and gives 0. The run then reports that operand.
    fn load_at<T: Number>(&self, from: &impl SealedOperand, index: Value<i64, Self::Lanes>) -> Value<T, Self::Lanes>;

    /// No two rows may use one index. The bounds are checked as in [`Self::load_at`].
    fn store_at<T: Number>(
        &self,
        to: &impl SealedOperand,
        index: Value<i64, Self::Lanes>,
        value: Value<T, Self::Lanes>,
    );

    /// Any rows may add at one index. The bounds are checked as in [`Self::load_at`].
    fn add_at(&self, to: &impl SealedOperand, index: Value<i64, Self::Lanes>, term: Value<i64, Self::Lanes>);

    /// This must not be called in a loop or a branch.
    fn reduce<T: Number>(&self, into: &impl SealedOperand, operation: Binary, term: Value<T, Self::Lanes>);

    /// Folds the entries of this row's group, in their order.
    fn fold<V: Values<Self::Lanes>>(
        &self,
        spans: &impl SealedOperand,
        entries: &impl SealedOperand,
        first: V,
        next: impl Fn(V, Self::Entry) -> V,
    ) -> V;

    /// Whether an entry names another row than this one. It always does unless it `is_of_these_rows`.
    fn is_another_row(&self, entry: Self::Entry, is_of_these_rows: bool) -> Mask<Self::Lanes>;

    fn load_entry<S: Numbers>(&self, from: &impl SealedOperand, entry: Self::Entry) -> S::Values<Self::Lanes>;

    /// Runs work whose results are used only where the mask holds. Its indexed accesses have no effect elsewhere.
    fn masked<V>(&self, mask: Mask<Self::Lanes>, work: impl FnOnce() -> V) -> V;
}
