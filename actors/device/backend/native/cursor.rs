//! The cell that a kernel sees on the host.
//!
//! A kernel names fields by their handles, and finding a handle's memory in the inner loop would be slow. But a kernel
//! cannot branch on values, so it makes the same `get`s and `set`s for every cell, in the order of its trace. The n-th
//! of them uses the n-th [`OperandPointer`], which points to the row at its offset. Once the kernel is inlined n is a
//! constant, and the pointers stay in registers.
//!
//! Each access is compared with its pointer's buffer and offset, so a kernel that diverges from its trace panics before
//! it touches memory. Both sides of that comparison are the same for every cell. After a first call with no lanes, the
//! compiler therefore knows the outcome, and leaves the comparison out of the loop.

use std::any::type_name;
use std::marker::PhantomData;

use super::lanes::HostLanes;
use super::partials::{COUNT, IN_REGISTERS, Registers, merged};
use super::pointers::{OperandPointer, ReductionPointer};
use super::vector::{Vector, vector};
use crate::actors::kernel::{
    BufferId, Cell, Kernel, Number, Operand, ReductionTarget, ReductionTerm, SealedCell, Step, Value,
};

/// What is the same for all cells of a row.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub operand_pointers: &'a [OperandPointer],
    /// One pointer for each `reduce`, to its partial results.
    pub reduction_pointers: &'a [ReductionPointer],
    /// The distance from the operand pointers to the row's first cell, in elements.
    pub first: usize,
    /// The index of the row's first cell in the whole grid.
    pub index: [i64; 3],
    pub step: i64,
    /// The stride within a row. If the compiler knew that it is 1, it would load each cell once for all its neighbours,
    /// and then shuffle lanes, which is slower.
    pub unit: isize,
}

/// The last `get`. The next one reuses its pointer, and so its register, if it reads the same row.
#[derive(Clone, Copy)]
struct Read {
    /// The address of the handle. The compiler can tell two such addresses apart, unlike two buffer ids.
    handle: *const (),
    buffer: BufferId,
    row: [isize; 2],
    pointer: *mut u8,
}

/// `N` cells of a row.
pub(super) struct Cursor<'a, K, const N: usize, const B: usize> {
    row: Row<'a>,
    column: usize,
    used: std::cell::Cell<usize>,
    fed: usize,
    weight: std::cell::Cell<usize>,
    registers: Option<&'a mut Registers<N, B>>,
    last: std::cell::Cell<Option<Read>>,
    kernel: PhantomData<fn(K)>,
}

impl<'a, K, const N: usize, const B: usize> Cursor<'a, K, N, B> {
    /// Applies the kernel to `N` cells. Returns its *weight*, which estimates how many registers it needs: the bytes
    /// that it writes for each cell, and a quarter of those that it reads in 64-bit numbers.
    ///
    /// # Safety
    ///
    /// From each operand pointer, these cells at its offset along the row are elements of that operand's buffer, which
    /// the caller may read or write. Each reduction pointer points at its [partial results](super::partials::ReductionPartials), and
    /// if there is one, `N` divides `column`.
    #[inline(always)]
    pub unsafe fn visit<const D: usize>(
        kernel: &K,
        row: Row<'a>,
        column: usize,
        registers: Option<&'a mut Registers<N, B>>,
    ) -> usize
    where
        K: Kernel<D>,
    {
        let mut cursor = Self {
            row,
            column,
            used: 0.into(),
            fed: 0,
            weight: 0.into(),
            registers,
            last: None.into(),
            kernel: PhantomData,
        };
        kernel.apply(&mut cursor);
        if cursor.used.get() != row.operand_pointers.len() || cursor.fed != row.reduction_pointers.len() {
            diverged(type_name::<K>());
        }
        cursor.weight.get()
    }

