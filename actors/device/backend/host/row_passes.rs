//! Sorts and permutes rows on the host.

use std::mem::swap;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::neighbours::{Tree, build_tree};
use crate::actors::device::backend::interface::{RowPassKernel, Stream};
use crate::actors::device::backend::memory::Memory;
use crate::actors::device::backend::row_passes::RowPass;
use crate::actors::device::rows::sized;
use crate::base::Result;

/// A round of the radix sort takes at most this many bits, so that its counters stay in the first-level cache.
const DIGIT_BITS: u32 = 11;

pub(super) struct HostPass(pub RowPass, pub fearless_simd::Level);

impl RowPassKernel for HostPass {
    unsafe fn run(&self, _: &mut dyn Stream, operands: &[&Memory]) -> Result<()> {
        let sizes = self.0.operands();
        // SAFETY: the caller's promise. Each arm takes each operand once, and only those mutably that the pass writes.
        let read = |number: usize| unsafe { operands[number].slice(0..sizes[number].0) };
        // SAFETY: as above.
        let written = |number: usize| unsafe { operands[number].slice_mut(0..sizes[number].0) };
        match self.0 {
            RowPass::Sort { bits, .. } => {
                sort(cast_slice_mut(written(0)), cast_slice_mut(written(1)), written(2), bits)
            }
            RowPass::Permute { size, ref appended, .. } => {
                sized!(size, |size| permute(written(0), size, cast_slice(read(1)), appended.clone(), written(2)));
            }
            RowPass::BuildTree { .. } => build_tree(cast_slice(read(0)), cast_slice_mut(written(1))),
            RowPass::ListNeighbours(ref search) => {
                let tree = Tree::new(cast_slice(read(1)), cast_slice(read(2)), cast_slice(read(3)));
                let total = bytemuck::from_bytes_mut(written(6));
                tree.list(
                    self.1,
                    search,
                    cast_slice(read(0)),
                    cast_slice_mut(written(4)),
                    cast_slice_mut(written(5)),
                    total,
                );
            }
        }
        Ok(())
    }
}

/// Sorts by the least significant digit first.
fn sort(keys: &mut [u64], rows: &mut [u32], scratch: &mut [u8], bits: u32) {
    let (other_keys, rest) = scratch.split_at_mut(size_of_val(keys));
    let other_rows = cast_slice_mut(&mut rest[..size_of_val(rows)]);
    let rounds = bits.div_ceil(DIGIT_BITS);
    let mut from = (keys, rows);
    let mut to = (cast_slice_mut(other_keys), other_rows);
    if rounds % 2 == 1 {
        to.0.copy_from_slice(from.0);
        swap(&mut from, &mut to);
    }
    from.1.iter_mut().zip(0..).for_each(|(row, number)| *row = number);
    for round in 0..rounds {
        let [low, high] = [round, round + 1].map(|round| bits * round / rounds);
        let starts = &mut [0_u32; 1 << DIGIT_BITS][..1 << (high - low)];
        let last = starts.len() - 1;
        let digit = |key: u64| (key >> low) as usize & last;
        from.0.iter().for_each(|&key| starts[digit(key)] += 1);
        starts.iter_mut().fold(0, |before, start| before + std::mem::replace(start, before));
        for (&key, &row) in from.0.iter().zip(&*from.1) {
            let place = &mut starts[digit(key)];
            to.0[*place as usize] = key;
            to.1[*place as usize] = row;
            *place += 1;
        }
        swap(&mut from, &mut to);
    }
}

#[inline(always)]
fn permute(values: &mut [u8], size: usize, order: &[u32], appended: Range<usize>, scratch: &mut [u8]) {
    let listed = order.len() * size;
    for (to, &row) in scratch.chunks_exact_mut(size).zip(order) {
        to.copy_from_slice(&values[row as usize * size..][..size]);
    }
    values.copy_within(appended.start * size..appended.end * size, listed);
    values[..listed].copy_from_slice(&scratch[..listed]);
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]
        #[test]
        fn the_sort_is_stable_and_looks_only_at_its_bits(mut keys: Vec<u64>, bits in 1..=63_u32) {
            let expected = keys.iter().copied().zip(0..).sorted_by_key(|(key, _)| key << (64 - bits)).collect_vec();
            let mut rows = vec![0; keys.len()];
            let mut scratch = vec![0_u64; RowPass::sort_bytes(keys.len()) / 8];
            sort(&mut keys, &mut rows, cast_slice_mut(&mut scratch), bits);
            prop_assert_eq!(keys.into_iter().zip(rows).collect_vec(), expected);
        }
    }
}
