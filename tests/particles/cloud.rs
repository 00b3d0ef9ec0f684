//! Random particles with a column of every kind, whose values follow from their ids.

use std::array::from_fn;

use bytemuck::{Pod, Zeroable};
use ranktor::prelude::*;
use ranktor::{DeviceColumn, Element};

use crate::common::dice::Dice;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Odd(pub [u8; 3]);

pub fn odd(id: u64) -> Odd {
    Odd([id as u8, (id >> 8) as u8, 7])
}

pub fn words(id: u64) -> String {
    "ö".repeat(id as usize % 5) + &id.to_string()
}

pub struct Cloud<const D: usize> {
    pub set: Particles<D>,
    pub odd: Column<Odd>,
    pub words: Column<String>,
    pub small: DeviceColumn<Odd>,
    pub wide: DeviceColumn<[f64; 2]>,
    pub periodic: [bool; D],
    /// All positions, by id.
    pub all: Vec<[f64; D]>,
}

impl<const D: usize> Cloud<D> {
    /// Its particles start on any rank. An axis is periodic, open or walled.
    pub async fn random(world: &World, dice: &mut Dice, count: usize) -> Result<Self, BoxError> {
        let bounds: [_; D] = from_fn(|_| dice.between(-9.0, 9.0)).map(|low| low..low + dice.between(1.0, 4.0));
        let kinds: [_; D] = from_fn(|_| dice.below(4));
        let periodic = kinds.map(|kind| kind < 2);
        let open = kinds.map(|kind| kind == 2);
        let mut set = Particles::builder("cloud", bounds.clone()).periodic(periodic).open(open).build(world)?;
        let all = Vec::from_iter((0..count).map(|_| bounds.clone().map(|it| dice.between(it.start, it.end))));
        let crowded = dice.toss();
        // Half the ranks add their columns in another order.
        let early = (world.rank() % 2 == 1).then(|| set.serde_column("words")).transpose()?;
        let odd_ones = set.column("odd")?;
        let small = set.device_column("small")?;
        let wide = set.device_column("wide")?;
        let texts = early.map_or_else(|| set.serde_column("words"), Ok)?;
        for (id, &position) in
            (0..).zip(&all).filter(|_| if crowded { 0 } else { dice.below(world.size()) } == world.rank())
        {
            let row = set.push_with_id(id, position)?;
            odd_ones.write()?[row] = odd(id);
            texts.write()?[row] = words(id);
        }
        small.owned().write(0, &odd_ones.owned()?[..]);
        wide.owned().write(0, Vec::from_iter(set.ids().owned()?.iter().map(|&id| [id as f64, -0.5])));
        Ok(Self { set, odd: odd_ones, words: texts, small, wide, periodic, all })
    }

    pub fn lengths(&self) -> [f64; D] {
        self.set.bounds().map(|range| range.end - range.start)
    }

    /// Every row, ghosts included, has the values of its id.
    pub async fn assert_whole(&self) -> Result<(), BoxError> {
        let small = self.small.all().read(..).await?;
        let wide = self.wide.all().read(..).await?;
        let ids = self.set.ids().read()?;
        let odd_ones = self.odd.read()?;
        let texts = self.words.read()?;
        assert_eq!([small.len(), wide.len(), odd_ones.len(), texts.len()], [ids.len(); 4]);
        for (row, &id) in ids.iter().enumerate() {
            assert_eq!(
                (odd_ones[row], small[row], wide[row], &texts[row]),
                (odd(id), odd(id), [id as f64, -0.5], &words(id))
            );
        }
        Ok(())
    }

    /// All images of `other` that are closer than the cutoff to `position`, as offsets from them.
    pub fn images(&self, position: [f64; D], other: [f64; D], cutoff: f64) -> Vec<[f64; D]> {
        let mut found = vec![from_fn::<_, D, _>(|axis| position[axis] - other[axis])];
        for (axis, length) in self.lengths().into_iter().enumerate() {
            let most = if self.periodic[axis] { (cutoff / length) as i32 + 2 } else { 0 };
            let shifted = |offset: [f64; D]| {
                (-most..=most).map(move |image| {
                    from_fn(|at| offset[at] + if at == axis { f64::from(image) * length } else { 0.0 })
                })
            };
            found =
                found.into_iter().flat_map(shifted).filter(|offset: &[f64; D]| offset[axis].abs() < cutoff).collect();
        }
        found.retain(|offset| offset.iter().map(|x| x * x).sum::<f64>() < cutoff * cutoff);
        found
    }
}

/// The values of all ranks in a column, sorted by id.
pub async fn by_id<T: Element, const D: usize>(
    world: &World,
    set: &Particles<D>,
    column: &Column<T>,
) -> Result<Vec<T>, BoxError> {
    let own = (Bulk::from(&set.ids().owned()?[..]), Bulk::from(&column.owned()?[..]));
    let all = world.all_gather(own).await?;
    let mut rows = Vec::from_iter(all.iter().flat_map(|(ids, values)| ids.iter().copied().zip(values.iter().copied())));
    rows.sort_by_key(|&(id, _)| id);
    Ok(rows.into_iter().map(|(_, value)| value).collect())
}

/// Moves each particle by up to this much along each axis.
pub struct Jiggle(pub f64);

impl<const D: usize> ParticleKernel<D> for Jiggle {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<D>) {
        let mut position = p.position();
        for (axis, x) in position.iter_mut().enumerate() {
            *x += (2.0 * p.random(&RandomStream::new(axis as u64)) - 1.0) * self.0;
        }
        p.move_to(position);
    }
}

/// The ids of all ranks, in order. Each particle is on its owner, and in the box.
pub async fn settled_ids<const D: usize>(world: &World, set: &Particles<D>) -> Result<Vec<u64>, BoxError> {
    for position in set.positions().owned()?.iter() {
        let is_inside = set.bounds().iter().zip(position).all(|(range, x)| range.contains(x));
        assert!(is_inside && set.owner(*position) == Some(world.rank()), "{position:?} in {:?}", set.bounds());
    }
    let own = world.all_gather(Bulk::from(&set.ids().owned()?[..]));
    let mut ids = Vec::from_iter(own.await?.iter().flat_map(|ids| ids.iter().copied()));
    ids.sort_unstable();
    Ok(ids)
}
