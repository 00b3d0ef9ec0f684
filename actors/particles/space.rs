//! The box, its boundaries, its domain decomposition into blocks or along a Hilbert curve, and the periodic images that
//! a rank needs. This file has no I/O.

use std::array::from_fn;
use std::ops::Range;

use itertools::{Itertools, iproduct};

use crate::actors::geometry::{Bounds, Curve, Decomposition, three_axes, user_axes};
use crate::base::Rank;

/// A [`Decomposition`] whose cells fill a box of space.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blocks<const D: usize>(Decomposition);

impl<const D: usize> Blocks<D> {
    pub fn of_cells(size: [usize; D], cuts: [Vec<usize>; D]) -> Self {
        Self(Decomposition::new(three_axes(size, 1), three_axes(cuts, Vec::new())))
    }

    /// Makes one equal block for each rank, with the least total surface.
    pub fn even(lengths: [f64; D], ranks: usize) -> Self {
        fn best(lengths: &[f64], ranks: usize) -> (f64, Vec<usize>) {
            let Some((last, others)) = lengths.split_last().filter(|(_, others)| !others.is_empty()) else {
                return (ranks as f64 / lengths[0], vec![ranks]);
            };
            let divisors = (1..=ranks.isqrt()).filter(|&parts| ranks.is_multiple_of(parts));
            let splits = divisors.flat_map(|parts| [parts, ranks / parts]).map(|parts| {
                let (surface, before) = best(others, ranks / parts);
                (surface + parts as f64 / last, [before, vec![parts]].concat())
            });
            splits.min_by(|one, other| one.0.total_cmp(&other.0)).expect("1 divides any number")
        }
        let (_, parts) = best(&lengths, ranks);
        Self::of_cells(from_fn(|axis| parts[axis]), from_fn(|axis| (1..parts[axis]).collect()))
    }

    pub fn is(&self, decomposition: &Decomposition) -> bool {
        self.0 == *decomposition
    }

    /// Returns the cells of a rank's block.
    pub fn block(&self, rank: usize) -> [Range<usize>; D] {
        user_axes(&self.0.block(Rank(rank)))
    }

    /// Appends the ranks whose blocks reach into a region. A region outside the box counts as lying on its faces.
    fn ranks_in(&self, bounds: &Bounds<D>, region: &Bounds<D>, ranks: &mut Vec<usize>) {
        let [first, last] = [0, 1].map(|end| self.coordinates(bounds, region.map(|ends| ends[end])));
        let blocks = iproduct!(first[0]..=last[0], first[1]..=last[1], first[2]..=last[2]);
        ranks.extend(blocks.map(|block| self.0.rank(block.into()).0));
    }

    #[inline]
    pub fn cells(&self) -> [usize; D] {
        user_axes(&self.0.size())
    }

    /// The number of cells per unit of length, along each axis.
    #[inline]
    pub fn scale(&self, bounds: &Bounds<D>) -> [f64; D] {
        from_fn(|axis| self.cells()[axis] as f64 / (bounds[axis][1] - bounds[axis][0]))
    }

    /// A position outside the box belongs to the nearest block that has cells.
    #[inline]
    pub fn owner(&self, bounds: &Bounds<D>, position: [f64; D]) -> usize {
        self.0.rank(self.coordinates(bounds, position)).0
    }

    #[inline]
    fn coordinates(&self, bounds: &Bounds<D>, position: [f64; D]) -> [usize; 3] {
        let mut block = [0; 3];
        for axis in (0..D).filter(|&axis| self.0.parts(3 - D + axis) > 1) {
            let cell = ((position[axis] - bounds[axis][0]) * self.scale(bounds)[axis]) as usize;
            block[3 - D + axis] = self.0.owner(3 - D + axis, cell.min(self.cells()[axis] - 1));
        }
        block
    }

