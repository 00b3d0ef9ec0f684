//! The cell that a kernel sees on the host.
//!
//! Each access finds its operand in the [table](super::operands), and checks that it stays within what was traced, so a
//! kernel that diverges from its trace panics before it touches memory. The checks are the same for every cell. After
//! the [rehearsal](super::rehearsal) has made them once, the compiler knows their outcome and leaves them out of the
//! loop.

use std::any::type_name;
use std::marker::PhantomData;

use super::casts::{load, store};
use super::lanes::{HostLanes, active_lanes};
use super::operands::{OperandEntry, SlotHash, reaches};
use super::registers::Registers;
use super::strides::{load_interleaved, load_sparse, load_strided, store_strided};
use crate::actors::kernel::{
    Binary, BufferId, Cell, Kernel, Number, Operand, ReductionTarget, ReductionTerm, SealedCell, Step, Table, Value,
};

/// One call of a loop stores at most this many terms for each `reduce`. They stay in the first-level cache until they
/// are folded.
pub(crate) const TERMS: usize = 1024;

/// The parts of an [`OperandTable`](super::operands::OperandTable), for the kernel `K`.
#[derive_where::derive_where(Clone, Copy)]
pub(super) struct Operands<'a, K> {
    pub entries: &'a [OperandEntry],
    pub slots: &'a [u32],
    pub hash: SlotHash,
    pub misses: &'a [std::cell::Cell<bool>],
    /// The numbers of `reduce`s and of `set`s in the trace.
    pub feeds: usize,
    pub sets: usize,
    pub kernel: PhantomData<fn(K)>,
}

impl<'a, K> Operands<'a, K> {
    #[inline(always)]
    pub fn require(holds: bool) {
        if !holds {
            diverged(type_name::<K>());
        }
    }

    /// Checks that a call of the kernel has left out no `reduce` and no `set`.
    #[inline(always)]
    pub fn require_all(&self, fed: usize, written: usize) {
        Self::require(fed == self.feeds);
        Self::require(written == self.sets);
    }

    /// Returns the only entry that can be the buffer's.
    #[inline(always)]
    pub fn candidate(&self, buffer: BufferId) -> (usize, &'a OperandEntry) {
        // SAFETY: the table has a slot for each value of its hash, and each slot has the index of an entry.
        unsafe {
            let index = *self.slots.get_unchecked(self.hash.of(buffer)) as usize;
            (index, self.entries.get_unchecked(index))
        }
    }

    /// A buffer has one element type, so the entry of a handle's buffer was checked for that handle's type.
    #[inline(always)]
    pub fn find(&self, buffer: BufferId) -> (usize, &'a OperandEntry) {
        let (index, entry) = self.candidate(buffer);
        Self::require(entry.buffer == buffer);
        (index, entry)
    }

    #[inline(always)]
    pub fn allowing(&self, buffer: BufferId, step: Step) -> &'a OperandEntry {
        let (_, entry) = self.find(buffer);
        Self::require(if step.is_write { entry.is_written } else { reaches(&entry.reach, step.offset) });
        entry
    }

    #[inline(always)]
    pub fn allowing_mapped(&self, buffer: BufferId, offset: [isize; 3], is_fine: bool) -> &'a OperandEntry {
        let (_, entry) = self.find(buffer);
        Self::require(reaches(&entry.mapped_reach, offset));
        Self::require(!if is_fine { entry.map[2].halves } else { entry.map[2].doubles });
        entry
    }
}

#[cold]
#[inline(never)]
fn diverged(kernel: &str) -> ! {
    panic!(
        "the kernel `{kernel}` does not read and write what it did when it was traced; it must do the same for every cell"
    )
}

/// As many cells of a row as `R` has lanes. They are `STRIDE` apart, which is 1 or 2.
pub(super) struct Cursor<'a, K, R, const STRIDE: usize> {
    pub operands: Operands<'a, K>,
    /// The first of the cells.
    pub cell: [isize; 3],
    /// The index that cell `[0, 0, 0]` has in the whole grid.
    pub origin: [i64; 3],
    pub step: i64,
    /// The stride within a row. If the compiler knew that it is 1, it would load each cell once for all its neighbours,
    /// and then shuffle lanes, which is slower.
    pub unit: isize,
    /// Where the first `reduce` stores its terms. Each later one does so [`TERMS`] words further on. A minimum or a
    /// maximum combines its terms with the words that are there.
    pub terms: *mut u64,
    pub fed: usize,
    pub written: usize,
    pub registers: PhantomData<R>,
}

impl<K, R: Registers, const STRIDE: usize> Cursor<'_, K, R, STRIDE> {
    /// # Safety
    ///
    /// The entries allow only accesses that are valid for these cells, and each `reduce` may load and store a word for
    /// each lane.
    #[inline(always)]
    pub unsafe fn visit<const D: usize>(mut self, kernel: &K)
    where
        K: Kernel<D>,
    {
        kernel.apply(&mut self);
        self.operands.require_all(self.fed, self.written);
    }

    #[inline(always)]
    fn address<T>(&self, buffer: BufferId, step: Step) -> *mut T {
        let entry = self.operands.allowing(buffer, step);
        let [plane, row] = entry.strides;
        let [x, y, z] = step.offset;
        let first = if step.is_write { entry.back } else { entry.front }.cast::<T>();
        let row = first.wrapping_offset(self.cell[0] * plane + self.cell[1] * row).wrapping_offset(x * plane + y * row);
        row.wrapping_offset(self.cell[2] + z * self.unit)
    }
}

