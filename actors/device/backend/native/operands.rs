//! Finds the memory behind a kernel's handle, in a way that the compiler can take out of the kernel's loop.
//!
//! The table is a perfect hash table, so a search is a few instructions with no loop. Its inputs are the same for every
//! cell, and two searches for one handle are the same expression.

use std::cell::Cell;

use crate::actors::geometry::AxisMap;
use crate::actors::kernel::BufferId;

/// Where an operand or a table of a kernel is.
#[derive(Clone)]
pub(crate) struct OperandEntry {
    pub buffer: BufferId,
    /// The address that cell `[0, 0, 0]` has in the memory that is read, and in the memory that is written.
    pub front: *mut u8,
    pub back: *mut u8,
    /// The distances between planes and between rows, in elements.
    pub strides: [isize; 2],
    /// Along each axis, how far below a cell the kernel may read, and at how many offsets from there on.
    pub reach: [[usize; 2]; 3],
    pub is_written: bool,
    /// For an operand on another grid, the image of a cell and the reach from there. Its `reach` allows nothing.
    pub map: [AxisMap; 3],
    pub mapped_reach: [[usize; 2]; 3],
    /// The elements that the kernel may look up.
    pub table: *const u8,
    pub table_length: usize,
}

impl OperandEntry {
    /// Returns an entry that allows no access.
    pub fn new(buffer: BufferId) -> Self {
        let null = std::ptr::null_mut();
        let reach = [[0; 2]; 3];
        Self {
            buffer,
            front: null,
            back: null,
            strides: [0; 2],
            reach,
            is_written: false,
            map: Default::default(),
            mapped_reach: reach,
            table: null,
            table_length: 0,
        }
    }
}

#[inline(always)]
pub(super) fn reaches(reach: &[[usize; 2]; 3], [x, y, z]: [isize; 3]) -> bool {
    let along = |[below, count]: [usize; 2], offset| below.wrapping_add_signed(offset) < count;
    along(reach[0], x) & along(reach[1], y) & along(reach[2], z)
}

pub(crate) struct OperandTable {
    /// There is at least one entry.
    pub(super) entries: Vec<OperandEntry>,
    /// The index of an entry, for each value of the hash.
    pub(super) slots: Vec<u32>,
    pub(super) hash: SlotHash,
    /// For each entry, whether a lookup has been outside its table.
    pub(super) misses: Vec<Cell<bool>>,
}

#[derive(Clone, Copy)]
pub(super) struct SlotHash {
    multiplier: u64,
    shift: u32,
}

impl SlotHash {
    #[inline(always)]
    pub fn of(self, buffer: BufferId) -> usize {
        (buffer.0.wrapping_mul(self.multiplier) >> (self.shift % u64::BITS)) as usize
    }
}

impl OperandTable {
    /// Makes one entry for each of these buffers, which may repeat.
    pub fn new(buffers: impl Iterator<Item = BufferId>) -> Self {
        const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
        let mut entries = Vec::from_iter(buffers.map(OperandEntry::new));
        entries.sort_unstable_by_key(|entry| entry.buffer.0);
        entries.dedup_by_key(|entry| entry.buffer);
        // No handle has this id. Its entry fills the unused slots.
        entries.insert(0, OperandEntry::new(BufferId(u64::MAX)));
        let mut multiplier = GOLDEN;
        for attempt in 0.. {
            let bits = entries.len().ilog2() + 2 + attempt / 4;
            let hash = SlotHash { multiplier, shift: u64::BITS - bits };
            let mut slots = vec![0; 1 << bits];
            let takes_slot =
                |(index, entry): (u32, &OperandEntry)| std::mem::replace(&mut slots[hash.of(entry.buffer)], index) == 0;
            if (0..).zip(&entries).skip(1).all(takes_slot) {
                return Self { misses: vec![Cell::new(false); entries.len()], entries, slots, hash };
            }
            multiplier = multiplier.wrapping_mul(GOLDEN);
        }
        unreachable!("a large enough table has no collisions")
    }

    fn index(&self, buffer: BufferId) -> usize {
        self.slots[self.hash.of(buffer)] as usize
    }

    pub fn entry(&mut self, buffer: BufferId) -> &mut OperandEntry {
        let index = self.index(buffer);
        &mut self.entries[index]
    }

    pub fn has_missed(&self, buffer: BufferId) -> bool {
        self.misses[self.index(buffer)].get()
    }
}
