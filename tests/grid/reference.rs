//! Random grids, and the serial answers to compare with.

use std::array::from_fn;
use std::ops::{Range, RangeInclusive};

use ranktor::Element;
use ranktor::ndarray::{ArrayD, Dim, Dimension, IxDyn};
use ranktor::prelude::*;

pub use crate::common::dice::Dice;
use crate::common::scaled;

#[derive(Clone, Debug)]
pub struct Case<const D: usize> {
    pub size: [usize; D],
    cuts: Option<[Vec<usize>; D]>,
    /// Below and above.
    pub halo: [[usize; 2]; D],
    /// `None` on a periodic axis. A fixed edge has a small number of its own.
    edges: [Option<[Edge<u8>; 2]>; D],
}

impl<const D: usize> Case<D> {
    pub fn random(dice: &mut Dice, world: &World, halos: RangeInclusive<usize>) -> Self {
        let longest = [5, scaled(world, [700, 60, 26], [300, 20, 9])[D - 1]][dice.below(2)];
        Self::of_size(from_fn(|_| 1 + dice.below(longest)), dice, world, halos)
    }

    pub fn of_size(size: [usize; D], dice: &mut Dice, world: &World, halos: RangeInclusive<usize>) -> Self {
        let mut cuts: [Vec<usize>; D] = from_fn(|_| Vec::new());
        for _ in 0..6 {
            let axis = dice.below(D);
            cuts[axis].push(dice.below(size[axis] + 1));
            if cuts.iter().map(|cuts| cuts.len() + 1).product::<usize>() > world.size() {
                cuts[axis].pop();
            }
            cuts[axis].sort_unstable();
        }
        let edge = |dice: &mut Dice| match dice.below(9) {
            0 => Edge::User,
            1..5 => Edge::Mirror,
            _ => Edge::Fixed(dice.below(100) as u8),
        };
        let edges = from_fn(|_| (dice.below(3) > 0).then(|| [edge(dice), edge(dice)]));
        let widths: [[usize; 2]; D] = from_fn(|_| from_fn(|_| *halos.start() + dice.below(halos.clone().count())));
        let halo = if dice.toss() { [[widths[0][0]; 2]; D] } else { widths };
        Self { size, cuts: (dice.below(3) > 0).then_some(cuts), halo, edges }
    }

    /// Gives most ends that are not periodic a fixed edge, and none a user edge.
    pub fn mostly_fixed(mut self, dice: &mut Dice) -> Self {
        for edge in self.edges.iter_mut().flatten().flatten() {
            *edge = if dice.below(4) == 0 { Edge::Mirror } else { Edge::Fixed(dice.below(100) as u8) };
        }
        self
    }

    pub fn grid(&self, world: &World) -> ranktor::Result<Grid<D>> {
        self.named_grid(world, "random")
    }

    pub fn named_grid(&self, world: &World, name: &str) -> ranktor::Result<Grid<D>> {
        let builder = Grid::builder(name, self.size).periodic(self.edges.map(|edges| edges.is_none()));
        self.cuts.iter().fold(builder, |builder, cuts| builder.cuts(cuts.clone())).build(world)
    }

    /// `from` turns an edge's number into a `T`.
    pub async fn field<T: Element>(
        &self,
        grid: &Grid<D>,
        name: &str,
        from: fn(u8) -> T,
    ) -> ranktor::Result<Field<T, D>> {
        let mut builder = grid.field(name);
        for (axis, side) in (0..D).flat_map(|axis| [(axis, Side::Low), (axis, Side::High)]) {
            builder = builder.halo_at(axis, side, self.halo[axis][side as usize]);
            builder = match self.edges[axis].map(|edges| edges[side as usize]) {
                None => builder,
                Some(Edge::Fixed(number)) => builder.edge(axis, side, Edge::Fixed(from(number))),
                Some(Edge::Mirror) => builder.edge(axis, side, Edge::Mirror),
                Some(_) => builder.edge(axis, side, Edge::User),
            };
        }
        let field = builder.build()?;
        field.fill_edges(|position| from(users_number(position))).await.map(|()| field)
    }

    /// The cell that a position stands for, or its edge's number. It folds back one end at a time.
    pub fn resolve(&self, position: [isize; D]) -> Result<[usize; D], u8> {
        let mut cell = position;
        let mut fixed = None;
        for (axis, at) in cell.iter_mut().enumerate() {
            let length = self.size[axis] as isize;
            while !(0..length).contains(at) {
                let side = usize::from(*at >= length);
                *at = match self.edges[axis].map(|edges| edges[side]) {
                    None => *at + [length, -length][side],
                    Some(Edge::Mirror) => [-1, 2 * length - 1][side] - *at,
                    Some(Edge::Fixed(number)) => {
                        fixed = Some(number);
                        break;
                    }
                    Some(_) => return Err(users_number(self.wrapped(position))),
                };
            }
        }
        fixed.map_or(Ok(cell.map(|at| at as usize)), Err)
    }

    fn wrapped(&self, position: [isize; D]) -> [isize; D] {
        from_fn(|axis| self.edges[axis].map_or(position[axis].rem_euclid(self.size[axis] as isize), |_| position[axis]))
    }

    /// The position and the direction of an index into the view of a block and its halo.
    pub fn locate(&self, block: &[Range<usize>; D], index: &IxDyn) -> ([isize; D], [isize; D]) {
        let position: [isize; D] =
            from_fn(|axis| (block[axis].start + index[axis]) as isize - self.halo[axis][0] as isize);
        let side = |at: isize, range: &Range<usize>| {
            isize::from(at >= range.end as isize) - isize::from(at < range.start as isize)
        };
        (position, from_fn(|axis| side(position[axis], &block[axis])))
    }
}

/// From 100 on, which no fixed edge has.
fn users_number<const D: usize>(position: [isize; D]) -> u8 {
    100 + position.iter().fold(0, |number, at| 5 * number + at).rem_euclid(150) as u8
}

/// Each is taken or not, as the dice fall.
pub fn some_directions<const D: usize>(dice: &mut Dice) -> Vec<[isize; D]> {
    let all = (0..3_isize.pow(D as u32)).map(|number| from_fn(|axis| number / 3_isize.pow(axis as u32) % 3 - 1));
    all.filter(|direction| *direction != [0; D] && dice.toss()).collect()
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
    let block = field.block();
    let cells = field.owned().await?;
    assert_eq!(cells.shape(), block.clone().map(|range| range.len()));
    for (index, cell) in cells.view().into_dyn().indexed_iter() {
        let global: [usize; D] = from_fn(|axis| block[axis].start + index[axis]);
        let due = &whole[&global[..]];
        assert!(bytemuck::bytes_of(cell) == bytemuck::bytes_of(due), "{cell:?} for {due:?} at {global:?}: {context:?}");
    }
    Ok(())
}
