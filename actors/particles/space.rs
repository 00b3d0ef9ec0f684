//! The box, its boundaries, its domain decomposition into blocks or along a Hilbert curve, and the periodic images that
//! a rank needs. This file has no I/O.

use std::array::from_fn;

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
        let mut block = [0; 3];
        for axis in (0..D).filter(|&axis| self.0.parts(3 - D + axis) > 1) {
            let cell = ((position[axis] - bounds[axis][0]) * self.scale(bounds)[axis]) as usize;
            block[3 - D + axis] = self.0.owner(3 - D + axis, cell.min(self.cells()[axis] - 1));
        }
        self.0.rank(block).0
    }

    /// Returns the bounds of a rank's block, up to rounding, or `None` for a rank with no cells.
    pub fn region(&self, bounds: &Bounds<D>, rank: usize) -> Option<Bounds<D>> {
        self.0.coordinates(Rank(rank))?;
        let block: [_; D] = user_axes(&self.0.block(Rank(rank)));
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

    /// Appends the zones of the positions within `own` that have images within `cutoff` of `theirs`, the region of
    /// `rank`.
    pub fn zones(&self, own: &Bounds<D>, (rank, theirs): (usize, Bounds<D>), cutoff: f64, zones: &mut Vec<Zone<D>>) {
        // The margin ensures that rounding may add a ghost, but never loses one.
        let wanted: Bounds<D> = from_fn(|axis| {
            let [low, high] = theirs[axis];
            let size = [low, high].iter().chain(&self.bounds[axis]).fold(cutoff, |size, x| size.max(x.abs()));
            let reach = cutoff + 16.0 * f64::EPSILON * size;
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

    proptest! {
        #![proptest_config(crate::seeded(2000))]
        #[test]
        fn a_wrapped_position_is_inside_and_its_owner_s_block_has_it(
            low in -9.0..9.0_f64, length in 1e-3..20.0_f64, boxes in -5..6_i32, ulps in -3..4_i32,
            ranks in 1..30_usize, part in 0..30_usize,
        ) {
            let bounds = [[low, low + length]];
            let blocks = Blocks::even([length], ranks);
            let space = Space { bounds, ends: [AxisKind::Periodic], split: Split::Blocks(blocks.clone()) };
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
    }
}
