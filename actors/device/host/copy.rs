//! Copies of strided boxes: packing, unpacking, wrapping, mirroring and filling.

use super::Memory;
use crate::actors::device::BoxCopy;

/// The two memories may be the same.
pub(crate) fn copy(from: &Memory, to: &Memory, element_size: usize, copy: &BoxCopy) {
    let source = from.checked(copy.from.span(copy.shape), element_size);
    let target = to.checked(copy.to.span(copy.shape), element_size);
    // SAFETY: both boxes were just checked. A size known to the compiler makes an element's copy one move.
    unsafe {
        match element_size {
            1 => copy_sized(source, target, 1, copy),
            2 => copy_sized(source, target, 2, copy),
            4 => copy_sized(source, target, 4, copy),
            8 => copy_sized(source, target, 8, copy),
            size => copy_sized(source, target, size, copy),
        }
    }
}

/// # Safety
///
/// Both boxes lie in their memory, and nothing else uses the target or writes the source.
#[inline(always)]
unsafe fn copy_sized(source: *const u8, target: *mut u8, size: usize, &BoxCopy { from, to, shape }: &BoxCopy) {
    let (from_step, to_step) = (from.strides[2] * size as isize, to.strides[2] * size as isize);
    let elements = |source: *const u8, target: *mut u8, count: usize| {
        for index in 0..count as isize {
            // SAFETY: the element is in both boxes.
            unsafe { source.offset(index * from_step).copy_to(target.offset(index * to_step), size) };
        }
    };
    let rows = (source.wrapping_add(from.first * size), target.wrapping_add(to.first * size));
    let strides = [from.strides, to.strides].map(|strides| [strides[0] * size as isize, strides[1] * size as isize]);
    match shape[2] {
        // The halos of the last axis are many short rows, which a loop of their own keeps tight.
        1 => each_row(rows, strides, shape, |source, target| elements(source, target, 1)),
        2 => each_row(rows, strides, shape, |source, target| elements(source, target, 2)),
        length if from.strides[2] == 1 && to.strides[2] == 1 => {
            // SAFETY: the row is in both boxes.
            each_row(rows, strides, shape, |source, target| unsafe { source.copy_to(target, length * size) });
        }
        length => each_row(rows, strides, shape, |source, target| elements(source, target, length)),
    }
}

#[inline(always)]
fn each_row(
    first: (*const u8, *mut u8),
    [from, to]: [[isize; 2]; 2],
    shape: [usize; 3],
    each: impl Fn(*const u8, *mut u8),
) {
    for plane in 0..shape[0] as isize {
        for row in 0..shape[1] as isize {
            each(
                first.0.wrapping_offset(plane * from[0] + row * from[1]),
                first.1.wrapping_offset(plane * to[0] + row * to[1]),
            );
        }
    }
}
