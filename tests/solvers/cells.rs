//! Random grids, and the values of whole fields.

use std::array::from_fn;

use ranktor::ndarray::{Dim, Dimension};
use ranktor::prelude::*;
use ranktor::{Element, GridBuilder};

use crate::common::dice::Dice;

/// Cuts a grid at random, into blocks of which some may be thin or empty.
pub fn cut<const D: usize>(name: &str, size: [usize; D], world: &World, dice: &mut Dice) -> GridBuilder<D> {
    let mut cuts: [Vec<usize>; D] = from_fn(|_| Vec::new());
    for _ in 0..8 {
        let axis = dice.below(D);
        let blocks: usize = (0..D).map(|other| cuts[other].len() + 1 + usize::from(other == axis)).product();
        let place = dice.below(size[axis] + 1);
        cuts[axis].extend((blocks <= world.size()).then_some(place));
        cuts[axis].sort();
    }
    Grid::builder(name, size).cuts(cuts)
}

/// Returns the indices of a box in row-major order.
pub fn indices<const D: usize>(size: [usize; D]) -> impl Iterator<Item = [usize; D]> + Clone {
    (0..size.iter().product())
        .map(move |number: usize| from_fn(|axis| number / size[axis + 1..].iter().product::<usize>() % size[axis]))
}

/// A number between -1 and 1 that looks random.
pub fn noise<const D: usize>(cell: [usize; D], seed: usize) -> f64 {
    let mix =
        |key: u64, &index: &usize| (key ^ key >> 29).wrapping_add(index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    cell.iter().chain(&[seed, 0, 0]).fold(1, mix) as i64 as f64 / i64::MAX as f64
}

/// Returns all values of a field in row-major order, on every rank.
pub async fn whole<T: Element, const D: usize>(world: &World, field: &Field<T, D>) -> ranktor::Result<Vec<T>>
where
    Dim<[usize; D]>: Dimension,
{
    let copy =
        Grid::builder("whole", field.size()).cuts(from_fn(|_| Vec::new())).build(world)?.field("copy").build()?;
    copy.copy_from(field).await?;
    let own = Vec::from_iter(copy.owned().await?.iter().copied());
    let bytes = world.broadcast(0, Some(bytemuck::pod_collect_to_vec::<T, u8>(&own))).await?;
    Ok(bytemuck::pod_collect_to_vec(&bytes))
}

#[track_caller]
pub fn assert_near(got: &[f64], want: &[f64], tolerance: f64, case: impl std::fmt::Debug) {
    assert_eq!(got.len(), want.len(), "{case:?}");
    for (number, (got, want)) in got.iter().zip(want).enumerate() {
        assert!((got - want).abs() <= tolerance, "{got} is not {want} at {number}, for {case:?}");
    }
}
