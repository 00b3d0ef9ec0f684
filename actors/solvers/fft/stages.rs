//! Plans the decompositions that a transform goes through. This file does no I/O.
//!
//! The axes are always transformed from the last to the first, so the bits do not depend on the decomposition. To make
//! an axis whole, its cuts move to another axis. A rank thus exchanges values only with those of one row of blocks.

use std::array::from_fn;
use std::ops::Range;

use itertools::iproduct;

use crate::actors::geometry::{CellBox, Decomposition};
use crate::base::Rank;

/// A stage sends its result in this many chunks, so that the messages of one travel while the next is computed.
const CHUNKS: usize = 4;
/// A block with fewer values is sent in one chunk.
const FEWEST_CHUNKED: usize = 1 << 16;

/// The values between two passes.
#[derive(Clone)]
pub(super) struct Distribution {
    pub decomposition: Decomposition,
    /// 1 for real values, and 2 for complex ones.
    pub components: usize,
}

impl Distribution {
    pub fn block(&self, rank: Rank) -> CellBox {
        CellBox(self.decomposition.block(rank).map(|range| range.start as isize..range.end as isize))
    }

    /// Returns the ranks whose blocks have some of these cells.
    pub fn holders(&self, cells: &CellBox) -> impl Iterator<Item = Rank> {
        let split = &self.decomposition;
        let [x, y, z] = from_fn(|axis| {
            let Range { start, end } = cells.0[axis];
            let parts = if cells.is_empty() {
                0..0
            } else {
                split.owner(axis, start as usize)..split.owner(axis, end as usize - 1) + 1
            };
            Vec::from_iter(parts.filter(|&part| !split.range(axis, part).is_empty()))
        });
        iproduct!(x, y, z).map(|(x, y, z)| split.rank([x, y, z]))
    }
}

#[derive(Clone)]
pub(super) struct Stage {
    /// The axes that the stage transforms, in order. There are two at most, and then they are the last two.
    pub axes: Vec<usize>,
    pub before: Distribution,
    pub after: Distribution,
}

impl Stage {
    pub fn inverted(&self) -> Self {
        Self { axes: self.axes.iter().rev().copied().collect(), before: self.after.clone(), after: self.before.clone() }
    }

    /// Divides a block of this stage into boxes of whole lines. Some may be empty.
    pub fn chunks(&self, block: &CellBox) -> Vec<CellBox> {
        let split = &self.after.decomposition;
        let largest: [usize; 3] = from_fn(|axis| split.size()[axis].div_ceil(split.parts(axis)));
        let axis = (0..3).find(|axis| !self.axes.contains(axis) && largest[*axis] >= CHUNKS);
        let Some(axis) = axis.filter(|_| largest.iter().product::<usize>() >= FEWEST_CHUNKED) else {
            return vec![block.clone()];
        };
        let bound = |chunk: usize| block.0[axis].start + (block.0[axis].len() * chunk / CHUNKS) as isize;
        (0..CHUNKS).map(|chunk| block.with(axis, bound(chunk)..bound(chunk + 1))).collect()
    }
}

/// Returns the stages of a forward transform over the last `axes` axes. The first has the grid's own decomposition.
pub(super) fn stages(grid: &Decomposition, axes: usize, is_real: bool) -> Vec<Stage> {
    let mut now = Distribution { decomposition: grid.clone(), components: if is_real { 1 } else { 2 } };
    let mut stages = vec![Stage { axes: Vec::new(), before: now.clone(), after: now.clone() }];
    for axis in (3 - axes..3).rev() {
        let is_split = now.decomposition.parts(axis) > 1;
        if is_split {
            now.decomposition = with_whole_axis(&now.decomposition, axis);
        }
        if is_split || axis == 0 {
            stages.push(Stage { axes: Vec::new(), before: now.clone(), after: now.clone() });
        }
        if now.components == 1 {
            let [x, y, z] = now.decomposition.size();
            now = Distribution {
                decomposition: Decomposition::new([x, y, z / 2 + 1], now.decomposition.cuts()),
                components: 2,
            };
        }
        let stage = stages.last_mut().expect("there is a first stage");
        stage.axes.push(axis);
        stage.after = now.clone();
    }
    stages
}

/// Moves the cuts of one axis to the others, so that as many ranks as possible have cells. If there is a choice, the
/// first pencils are as square as they can be, and later ones give the cuts to the axis that was transformed last.
fn with_whole_axis(old: &Decomposition, axis: usize) -> Decomposition {
    let size = old.size();
    let moved = old.parts(axis);
    let shares = (1..=moved).filter(|share| moved.is_multiple_of(*share)).map(|share| {
        let mut parts: [usize; 3] = from_fn(|other| old.parts(other));
        parts[axis] = 1;
        parts[(axis + 1) % 3] *= moved / share;
        parts[(axis + 2) % 3] *= share;
        from_fn::<usize, 3, _>(|other| parts[other].min(size[other]))
    });
    let used = |parts: &[usize; 3]| std::cmp::Reverse(parts.iter().product::<usize>());
    let parts = shares
        .min_by_key(|parts| (used(parts), if axis == 2 { parts[0].max(parts[1]) } else { 0 }))
        .expect("1 divides any number");
    let cuts = from_fn(|other| match parts[other] == old.parts(other) {
        true => old.cuts()[other].clone(),
        false => Decomposition::even_cuts(size[other], parts[other]),
    });
    Decomposition::new(size, cuts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(300))]
        #[test]
        fn each_axis_is_transformed_once_while_it_is_whole(size in [1..20_usize, 1..20_usize, 1..20_usize], ranks in 1..200_usize, is_real: bool) {
            let stages = stages(&Decomposition::balanced(size, ranks), 3, is_real);
            prop_assert_eq!(stages.iter().flat_map(|stage| stage.axes.clone()).collect::<Vec<_>>(), [2, 1, 0]);
            for Stage { axes, after: Distribution { decomposition, .. }, .. } in &stages {
                prop_assert!(axes.iter().all(|&axis| decomposition.parts(axis) == 1));
                prop_assert!((0..3).map(|axis| decomposition.parts(axis)).product::<usize>() <= ranks);
            }
        }
    }
}
