//! Temporal blocking: the interior of a rank's block advances several time steps while it is in cache.
//!
//! A *temporal block* takes its steps together wherever they need no halo. Each step covers a box that is smaller than
//! the previous step's by the kernel's reach. The remaining boundary layers follow one step at a time, each after its
//! usual exchange. So no cell is computed twice, no halo has to be wider, and ranks need not agree on whether they use
//! temporal blocking.
//!
//! The tiles advance along the first axis, in strips of the second, and each step trails the previous one by the reach.
//! Two copies of a field are then enough: step n overwrites the results of step n - 2 just when step n - 1 has finished
//! reading them. Rows that are too long for the cache are cut into pieces, which trail in the same way. A whole row
//! that is not split among ranks has no boundary layer: its halo cells are filled as it is written. Nor has
//! a face of the block whose halo is constant.

use std::array::from_fn;
use std::cmp::Reverse;

use super::boxes::CellBox;

/// The most steps in a temporal block. More would save little memory traffic, and leave wider boundary layers.
const DEEPEST: usize = 12;
/// A strip with fewer rows spends its time on loading the rows beside it.
const FEWEST_ROWS: usize = 8;
/// A tile with fewer cells does not repay the set-up of its loop.
const FEWEST_CELLS: usize = 4096;
/// The lengths that rows may be cut to, each with the depth up to which cutting gains more than the short pieces cost.
const PIECES: [(usize, usize); 3] = [(4096, DEEPEST), (1024, DEEPEST), (256, 4)];
/// Shorter rows are never cut, because the boundary layers at their ends would cost more than temporal blocking gains.
const SHORTEST_CUT: usize = 2048;

/// What a rank's block and a kernel require of a temporal block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockRequirements {
    pub shape: [usize; 3],
    /// The distance that the first step keeps from the block's faces. Each later step keeps `reach` more. The margin is
    /// at least the reach.
    pub margin: [usize; 3],
    pub reach: [usize; 3],
    /// The bytes of one cell, summed over all copies of all fields.
    pub cell_bytes: usize,
    /// The last axis is not split among ranks.
    pub owns_rows: bool,
    /// The faces, below and above along each axis, whose halos hold the same constants in both copies. The steps keep
    /// no distance from those.
    pub constant_faces: [[bool; 2]; 3],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TemporalBlock {
    needs: BlockRequirements,
    /// The most steps that can be taken together.
    pub depth: usize,
    tile: [usize; 3],
}

impl TemporalBlock {
    /// Returns `None` if not even two steps fit in `cache` bytes, or if the boundary layers would be most of the block.
    pub fn new(needs: BlockRequirements, cache: usize) -> Option<Self> {
        let mut uncut = needs;
        let length = needs.shape[2];
        if needs.owns_rows {
            uncut.margin[2] = 0;
            uncut.reach[2] = 0;
        }
        let cut = |&(piece, worth): &(usize, usize)| {
            let block = Self::with_rows(BlockRequirements { owns_rows: false, ..needs }, piece, cache)?;
            Some((block, block.depth.min(worth)))
        };
        let whole = Self::with_rows(uncut, length, cache).map(|block| (block, block.depth));
        let pieces = PIECES.iter().filter(|(piece, _)| *piece < length && length >= SHORTEST_CUT);
        whole.into_iter().chain(pieces.filter_map(cut)).min_by_key(|&(_, depth)| Reverse(depth)).map(|(block, _)| block)
    }

    /// Returns the deepest temporal block whose tiles have rows of this length.
    fn with_rows(needs: BlockRequirements, length: usize, cache: usize) -> Option<Self> {
        let BlockRequirements { shape, margin, reach, cell_bytes, .. } = needs;
        let fitting = cache / ((length + DEEPEST * reach[2]).min(shape[2]) * cell_bytes).max(1);
        (2..=DEEPEST).rev().find_map(|depth| {
            let has_room = (0..3).all(|axis| 4 * (margin[axis] + (depth - 1) * reach[axis]) <= shape[axis]);
            // With a single plane all steps trail through the same rows.
            let planes = (depth + 1) * reach[0] + 1;
            let beside = reach[1] * if reach[0] == 0 { depth + 1 } else { 3 };
            let rows = (fitting / planes).checked_sub(beside).filter(|&rows| rows >= FEWEST_ROWS.min(shape[1]))?;
            let rows = shape[1].div_ceil(shape[1].div_ceil(rows.max(1)).max(1)).max(1);
            let spare = fitting / (rows + beside) - planes;
            let thickness = FEWEST_CELLS.div_ceil((rows * length).max(1)).min(spare + 1);
            has_room.then_some(Self { needs, depth, tile: [thickness, rows, length] })
        })
    }