    /// A buffer has one element type, so a pointer into the same buffer was checked for the caller's `T`.
    #[inline(always)]
    fn follow<U: PartialEq>(pointer: Option<&OperandPointer<U>>, buffer: BufferId, usage: U) -> *mut u8 {
        match pointer {
            Some(pointer) if pointer.buffer == buffer && pointer.usage == usage => pointer.start,
            _ => diverged(type_name::<K>()),
        }
    }

    #[inline(always)]
    fn next(&self, buffer: BufferId, step: Step) -> *mut u8 {
        Self::follow(self.row.operand_pointers.get(self.used.replace(self.used.get() + 1)), buffer, step)
    }
}

#[cold]
#[inline(never)]
fn diverged(kernel: &str) -> ! {
    panic!(
        "the kernel `{kernel}` does not read and write what it did when it was traced; it must do the same for every cell"
    )
}

impl<K, const N: usize, const B: usize> SealedCell for Cursor<'_, K, N, B> {}

impl<K, const N: usize, const B: usize, const D: usize> Cell<D> for Cursor<'_, K, N, B> {
    type Lanes = HostLanes<N, B>;

    #[inline(always)]
    fn get<T: Number>(&self, from: &impl Operand<T, D>, offset: [isize; D]) -> Value<T, HostLanes<N, B>> {
        let buffer = from.buffer();
        let step = Step::read(offset);
        let own = self.next(buffer, step);
        let [x, y, z] = step.offset();
        let handle = std::ptr::from_ref(from).cast();
        let pointer = match self.last.get() {
            Some(last)
                if (last.handle == handle) & (last.buffer == buffer) & (last.row[0] == x) & (last.row[1] == y) =>
            {
                last.pointer
            }
            _ => own,
        };
        self.weight.update(|weight| weight + size_of::<T>() / 8 * 2);
        self.last.set(Some(Read { handle, buffer, row: [x, y], pointer }));
        let first = (self.row.first + self.column).wrapping_add_signed(z * self.row.unit);
        // SAFETY: by the contract of `visit` the pointer covers these cells.
        Value::new(unsafe { Vector::load::<B>(pointer.cast::<T>().wrapping_add(first)) })
    }

    #[inline(always)]
    fn set<T: Number>(&mut self, to: &impl Operand<T, D>, value: impl Into<Value<T, HostLanes<N, B>>>) {
        let pointer = self.next(to.buffer(), Step::WRITE).cast::<T>();
        *self.weight.get_mut() += size_of::<T>();
        // SAFETY: as in `get`, and the pointer is one for writing.
        unsafe { value.into().lanes().store::<B>(pointer.wrapping_add(self.row.first + self.column)) }
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop)]
    fn index(&self) -> [Value<i64, HostLanes<N, B>>; D] {
        let mut index = [Value::new(vector!(0, lane => self.row.index[2] + (self.column + lane) as i64)); D];
        for axis in 0..D - 1 {
            index[axis] = self.row.index[axis + 3 - D].into();
        }
        index
    }

    #[inline(always)]
    fn step(&self) -> Value<i64, HostLanes<N, B>> {
        self.row.step.into()
    }

    #[inline(always)]
    fn reduce<T: Number>(&mut self, into: &impl ReductionTarget<T, D>, term: impl ReductionTerm<T, HostLanes<N, B>>) {
        let (operation, value) = term.split();
        let number = self.fed;
        let feed = Self::follow(self.row.reduction_pointers.get(number), into.buffer(), operation);
        self.fed += 1;
        match &mut self.registers {
            Some(registers) if number < IN_REGISTERS => registers.feed(number, operation, value.lanes()),
            // SAFETY: by the contract of `visit` these are among the partial results.
            _ => unsafe {
                let partials = feed.cast::<u64>().add(if N == 1 { COUNT } else { 0 } + self.column % COUNT);
                merged::<T, N, B>(operation, Vector::load::<B>(partials), value.lanes()).store::<B>(partials);
            },
        }
    }
}
