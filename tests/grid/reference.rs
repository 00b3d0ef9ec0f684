//! Random grids, and the serial answers to compare with.

use std::array::from_fn;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use ranktor::ndarray::{ArrayD, Dim, Dimension, IxDyn};
use ranktor::prelude::*;
use ranktor::{BoxError, Element};

use crate::common::scaled;

/// The same numbers on every rank.
pub struct Dice(TestRng);

impl Dice {
    pub fn new(seed: usize) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &(seed as u64).to_le_bytes().repeat(4)))
    }

    /// Other numbers for every rank count, and for every seed of the simulator.
    pub fn of(world: &World) -> Self {
        Self::new(100 * world.seed() as usize + world.size())
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.next_u32() as usize % end
    }

    pub fn toss(&mut self) -> bool {
        self.below(2) == 1
    }
}

#[derive(Clone, Debug)]
pub struct Case<const D: usize> {
    pub size: [usize; D],
    cuts: Option<[Vec<usize>; D]>,
    pub halo: usize,
    /// `None` on a periodic axis. A fixed edge has a small number of its own.
    edges: [Option<[Edge<u8>; 2]>; D],
}

impl<const D: usize> Case<D> {
    pub fn random(dice: &mut Dice, world: &World, halos: std::ops::RangeInclusive<usize>) -> Self {
        let ranks = world.size();
        let longest = [5, scaled(world, [700, 60, 26], [300, 20, 9])[D - 1]][dice.below(2)];
        let size: [usize; D] = from_fn(|_| 1 + dice.below(longest));
        let mut cuts: [Vec<usize>; D] = from_fn(|_| Vec::new());
        for _ in 0..6 {
            let axis = dice.below(D);
            cuts[axis].push(dice.below(size[axis] + 1));
            if cuts.iter().map(|cuts| cuts.len() + 1).product::<usize>() > ranks {
                cuts[axis].pop();
            }
            cuts[axis].sort_unstable();
        }
        let edge = |dice: &mut Dice| if dice.toss() { Edge::Mirror } else { Edge::Fixed(dice.below(100) as u8) };
        let edges = from_fn(|_| (dice.below(3) > 0).then(|| [edge(dice), edge(dice)]));
        let halo = *halos.start() + dice.below(halos.count());
        Self { size, cuts: (dice.below(3) > 0).then_some(cuts), halo, edges }
    }

    pub fn grid(&self, world: &World) -> ranktor::Result<Grid<D>> {
        let builder = Grid::builder("random", self.size).periodic(self.edges.map(|edges| edges.is_none()));
        self.cuts.iter().fold(builder, |builder, cuts| builder.cuts(cuts.clone())).build(world)
    }

    /// `from` turns a fixed edge's number into a `T`.
    pub fn field<T: Element>(&self, grid: &Grid<D>, name: &str, from: fn(u8) -> T) -> ranktor::Result<Field<T, D>> {
        let mut builder = grid.field(name).halo(self.halo);
        for (axis, edges) in self.edges.iter().enumerate() {
            for (side, edge) in [Side::Low, Side::High].into_iter().zip(edges.iter().flatten()) {
                let edge = if let Edge::Fixed(number) = edge { Edge::Fixed(from(*number)) } else { Edge::Mirror };
                builder = builder.edge(axis, side, edge);
            }
        }
        builder.build()
    }

    /// The cell that a position stands for, or its fixed edge's number. It folds back one end at a time.
    pub fn resolve(&self, mut position: [isize; D]) -> Result<[usize; D], u8> {
        for axis in (0..D).rev() {
            let (at, length) = (&mut position[axis], self.size[axis] as isize);
            while !(0..length).contains(at) {
                let side = usize::from(*at >= length);
                *at = match self.edges[axis].map(|edges| edges[side]) {
                    None => *at + [length, -length][side],
                    Some(Edge::Fixed(number)) => return Err(number),
                    Some(_) => [-1, 2 * length - 1][side] - *at,
                };
            }
        }
        Ok(position.map(|at| at as usize))
    }
}

/// Differs from cell to cell, and from any fixed edge.
pub fn number<const D: usize>(cell: [usize; D]) -> u32 {
    cell.iter().fold(7, |number, &at| number * 701 + at as u32)
}

pub fn whole<T, const D: usize>(size: [usize; D], mut value: impl FnMut([usize; D]) -> T) -> ArrayD<T> {
    ArrayD::from_shape_fn(IxDyn(&size), |cell| value(from_fn(|axis| cell[axis])))
}

/// This rank's cells have exactly the bits of the whole array's.
pub async fn assert_holds<T: Element + std::fmt::Debug, const D: usize>(
    field: &Field<T, D>,
    whole: &ArrayD<T>,
    context: impl std::fmt::Debug,
) -> Result<(), BoxError>
where
    Dim<[usize; D]>: Dimension,
{
    let (block, cells) = (field.grid().block(), field.owned().await?);
    assert_eq!(cells.shape(), block.clone().map(|range| range.len()));
    for (index, cell) in cells.view().into_dyn().indexed_iter() {
        let global: [usize; D] = from_fn(|axis| block[axis].start + index[axis]);
        let due = &whole[&global[..]];
        assert!(bytemuck::bytes_of(cell) == bytemuck::bytes_of(due), "{cell:?} for {due:?} at {global:?}: {context:?}");
    }
    Ok(())
}