    /// Returns the bounds of a rank's block, up to rounding, or `None` for a rank with no cells.
    pub fn region(&self, bounds: &Bounds<D>, rank: usize) -> Option<Bounds<D>> {
        self.0.coordinates(Rank(rank))?;
        let block = self.block(rank);
        Some(from_fn(|axis| {
            let [low, high] = bounds[axis];
            let at = |fraction: f64| low * (1.0 - fraction) + high * fraction;
            [block[axis].start, block[axis].end].map(|cell| at(cell as f64 / self.cells()[axis] as f64))
        }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AxisKind {
    NonPeriodic,
    Periodic,
    Open,
}

pub(crate) enum Split<const D: usize> {
    Blocks(Blocks<D>),
    Curve(Curve<D>),
}

pub(crate) struct Space<const D: usize> {
    /// The upper bounds are exclusive.
    pub bounds: Bounds<D>,
    pub ends: [AxisKind; D],
    pub split: Split<D>,
    /// Whether the blocks are those of a grid.
    pub is_on_grid: bool,
}

/// A region of this rank's positions whose periodic images `rank` needs as ghosts.
pub(crate) struct Zone<const D: usize> {
    pub rank: usize,
    /// The shift of the images, in lengths of the box.
    pub image: [i32; D],
    /// The region before the shift.
    pub bounds: Bounds<D>,
}

impl<const D: usize> Space<D> {
    fn length(&self, axis: usize) -> f64 {
        self.bounds[axis][1] - self.bounds[axis][0]
    }

    /// Sets the bounds of open axes from `all`, the bounding box of all positions.
    pub fn follow(&mut self, all: Bounds<D>) {
        for axis in (0..D).filter(|&axis| self.ends[axis] == AxisKind::Open && all[axis][0] <= all[axis][1]) {
            self.bounds[axis] = [all[axis][0], all[axis][1].next_up()];
        }
    }

    /// Wraps a finite position into the box. Returns false if it is beyond a wall.
    #[inline]
    pub fn wrap(&self, position: &mut [f64; D]) -> bool {
        let mut is_inside = true;
        for ((x, [low, high]), ends) in position.iter_mut().zip(self.bounds).zip(self.ends) {
            if !(low..high).contains(x) && ends != AxisKind::Open {
                is_inside &= ends == AxisKind::Periodic;
                *x = if ends == AxisKind::Periodic { wrapped(*x, low, high) } else { *x };
            }
        }
        is_inside
    }

    /// The position must have been wrapped by [`Self::wrap`].
    #[inline]
    pub fn owner(&self, position: [f64; D]) -> usize {
        match &self.split {
            Split::Blocks(blocks) => blocks.owner(&self.bounds, position),
            Split::Curve(curve) => curve.owner(position),
        }
    }

    /// Estimates how many images of a position can be within `cutoff` of the box.
    pub fn images(&self, cutoff: f64) -> f64 {
        let periodic = (0..D).filter(|&axis| self.ends[axis] == AxisKind::Periodic);
        periodic.map(|axis| 1.0 + 2.0 * cutoff / self.length(axis)).product()
    }

    /// Returns `cutoff`, and a margin for the rounding of coordinates near these ends of an axis. With that margin,
    /// rounding may add a ghost, but never loses one.
    fn reach(&self, axis: usize, ends: [f64; 2], cutoff: f64) -> f64 {
        let finite = ends.iter().chain(&self.bounds[axis]).filter(|x| x.is_finite());
        cutoff + 16.0 * f64::EPSILON * finite.fold(cutoff, |size, x| size.max(x.abs()))
    }

    /// Returns in rising order the ranks that may own a position with an image within `cutoff` of a region. The cost
    /// grows with their number, and not with that of all ranks.
    pub fn ranks_near(&self, region: &Bounds<D>, cutoff: f64) -> Vec<usize> {
        let pieces = |axis: usize| {
            let reach = self.reach(axis, region[axis], self.reach(axis, region[axis], cutoff));
            let ends = [region[axis][0] - reach, region[axis][1] + reach];
            let length = self.length(axis);
            let [low, high] = self.bounds[axis];
            match self.ends[axis] {
                AxisKind::Periodic if ends[1] - ends[0] >= length => vec![[low, high]],
                AxisKind::Periodic => {
                    let images = [-length, 0.0, length].map(|shift| ends.map(|x| x + shift));
                    images.into_iter().filter(|&[start, end]| start <= high && low <= end).collect()
                }
                _ => vec![ends],
            }
        };
        let mut ranks = Vec::new();
        for piece in (0..D).map(pieces).multi_cartesian_product().filter(|_| region[0][0] <= region[0][1]) {
            let piece = from_fn(|axis| piece[axis]);
            match &self.split {
                Split::Blocks(blocks) => blocks.ranks_in(&self.bounds, &piece, &mut ranks),
                Split::Curve(curve) => curve.ranks_in(&piece, &mut ranks),
            }
        }
        ranks.into_iter().sorted_unstable().dedup().collect()
    }

    /// Extends a rank's block to infinity at each wall, since it also owns the particles that stay beyond that.
    pub fn with_outside(&self, blocks: &Blocks<D>, rank: usize) -> Option<Bounds<D>> {
        let mut region = blocks.region(&self.bounds, rank)?;
        for (axis, cells) in blocks.block(rank).into_iter().enumerate().filter(|&(axis, _)| !self.is_periodic(axis)) {
            region[axis][0] = if cells.start == 0 { f64::NEG_INFINITY } else { region[axis][0] };
            region[axis][1] = if cells.end == blocks.cells()[axis] { f64::INFINITY } else { region[axis][1] };
        }
        Some(region)
    }

    pub fn is_periodic(&self, axis: usize) -> bool {
        self.ends[axis] == AxisKind::Periodic
    }

    /// Appends the zones of the positions within `own` that have images within `cutoff` of `theirs`, the region of
    /// `rank`.
    pub fn zones(&self, own: &Bounds<D>, (rank, theirs): (usize, Bounds<D>), cutoff: f64, zones: &mut Vec<Zone<D>>) {
        let wanted: Bounds<D> = from_fn(|axis| {
            let [low, high] = theirs[axis];
            let reach = self.reach(axis, theirs[axis], cutoff);
            [low - reach, high + reach]
        });
        let images: [_; D] = from_fn(|axis| {
            let least = wanted[axis][0] - own[axis][1];
            let most = wanted[axis][1] - own[axis][0];
            let length = self.length(axis);
            match self.ends[axis] {
                AxisKind::Periodic => (least / length).ceil() as i32..((most / length).floor() + 1.0) as i32,
                _ => 0..i32::from(least <= 0.0 && 0.0 <= most),
            }
        });
        for mut number in 0..images.iter().map(ExactSizeIterator::len).product() {
            let image: [i32; D] = from_fn(|axis| {
                let step = number % images[axis].len();
                number /= images[axis].len();
                images[axis].start + step as i32
            });
            let shift = self.shift(image);
            zones.push(Zone { rank, image, bounds: from_fn(|axis| wanted[axis].map(|x| x - shift[axis])) });
        }
    }

    /// Returns a rank's region, extended to infinity at each end where no particle lies beyond the ghosts. All
    /// particles lie within `everything`.
    pub fn covered(&self, region: &Bounds<D>, everything: &Bounds<D>, cutoff: f64) -> Bounds<D> {
        from_fn(|axis| {
            let [low, high] = region[axis];
            let [least, most] = everything[axis];
            let size = [low, high].iter().chain(&self.bounds[axis]).fold(cutoff, |size, x| size.max(x.abs()));
            let rounding = 8.0 * f64::EPSILON * size;
            let has_ends = self.ends[axis] != AxisKind::Periodic;
            [
                if has_ends && low - cutoff <= least { f64::NEG_INFINITY } else { low - rounding },
                if has_ends && high + cutoff >= most { f64::INFINITY } else { high + rounding },
            ]
        })
    }

    pub fn shift(&self, image: [i32; D]) -> [f64; D] {
        from_fn(|axis| if image[axis] == 0 { 0.0 } else { f64::from(image[axis]) * self.length(axis) })
    }
}

fn wrapped(x: f64, low: f64, high: f64) -> f64 {
    let length = high - low;
    let near = if x < low { x + length } else { x - length };
    let inside = if (low..=high).contains(&near) { near } else { low + (x - low).rem_euclid(length) };
    // A position that rounds to the upper face belongs on the lower one.
    if inside < high { inside } else { low }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::actors::geometry::bounds_of;

    #[test]
    fn blocks_are_as_near_to_cubes_as_the_ranks_allow() {
        assert_eq!(Blocks::even([1.0; 3], 4096).cells(), [16; 3]);
        assert_eq!(Blocks::even([1.0, 8.0, 1.0], 4).cells(), [1, 4, 1]);
        assert_eq!(Blocks::even([1.0; 3], 2).cells(), [2, 1, 1]);
    }

    #[test]
    fn only_the_ranks_around_a_region_are_near_it() {
        let bounds = [[0.0, 1.0]; 3];
        let blocks = Split::Blocks(Blocks::even([1.0; 3], 4096));
        let starts = (1..4096_u64).map(|rank| [rank << 51, 0, 0, 0, 0]).collect();
        for split in [blocks, Split::Curve(Curve { frame: bounds, starts })] {
            let space = Space { bounds, ends: [AxisKind::Periodic; 3], split, is_on_grid: false };
            assert_eq!(space.ranks_near(&[[0.0, 0.06]; 3], 0.01).len(), 27);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]
        #[test]
        fn a_wrapped_position_is_inside_and_its_owner_s_block_has_it(
            low in -9.0..9.0_f64, length in 1e-3..20.0_f64, boxes in -5..6_i32, ulps in -3..4_i32,
            ranks in 1..30_usize, part in 0..30_usize,
        ) {
            let bounds = [[low, low + length]];
            let blocks = Blocks::even([length], ranks);
            let split = Split::Blocks(blocks.clone());
            let space = Space { bounds, ends: [AxisKind::Periodic], split, is_on_grid: false };
            let face = low + length * (f64::from(boxes) + (part % ranks) as f64 / ranks as f64);
            let start = (0..ulps.abs()).fold(face, |x, _| if ulps < 0 { x.next_down() } else { x.next_up() });
            let mut position = [start];
            prop_assert!(space.wrap(&mut position) && (low..low + length).contains(&position[0]));
            let periods = (position[0] - start) / length;
            prop_assert!((periods - periods.round()).abs() < 1e-9);
            let owner = space.owner(position);
            let mut zones = Vec::new();
            space.zones(&bounds_of(&[position]), (owner, blocks.region(&bounds, owner).unwrap()), 0.0, &mut zones);
            prop_assert!(zones.iter().any(|zone| zone.image == [0]));
        }

        #[test]
        fn the_owner_of_every_near_position_is_among_the_ranks_near(
            centre in [0.0..1.0, 0.0..1.0], offset in [-1.0..1.0, -1.0..1.0], cutoff in 0.0..0.7, ranks in 1..200_usize,
            mut starts in prop::option::of(prop::collection::vec(0..1_u64 << 62, 0..60)), is_periodic: bool,
        ) {
            let bounds = [[0.0, 1.0]; 2];
            let curve = |starts: &mut Vec<u64>| {
                let starts = starts.iter().sorted().map(|&cell| [cell >> (cell % 60) << (cell % 60), 0, 0, 0, 0]);
                Split::Curve(Curve { frame: bounds, starts: starts.sorted().collect() })
            };
            let split = starts.as_mut().map_or(Split::Blocks(Blocks::even([1.0; 2], ranks)), curve);
            let ends = [if is_periodic { AxisKind::Periodic } else { AxisKind::NonPeriodic }; 2];
            let space = Space { bounds, ends, split, is_on_grid: false };
            let mut near: [f64; 2] = from_fn(|axis| centre[axis] + cutoff * offset[axis]);
            space.wrap(&mut near);
            prop_assert!(space.ranks_near(&bounds_of(&[centre]), cutoff).contains(&space.owner(near)));
        }
    }
}
