//! The rows that a kernel sees on the host.
//!
//! Each access finds its operand in the [table](super::operands), under a key that includes its addressing and its
//! width. So a kernel that diverges from its trace panics, and touches no memory outside its operands.

use std::cell::Cell;
use std::hint::select_unpredictable;
use std::marker::PhantomData;

use super::casts::{load, store};
use super::cursor::{Operands, TERMS};
use super::instruction_sets::prefetch;
use super::lanes::{HostLanes, HostMask, active_lanes};
use super::operands::OperandEntry;
use super::registers::Registers;
use crate::actors::kernel::{
    Addressing, Arithmetic, Binary, BufferId, Mask, Number, Numbers, RowAccess, RowCursor, SealedOperand, Value, Values,
};

/// The rows of a list lie in no order that the processor could foresee, so a sum prefetches them this far ahead.
const ENTRIES_AHEAD: usize = 32;
/// Fewer rows stay in the cache, and prefetching them only costs time.
const FEWEST_PREFETCHED: usize = 1 << 16;

/// As many consecutive rows as `R` has lanes.
///
/// An entry of the table has the start of its memory in `front`, and its number of rows in `table_length`. Even an
/// operand with no rows has memory for one.
pub(super) struct HostRows<'a, K, R> {
    operands: Operands<'a, K>,
    row: usize,
    group: usize,
    /// Where the next `reduce` stores its terms.
    terms: Cell<*mut u64>,
    fed: Cell<usize>,
    /// The lanes in which the masks of all enclosing calls of `masked` hold.
    active: Cell<u8>,
    has_diverged: Cell<bool>,
    registers: PhantomData<R>,
}

impl<'a, K, R: Registers> HostRows<'a, K, R> {
    /// # Safety
    ///
    /// Each operand that is addressed by row has these rows, each list has this group, and each `reduce` may store a
    /// word for each lane.
    #[inline(always)]
    pub unsafe fn new(operands: Operands<'a, K>, row: usize, group: usize, terms: *mut u64) -> Self {
        let active = Cell::new(u8::MAX >> (8 - R::LANES));
        Self {
            operands,
            row,
            group,
            terms: Cell::new(terms),
            fed: Cell::new(0),
            active,
            has_diverged: Cell::new(false),
            registers: PhantomData,
        }
    }

    #[inline(always)]
    pub fn finish(self) {
        Operands::<K>::require(self.fed.get() == self.operands.feeds && !self.has_diverged.get());
    }

    #[inline(always)]
    fn reading<S: Numbers>(&self, buffer: BufferId, addressing: Addressing) -> (usize, &'a OperandEntry) {
        self.operands.find(RowAccess::new::<S>(addressing).key(buffer, false))
    }

    #[inline(always)]
    fn writing<S: Numbers>(&self, buffer: BufferId, addressing: Addressing) -> (usize, &'a OperandEntry) {
        self.operands.find(RowAccess::new::<S>(addressing).key(buffer, true))
    }

    /// Returns the indices with 0 in place of those outside the operand, and where they are inside.
    #[inline(always)]
    fn checked(
        &self,
        (number, entry): (usize, &OperandEntry),
        index: Value<i64, HostLanes<R>>,
    ) -> ([i64; 8], Mask<HostLanes<R>>) {
        let is_inside = index.ge(0) & index.lt(entry.table_length as i64);
        if !is_inside.0.bits() & self.active.get() != 0 && !is_inside.0.bits() & self.active() != 0 {
            self.operands.misses[number].set(true);
        }
        (HostLanes::<R>::numbers::<i64>(is_inside.select(index, 0).lanes()), is_inside)
    }

    #[inline(always)]
    fn active(&self) -> u8 {
        self.active.get() & active_lanes()
    }
}