impl<K, R, const STRIDE: usize> SealedCell for Cursor<'_, K, R, STRIDE> {}

impl<K, R: Registers, const STRIDE: usize, const D: usize> Cell<D> for Cursor<'_, K, R, STRIDE> {
    type Lanes = HostLanes<R>;

    #[inline(always)]
    fn get_one<T: Number>(&self, from: &impl Operand<T, D>, offset: [isize; D]) -> Value<T, HostLanes<R>> {
        // SAFETY: the entry allows the access, so by the contract of `visit` it is valid.
        Value::new(unsafe { load_strided::<R, T, STRIDE>(self.address(from.buffer(), Step::read(offset))) })
    }

    #[inline(always)]
    fn get_mapped<T: Number, const IS_FINE: bool>(
        &self,
        from: &impl Operand<T, D>,
        offset: [isize; D],
    ) -> Value<T, HostLanes<R>> {
        let [x, y, z] = Step::read(offset).offset;
        let entry = self.operands.allowing_mapped(from.buffer(), [x, y, z], IS_FINE);
        let [plane, row] = entry.strides;
        let [planes, rows, columns] = entry.map;
        let first =
            entry.front.cast::<T>().wrapping_offset(planes.of(self.cell[0]) * plane + rows.of(self.cell[1]) * row);
        let row = first.wrapping_offset(x * plane + y * row + z * self.unit);
        let start = row.wrapping_offset(columns.of(self.cell[2]));
        // SAFETY: as in `get_one`. Each arm loads the images of the lanes' cells.
        Value::new(unsafe {
            if const { IS_FINE } {
                match (columns.doubles, STRIDE) {
                    (true, 1) => load_strided::<R, T, 2>(start),
                    (true, _) => load_sparse::<R, T>(start),
                    (false, _) => load_strided::<R, T, STRIDE>(start),
                }
            } else {
                match (columns.halves, STRIDE) {
                    (true, 1) => load_interleaved::<R, T>(start, row.wrapping_offset(columns.of(self.cell[2] + 1))),
                    (true, _) => load::<R, T>(start),
                    (false, _) => load_strided::<R, T, STRIDE>(start),
                }
            }
        })
    }

    #[inline(always)]
    fn set_one<T: Number>(&mut self, to: &impl Operand<T, D>, value: Value<T, HostLanes<R>>) {
        self.written += 1;
        // SAFETY: as in `get_one`.
        unsafe { store_strided::<R, T, STRIDE>(value.lanes(), self.address(to.buffer(), Step::WRITE)) }
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "the closures of iterators are not always inlined")]
    fn index(&self) -> [Value<i64, HostLanes<R>>; D] {
        let distances = if STRIDE == 1 { [0, 1, 2, 3, 4, 5, 6, 7] } else { [0, 2, 4, 6, 8, 10, 12, 14] };
        let lanes = Value::new(HostLanes::<R>::of_numbers::<i64>(distances));
        let mut index = [lanes + (self.origin[2] + self.cell[2] as i64); D];
        for axis in 0..D - 1 {
            index[axis] = (self.origin[axis + 3 - D] + self.cell[axis + 3 - D] as i64).into();
        }
        index
    }

    #[inline(always)]
    fn step(&self) -> Value<i64, HostLanes<R>> {
        self.step.into()
    }

    #[inline(always)]
    fn reduce<T: Number>(&mut self, _: &impl ReductionTarget<T, D>, term: impl ReductionTerm<T, HostLanes<R>>) {
        Operands::<K>::require(self.fed < self.operands.feeds);
        let (operation, terms) = term.split();
        let mut terms = terms.cast::<T::Wide>().lanes();
        let place = self.terms.wrapping_add(self.fed * TERMS).cast();
        if operation != Binary::Add {
            // SAFETY: by the contract of `visit`, and a wide number fills a word.
            terms = HostLanes::<R>::extreme::<T::Wide>(operation, terms, unsafe { load::<R, T::Wide>(place) });
        }
        // SAFETY: as above.
        unsafe { store::<R, T::Wide>(terms, place) };
        self.fed += 1;
    }

    /// The lanes are read one by one. The gather instructions are no faster on most processors.
    #[inline(always)]
    fn lookup<T: Number>(
        &self,
        table: &impl Table<T>,
        index: impl Into<Value<i64, HostLanes<R>>>,
    ) -> Value<T, HostLanes<R>> {
        let (number, entry) = self.operands.find(table.buffer());
        let indices = HostLanes::<R>::numbers::<i64>(index.into().lanes());
        let mut numbers = [T::ZERO; 8];
        for lane in 0..R::LANES {
            if (indices[lane] as u64) < entry.table_length as u64 {
                // SAFETY: the entry allows the access, so by the contract of `visit` it is valid.
                numbers[lane] = unsafe { entry.table.cast::<T>().add(indices[lane] as usize).read() };
            } else if active_lanes() >> lane & 1 == 1 {
                self.operands.misses[number].set(true);
            }
        }
        Value::new(HostLanes::<R>::of_numbers(numbers))
    }
}
