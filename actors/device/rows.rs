//! Selections of an array's rows, and the host's loops that pack them into contiguous memory and unpack them again.

use std::ops::Range;
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::backend::Memory;
use crate::actors::kernel::Element;

/// Rows are numbered in 32 bits.
pub(crate) const MOST_ROWS: usize = u32::MAX as usize;

/// Where the values of one array lie in packed memory, in bytes. Values of other arrays may lie between them.
#[derive(Clone, Copy)]
pub struct Slots {
    pub first: usize,
    pub stride: usize,
}

impl Slots {
    pub fn packed(size: usize) -> Self {
        Self { first: 0, stride: size }
    }

    /// Interleaves arrays with values of these sizes. Each value is aligned as far as its size allows, up to 8 bytes.
    pub fn interleaved(sizes: impl Iterator<Item = usize>) -> Vec<Self> {
        let mut end = 0_usize;
        let mut widest = 1;
        let mut all = Vec::from_iter(sizes.map(|size| {
            let word = 1 << size.trailing_zeros().min(3);
            let first = end.next_multiple_of(word);
            end = first + size;
            widest = word.max(widest);
            Self { first, stride: 0 }
        }));
        all.iter_mut().for_each(|slots| slots.stride = end.next_multiple_of(widest));
        all
    }
}

#[derive(Default)]
pub struct List {
    pub rows: Vec<u32>,
    end: usize,
    /// A back end's tables for packing and for unpacking.
    pub(crate) tables: [OnceCell<Memory>; 2],
}

/// Rows in the order in which they are packed. A list may repeat a row. Clones are cheap.
#[derive(Clone)]
pub enum Rows {
    Run(Range<usize>),
    List(Arc<List>),
}

impl Default for Rows {
    fn default() -> Self {
        Self::Run(0..0)
    }
}

/// Calls a function with a size that the compiler knows, which makes the copy of a value a few moves.
macro_rules! sized {
    ($size:expr, $work:expr) => {
        match $size {
            4 => $work(4),
            8 => $work(8),
            16 => $work(16),
            24 => $work(24),
            size => $work(size),
        }
    };
}
pub(super) use sized;

impl Rows {
    pub fn listing(rows: impl IntoIterator<Item = u32>) -> Self {
        let mut list = Self::default();
        list.refill(rows);
        list
    }

    /// Replaces the rows. The list's memory is reused, unless an operation still has the old list.
    pub fn refill(&mut self, new: impl IntoIterator<Item = u32>) {
        let mut rows = match std::mem::take(self) {
            Self::List(list) => Arc::into_inner(list).unwrap_or_default().rows,
            Self::Run(_) => Vec::new(),
        };
        rows.clear();
        let capacity = rows.capacity();
        rows.extend(new);
        // A list that has had to grow gets room to spare, since the next one will differ a little.
        rows.reserve(if rows.len() > capacity { rows.len() / 4 } else { 0 });
        let end = rows.iter().max().map_or(0, |&last| last as usize + 1);
        *self = Self::List(Arc::new(List { rows, end, tables: Default::default() }));
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::List(list) => list.rows.len(),
        }
    }

    /// The length that an array needs in order to have all these rows.
    pub fn end(&self) -> usize {
        match self {
            Self::Run(run) => run.end,
            Self::List(list) => list.end,
        }
    }

    pub fn at(&self, place: usize) -> usize {
        match self {
            Self::Run(run) => run.start + place,
            Self::List(list) => list.rows[place] as usize,
        }
    }

    /// Calls `work` with each row and its byte offset in packed memory.
    #[inline(always)]
    fn each(&self, slots: Slots, mut work: impl FnMut(usize, usize)) {
        let mut slot = slots.first;
        let mut next = |row| {
            work(row, slot);
            slot += slots.stride;
        };
        match self {
            Self::Run(run) => run.clone().for_each(next),
            Self::List(list) => list.rows.iter().for_each(|&row| next(row as usize)),
        }
    }

    pub fn pack(&self, values: &[u8], size: usize, packed: &mut [u8], slots: Slots) {
        if let (Self::Run(run), true) = (self, slots.stride == size) {
            return packed[slots.first..][..run.len() * size]
                .copy_from_slice(&values[run.start * size..run.end * size]);
        }
        #[inline(always)]
        fn pack(rows: &Rows, values: &[u8], size: usize, packed: &mut [u8], slots: Slots) {
            rows.each(slots, |row, slot| packed[slot..][..size].copy_from_slice(&values[row * size..][..size]));
        }
        sized!(size, |size| pack(self, values, size, packed, slots))
    }

    pub fn unpack(&self, values: &mut [u8], size: usize, packed: &[u8], slots: Slots) {
        if let (Self::Run(run), true) = (self, slots.stride == size) {
            return values[run.start * size..run.end * size]
                .copy_from_slice(&packed[slots.first..][..run.len() * size]);
        }
        #[inline(always)]
        fn unpack(rows: &Rows, values: &mut [u8], size: usize, packed: &[u8], slots: Slots) {
            rows.each(slots, |row, slot| values[row * size..][..size].copy_from_slice(&packed[slot..][..size]));
        }
        sized!(size, |size| unpack(self, values, size, packed, slots))
    }

    pub fn merge<T: Element>(&self, values: &mut [T], packed: &[u8], slots: Slots, how: impl Fn(&mut T, T)) {
        self.each(slots, |row, slot| {
            how(&mut values[row], bytemuck::pod_read_unaligned(&packed[slot..][..size_of::<T>()]))
        });
    }
}
