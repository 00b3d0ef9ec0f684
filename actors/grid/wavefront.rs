//! Several steps while their cells are in cache. It is geometry with no I/O.
//!
//! A *wave* takes the steps together wherever that needs no halo: each on a box that is the kernel's reach smaller than
//! that of the step before. The rims that it leaves follow step by step, each after its usual exchange. So no cell is
//! computed twice, no halo has to be deeper, and ranks need not agree on whether they make waves.
//!
//! The wave runs along the first axis, in strips of the second, and each step trails the one before by the reach. Two
//! copies of a field are then enough: a step overwrites the values of two steps before just when the one between is
//! done with them. The last axis is not cut. Unless it is split among ranks, each row gets its halo as it is written.

use std::array::from_fn;

use crate::actors::device::Cuboid;

/// More would spare little more traffic, and leave wider rims.
const DEEPEST: usize = 12;
/// A strip with fewer rows spends its time on those beside it.
const FEWEST_ROWS: usize = 8;
/// A smaller tile does not repay setting its loop up.
const FEWEST_CELLS: usize = 4096;

/// What a block and a kernel ask of a wave.
#[derive(Clone, Copy, Debug)]
pub(super) struct Needs {
    pub shape: [usize; 3],
    /// How far the first step keeps from the faces, and how much further each next one. The first is no less.
    pub margin: [usize; 3],
    pub reach: [usize; 3],
    /// Of all copies of all fields.
    pub cell_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Wavefront {
    needs: Needs,
    /// The most steps in one wave.
    pub depth: usize,
    /// The planes and the rows of a tile.
    tile: [usize; 2],
}

impl Wavefront {
    /// `None` if no two steps fit in so many bytes of cache, or the rims would be most of the block.
    pub fn new(needs: Needs, cache: usize) -> Option<Self> {
        let Needs { shape, margin, reach, cell_bytes } = needs;
        let fitting = cache / (shape[2] * cell_bytes).max(1);
        (2..=DEEPEST).rev().find_map(|depth| {
            let has_room = (0..3).all(|axis| 4 * (margin[axis] + (depth - 1) * reach[axis]) <= shape[axis]);
            // With a single plane all steps trail through the same rows.
            let (planes, beside) = ((depth + 1) * reach[0] + 1, reach[1] * if reach[0] == 0 { depth + 1 } else { 3 });
            let rows = (fitting / planes).checked_sub(beside).filter(|&rows| rows >= FEWEST_ROWS.min(shape[1]))?;
            let rows = shape[1].div_ceil(shape[1].div_ceil(rows.max(1)).max(1)).max(1);
            let spare = fitting / (rows + beside) - planes;
            let thickness = FEWEST_CELLS.div_ceil((rows * shape[2]).max(1)).min(spare + 1);
            has_room.then_some(Self { needs, depth, tile: [thickness, rows] })
        })
    }

    /// The cells that a wave computes in this step of it, counted from 0.
    pub fn inside(&self, step: usize) -> Cuboid {
        let Needs { shape, margin, reach, .. } = self.needs;
        Cuboid(from_fn(|axis| {
            let kept = (margin[axis] + step * reach[axis]) as isize;
            kept..shape[axis] as isize - kept
        }))
    }

    /// Those that it leaves.
    pub fn rim(&self, step: usize) -> Vec<Cuboid> {
        Cuboid::of_shape(self.needs.shape).without(&self.inside(step))
    }

    /// The tiles of a wave of so many steps in their order, each with its step.
    pub fn tiles(&self, steps: usize) -> impl Iterator<Item = (usize, Cuboid)> {
        let fronts = self.inside(0).tiles([self.tile[0], self.tile[1], self.needs.shape[2]]);
        let trailing = move |front: Cuboid| {
            (0..steps).map(move |step| {
                let behind = [0, 1].map(|axis| (step * self.needs.reach[axis]) as isize);
                let [planes, rows] =
                    [0, 1].map(|axis| front.0[axis].start - behind[axis]..front.0[axis].end - behind[axis]);
                (step, Cuboid([planes, rows, front.0[2].clone()]).within(&self.inside(step)))
            })
        };
        fronts.flat_map(trailing).filter(|(_, tile)| !tile.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array3, s};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(150))]
        #[test]
        fn each_step_finds_the_values_of_the_one_before_in_two_copies(
            shape in [1..30_usize, 1..40_usize, 1..18_usize], reach in [0..3_usize, 0..3_usize, 0..2_usize], more in 0..2_usize, rows in 8..400_usize,
        ) {
            let needs = Needs { shape, margin: reach.map(|reach| reach * (1 + more)), reach, cell_bytes: 1 };
            let Some(wave) = Wavefront::new(needs, rows * shape[2]) else { return Ok(()) };
            // How many steps each cell of each copy has had.
            let mut copies = [Array3::from_elem(shape, 0), Array3::from_elem(shape, usize::MAX)];
            let rims = (0..wave.depth).flat_map(|step| wave.rim(step).into_iter().map(move |side| (step, side)));
            for (step, tile) in wave.tiles(wave.depth).chain(rims) {
                let Cuboid([x, y, z]) = tile.grown(reach.map(|reach| [reach; 2])).within(&Cuboid::of_shape(shape));
                prop_assert!(copies[step % 2].slice(s![x, y, z]).iter().all(|&had| had == step));
                let Cuboid([x, y, z]) = tile;
                let mut written = copies[1 - step % 2].slice_mut(s![x, y, z]);
                prop_assert!(written.iter().all(|&had| had != step + 1));
                written.fill(step + 1);
            }
            prop_assert!(copies[wave.depth % 2].iter().all(|&had| had == wave.depth));
        }
    }
}
