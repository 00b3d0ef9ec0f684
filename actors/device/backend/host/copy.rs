//! Copies of strided boxes: packing, unpacking, wrapping, mirroring, filling and adding.

use std::ops::Range;

use crate::actors::device::backend::copies::Cells;
use crate::actors::device::backend::memory::Memory;
use crate::actors::device::backend::native::prefetch;
use crate::actors::geometry::BoxCopy;
use crate::actors::kernel::{Binary, Number, Type};
use crate::base::ALIGNMENT;

/// A box that spans more bytes is not in the nearest caches. The processor prefetches only within a page, so the copy
/// prefetches shorter rows itself.
const SCATTERED: usize = 2 << 20;
const PAGE: usize = 4096;
const ROWS_AHEAD: isize = 2;
const CELLS_AHEAD: isize = 24;

/// The two memories may be the same. Each comes with the byte offset from which the copy counts its elements.
///
/// # Safety
///
/// Nothing else uses the target box, or writes the source box.
pub(super) unsafe fn copy_box(from: (&Memory, usize), to: (&Memory, usize), cells: Cells, copy: &BoxCopy) {
    let [source, target] = [(from, copy.from), (to, copy.to)].map(|((memory, start), place)| {
        let Range { start: first, end } = place.span(copy.shape);
        memory.pointer(start + first * cells.size()..start + end * cells.size()).wrapping_sub(first * cells.size())
    });
    // SAFETY: both boxes were just checked.
    unsafe {
        match cells {
            Cells::Copied(size) => copy_elements(source, target, size, copy),
            Cells::SubtractedFrom(Type { size: 4, .. }) => merge::<f32>(Binary::Sub, source, target, copy),
            Cells::SubtractedFrom(_) => merge::<f64>(Binary::Sub, source, target, copy),
            Cells::Added(Type { kind: 'f', size: 4 }) => merge::<f32>(Binary::Add, source, target, copy),
            Cells::Added(Type { kind: 'f', .. }) => merge::<f64>(Binary::Add, source, target, copy),
            Cells::Added(Type { size: 1, .. }) => merge::<u8>(Binary::Add, source, target, copy),
            Cells::Added(Type { size: 2, .. }) => merge::<u16>(Binary::Add, source, target, copy),
            Cells::Added(Type { size: 4, .. }) => merge::<u32>(Binary::Add, source, target, copy),
            Cells::Added(_) => merge::<u64>(Binary::Add, source, target, copy),
        }
    }
}

/// # Safety
///
/// Both boxes lie in their memory, and nothing else uses the target or writes the source.
pub(super) unsafe fn copy_elements(source: *const u8, target: *mut u8, size: usize, copy: &BoxCopy) {
    // SAFETY: the caller's promise. A size known to the compiler makes an element's copy one move.
    unsafe {
        match size {
            1 => copy_sized(source, target, 1, copy),
            2 => copy_sized(source, target, 2, copy),
            4 => copy_sized(source, target, 4, copy),
            8 => copy_sized(source, target, 8, copy),
            _ => copy_sized(source, target, size, copy),
        }
    }
}

/// # Safety
///
/// The contract of [`copy_elements`] applies.
#[inline(always)]
unsafe fn copy_sized(source: *const u8, target: *mut u8, size: usize, copy: &BoxCopy) {
    let from_step = copy.from.strides[2] * size as isize;
    let to_step = copy.to.strides[2] * size as isize;
    let elements = |source: *const u8, target: *mut u8, count: usize| {
        for index in 0..count as isize {
            // SAFETY: the element is in both boxes.
            unsafe { source.offset(index * from_step).copy_to(target.offset(index * to_step), size) };
        }
    };
    let first = (source, target);
    let row = copy.shape[2] * size;
    let [from_ahead, to_ahead] =
        [copy.from, copy.to].map(|place| place.strides[usize::from(copy.shape[1] > 1)] * size as isize);
    let is_scattered = [copy.from, copy.to].iter().any(|place| place.span(copy.shape).len() * size > SCATTERED);
    match copy.shape[2] {
        length @ (1 | 2) if is_scattered => each_row(first, size, copy, |source, target| {
            prefetch(source.wrapping_offset(CELLS_AHEAD * from_ahead));
            prefetch(target.wrapping_offset(CELLS_AHEAD * to_ahead));
            elements(source, target, 1);
            if length == 2 {
                elements(source.wrapping_offset(from_step), target.wrapping_offset(to_step), 1);
            }
        }),
        // The halos of the last axis are many short rows, which a loop of their own keeps tight.
        1 => each_row(first, size, copy, |source, target| elements(source, target, 1)),
        2 => each_row(first, size, copy, |source, target| elements(source, target, 2)),
        length if copy.from.strides[2] == 1 && copy.to.strides[2] == 1 => {
            let fetched = if is_scattered && row <= PAGE { row as isize } else { 0 };
            each_row(first, size, copy, |source, target| {
                for byte in (0..fetched).step_by(ALIGNMENT) {
                    prefetch(source.wrapping_offset(ROWS_AHEAD * from_ahead + byte));
                    prefetch(target.wrapping_offset(ROWS_AHEAD * to_ahead + byte));
                }
                // SAFETY: the row is in both boxes.
                unsafe { source.copy_to(target, length * size) }
            });
        }
        length => each_row(first, size, copy, |source, target| elements(source, target, length)),
    }
}

/// # Safety
///
/// The contract of [`copy_elements`] applies.
#[inline(always)]
unsafe fn merge<T: Number>(operation: Binary, source: *const u8, target: *mut u8, copy: &BoxCopy) {
    each_row((source, target), size_of::<T>(), copy, |source, target| {
        for index in 0..copy.shape[2] as isize {
            // SAFETY: the element is in both boxes.
            unsafe {
                let term = source.cast::<T>().offset(index * copy.from.strides[2]).read_unaligned();
                let sum = target.cast::<T>().offset(index * copy.to.strides[2]);
                sum.write_unaligned(T::binary(operation, term, sum.read_unaligned()));
            }
        }
    });
}

#[inline(always)]
fn each_row(
    (source, target): (*const u8, *mut u8),
    size: usize,
    &BoxCopy { from, to, shape }: &BoxCopy,
    each: impl Fn(*const u8, *mut u8),
) {
    let first = (source.wrapping_add(from.first * size), target.wrapping_add(to.first * size));
    let [from, to] = [from.strides, to.strides].map(|strides| [strides[0] * size as isize, strides[1] * size as isize]);
    for plane in 0..shape[0] as isize {
        for row in 0..shape[1] as isize {
            each(
                first.0.wrapping_offset(plane * from[0] + row * from[1]),
                first.1.wrapping_offset(plane * to[0] + row * to[1]),
            );
        }
    }
}
