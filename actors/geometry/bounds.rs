//! Boxes in continuous space.

use std::array::from_fn;

/// The lowest and the highest value along each axis.
pub(crate) type Bounds<const D: usize> = [[f64; 2]; D];

/// Returns the bounding box. If there are no positions, each axis runs from infinity to minus infinity.
pub(crate) fn bounds_of<const D: usize>(positions: &[[f64; D]]) -> Bounds<D> {
    positions.iter().fold([[f64::INFINITY, f64::NEG_INFINITY]; D], |bounds, at| union_of(bounds, at.map(|x| [x, x])))
}

#[inline]
pub(crate) fn union_of<const D: usize>(one: Bounds<D>, other: Bounds<D>) -> Bounds<D> {
    from_fn(|axis| {
        let [low, high] = one[axis];
        let [lower, higher] = other[axis];
        [if lower < low { lower } else { low }, if higher > high { higher } else { high }]
    })
}