    /// Whether the halo cells at the ends of a tile's rows must be filled as soon as the tile is written.
    pub fn fills_row_ends(&self) -> bool {
        self.needs.owns_rows
    }

    pub fn constant_faces(&self) -> [[bool; 2]; 3] {
        self.needs.constant_faces
    }

    /// Returns the interior that the tiles cover in this step, counted from 0.
    pub fn inside(&self, step: usize) -> CellBox {
        let BlockRequirements { shape, margin, reach, constant_faces, .. } = self.needs;
        CellBox(from_fn(|axis| {
            let kept = (margin[axis] + step * reach[axis]) as isize;
            let [below, above] = constant_faces[axis].map(|is_constant| if is_constant { 0 } else { kept });
            below..shape[axis] as isize - above
        }))
    }

    /// Returns the boundary layers, which the tiles leave out in this step.
    pub fn boundary(&self, step: usize) -> Vec<CellBox> {
        CellBox::of_shape(self.needs.shape).without(&self.inside(step))
    }

    /// Returns the tiles of this many steps in the order in which they must run, each with its step.
    pub fn tiles(&self, steps: usize) -> impl Iterator<Item = (usize, CellBox)> {
        let trailing = move |front: CellBox| {
            (0..steps).map(move |step| {
                let behind = self.needs.reach.map(|reach| (step * reach) as isize);
                (step, front.counted_from(behind).intersection(&self.inside(step)))
            })
        };
        // At a constant face the first step's tiles go on beyond the block, until the last step has reached the face.
        let BlockRequirements { reach, constant_faces, .. } = self.needs;
        let beyond = from_fn(|axis| [0, (steps - 1) * reach[axis] * usize::from(constant_faces[axis][1])]);
        self.inside(0).grown(beyond).tiles(self.tile).flat_map(trailing).filter(|(_, tile)| !tile.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array3, s};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn rows_are_cut_only_where_they_are_too_long_for_the_cache() {
        let chosen = |shape: [usize; 3]| {
            let reach = shape.map(|length| usize::from(length > 1));
            let constant_faces = [[false; 2]; 3];
            let needs =
                BlockRequirements { shape, margin: reach, reach, cell_bytes: 16, owns_rows: true, constant_faces };
            TemporalBlock::new(needs, 768 << 10).map(|block| (block.depth, block.tile[2], block.fills_row_ends()))
        };
        assert_eq!(chosen([1, 1, 1 << 30]), Some((12, 4096, false)));
        assert_eq!(chosen([1, 9000, 9000]), Some((12, 1024, false)));
        assert_eq!(chosen([1, 9000, 2000]), Some((12, 2000, true)));
        assert_eq!(chosen([192, 384, 384]), Some((9, 384, true)));
        assert_eq!(chosen([200, 1000, 1000]), Some((2, 1000, true)));
        assert_eq!(chosen([200, 200, 5000]), Some((12, 256, false)));
    }

    proptest! {
        #![proptest_config(crate::seeded(150))]
        #[test]
        fn each_step_finds_the_values_of_the_one_before_in_two_copies(
            shape in [1..30_usize, 1..40_usize, 1..18_usize], reach in [0..3_usize, 0..3_usize, 0..2_usize],
            more in 0..2_usize, rows in 8..400_usize,
            (piece, owns_rows) in (1..24_usize, any::<bool>()), constant_faces: [[bool; 2]; 3],
        ) {
            let margin = reach.map(|reach| reach * (1 + more));
            let needs = BlockRequirements { shape, margin, reach, cell_bytes: 1, owns_rows, constant_faces };
            let cache = rows * shape[2];
            let block = if piece < shape[2] {
                TemporalBlock::with_rows(needs, piece, cache)
            } else {
                TemporalBlock::new(needs, cache)
            };
            let Some(block) = block else { return Ok(()) };
            // How many steps each cell of each copy has had.
            let mut copies = [Array3::from_elem(shape, 0), Array3::from_elem(shape, usize::MAX)];
            let boundaries =
                (0..block.depth).flat_map(|step| block.boundary(step).into_iter().map(move |side| (step, side)));
            for (step, tile) in block.tiles(block.depth).chain(boundaries) {
                let CellBox([x, y, z]) = tile.grown(reach.map(|reach| [reach; 2])).intersection(&CellBox::of_shape(shape));
                prop_assert!(copies[step % 2].slice(s![x, y, z]).iter().all(|&had| had == step));
                let CellBox([x, y, z]) = tile;
                let mut written = copies[1 - step % 2].slice_mut(s![x, y, z]);
                prop_assert!(written.iter().all(|&had| had != step + 1));
                written.fill(step + 1);
            }
            prop_assert!(copies[block.depth % 2].iter().all(|&had| had == block.depth));
        }
    }
}