impl<K, R: Registers> RowCursor for HostRows<'_, K, R> {
    type Lanes = HostLanes<R>;
    /// The entry, and the one whose row is prefetched.
    type Entry = (u32, Option<u32>);

    #[inline(always)]
    fn row(&self) -> Value<i64, HostLanes<R>> {
        Value::new(HostLanes::<R>::of_numbers::<i64>([0, 1, 2, 3, 4, 5, 6, 7])) + self.row as i64
    }

    #[inline(always)]
    fn parameters<const N: usize>(&self, id: BufferId, _: impl FnOnce() -> [f64; N]) -> [Value<f64, HostLanes<R>>; N] {
        let numbers = self.reading::<[f64; N]>(id, Addressing::Parameters).1.front.cast::<f64>();
        <[f64; N]>::from_components(
            #[inline(always)]
            // SAFETY: the key says that the block has this many numbers.
            |index| unsafe { numbers.add(index).read() }.into(),
        )
    }

    #[inline(always)]
    fn load<S: Numbers>(&self, from: &impl SealedOperand) -> S::Values<HostLanes<R>> {
        let start = self.reading::<S>(from.buffer(), Addressing::Row).1.front.cast::<S::Number>();
        let first = start.wrapping_add(self.row * S::WIDTH);
        S::from_components(
            #[inline(always)]
            |component| {
                if const { S::WIDTH == 1 } {
                    // SAFETY: by the contract of `new`.
                    return Value::new(unsafe { load::<R, S::Number>(first) });
                }
                let mut numbers = [S::Number::ZERO; 8];
                for (lane, number) in numbers[..R::LANES].iter_mut().enumerate() {
                    // SAFETY: as above.
                    *number = unsafe { first.add(lane * S::WIDTH + component).read() };
                }
                Value::new(HostLanes::<R>::of_numbers(numbers))
            },
        )
    }

    #[inline(always)]
    fn store<S: Numbers>(&self, to: &impl SealedOperand, values: S::Values<HostLanes<R>>) {
        let start = self.writing::<S>(to.buffer(), Addressing::Row).1.front.cast::<S::Number>();
        let first = start.wrapping_add(self.row * S::WIDTH);
        if const { S::WIDTH == 1 } {
            // SAFETY: by the contract of `new`.
            return unsafe { store::<R, S::Number>(S::component(&values, 0).lanes(), first) };
        }
        for component in 0..S::WIDTH {
            let numbers = HostLanes::<R>::numbers::<S::Number>(S::component(&values, component).lanes());
            for (lane, &number) in numbers[..R::LANES].iter().enumerate() {
                // SAFETY: as above.
                unsafe { first.add(lane * S::WIDTH + component).write(number) };
            }
        }
    }

    #[inline(always)]
    fn load_at<T: Number>(&self, from: &impl SealedOperand, index: Value<i64, HostLanes<R>>) -> Value<T, HostLanes<R>> {
        let found = self.reading::<T>(from.buffer(), Addressing::Index);
        let (indices, is_inside) = self.checked(found, index);
        let mut numbers = [T::ZERO; 8];
        for lane in 0..R::LANES {
            // SAFETY: the index is inside the operand, or 0.
            numbers[lane] = unsafe { found.1.front.cast::<T>().add(indices[lane] as usize).read() };
        }
        is_inside.select(Value::new(HostLanes::<R>::of_numbers(numbers)), T::ZERO)
    }

    #[inline(always)]
    fn store_at<T: Number>(
        &self,
        to: &impl SealedOperand,
        index: Value<i64, HostLanes<R>>,
        value: Value<T, HostLanes<R>>,
    ) {
        let found = self.writing::<T>(to.buffer(), Addressing::Index);
        let (indices, is_inside) = self.checked(found, index);
        let lanes = is_inside.0.bits() & self.active();
        let numbers = HostLanes::<R>::numbers::<T>(value.lanes());
        for lane in 0..R::LANES {
            if lanes >> lane & 1 == 1 {
                // SAFETY: the index is inside the operand.
                unsafe { found.1.front.cast::<T>().add(indices[lane] as usize).write(numbers[lane]) };
            }
        }
    }

    #[inline(always)]
    fn add_at(&self, to: &impl SealedOperand, index: Value<i64, HostLanes<R>>, term: Value<i64, HostLanes<R>>) {
        let found = self.writing::<i64>(to.buffer(), Addressing::Index);
        let (indices, is_inside) = self.checked(found, index);
        let lane_bits = Value::new(HostLanes::<R>::of_numbers::<i64>([1, 2, 4, 8, 16, 32, 64, 128]));
        let is_added = is_inside & (lane_bits & i64::from(self.active())).ne(0_i64);
        let terms = HostLanes::<R>::numbers::<i64>(is_added.select(term, 0).lanes());
        for lane in 0..R::LANES {
            // SAFETY: the index is inside the operand, or 0.
            let sum = unsafe { &mut *found.1.front.cast::<i64>().add(indices[lane] as usize) };
            *sum = sum.wrapping_add(terms[lane]);
        }
    }

    #[inline(always)]
    fn reduce<T: Number>(&self, _: &impl SealedOperand, _: Binary, term: Value<T, HostLanes<R>>) {
        Operands::<K>::require(self.fed.replace(self.fed.get() + 1) < self.operands.feeds);
        let place = self.terms.replace(self.terms.get().wrapping_add(TERMS));
        // SAFETY: by the contract of `new`, and a wide number fills a word.
        unsafe { store::<R, T::Wide>(term.cast::<T::Wide>().lanes(), place.cast()) };
    }

    #[inline(always)]
    fn fold<V: Values<HostLanes<R>>>(
        &self,
        spans: &impl SealedOperand,
        entries: &impl SealedOperand,
        mut values: V,
        next: impl Fn(V, Self::Entry) -> V,
    ) -> V {
        let (_, spans) = self.reading::<[u64; 2]>(spans.buffer(), Addressing::Spans);
        let (_, entries) = self.reading::<u32>(entries.buffer(), Addressing::Entries);
        // SAFETY: by the contract of `new`.
        let [start, end] = unsafe { spans.front.cast::<[u64; 2]>().add(self.group).read() };
        let places = start as usize..entries.table_length.min(end as usize);
        let first = entries.front.cast::<u32>();
        if spans.table_length * R::LANES < FEWEST_PREFETCHED {
            for place in places {
                // SAFETY: the place is inside the operand.
                values = next(values, (unsafe { first.add(place).read() }, None));
            }
        } else {
            for place in places {
                let later = (place + ENTRIES_AHEAD).min(entries.table_length - 1);
                // SAFETY: both places are inside the operand.
                values = next(values, unsafe { (first.add(place).read(), Some(first.add(later).read())) });
            }
        }
        values
    }

    #[inline(always)]
    fn is_another_row(&self, (entry, _): Self::Entry, is_of_these_rows: bool) -> Mask<HostLanes<R>> {
        let first = if is_of_these_rows { self.row } else { usize::MAX / 2 };
        Mask(HostMask::without_lane((entry as usize).wrapping_sub(first).min(8)))
    }

    /// This method has no branch at run time, so that the compiler takes its search out of the loop over the entries.
    #[inline(always)]
    fn load_entry<S: Numbers>(
        &self,
        from: &impl SealedOperand,
        (entry, later): Self::Entry,
    ) -> S::Values<HostLanes<R>> {
        /// Stands in for an operand that is missing or empty. No row is longer.
        static ZEROS: [u64; 1 << 12] = [0; _];
        let key = RowAccess::new::<S>(Addressing::Entry).key(from.buffer(), false);
        let (_, found) = self.operands.candidate(key);
        let is_valid = (found.buffer == key) & (found.table_length > 0);
        self.has_diverged.set(self.has_diverged.get() | !is_valid);
        let start = select_unpredictable(is_valid, found.front.cast_const(), ZEROS.as_ptr().cast());
        let last = select_unpredictable(is_valid, found.table_length.wrapping_sub(1), 0);
        let first = start.cast::<S::Number>().wrapping_add(last.min(entry as usize) * S::WIDTH);
        if let Some(later) = later {
            prefetch(start.cast::<S::Number>().wrapping_add(later as usize * S::WIDTH).cast());
        }
        S::from_components(
            #[inline(always)]
            // SAFETY: the row is inside the operand, or inside its stand-in.
            |component| unsafe { first.add(component).read() }.into(),
        )
    }

    /// The work runs even if the mask holds in no lane. That is too rare and too irregular for a branch to pay.
    #[inline(always)]
    fn masked<V>(&self, mask: Mask<HostLanes<R>>, work: impl FnOnce() -> V) -> V {
        let outer = self.active.replace(self.active.get() & mask.0.bits());
        let result = work();
        self.active.set(outer);
        result
    }
}
