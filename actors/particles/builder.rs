//! The builder of a set of particles.

use std::array::from_fn;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use super::handle::{Domain, Particles};
use super::set::ParticleSet;
use super::shipping::RowExchange;
use super::space::{AxisKind, Blocks, Space, Split};
use crate::actors::grid::Grid;
use crate::base::{Result, ensure, error};
use crate::rank::World;

/// Describes [`Particles`]. Every rank must build them alike; if the ranks differ, the job fails and says how.
#[derive(Clone, Debug)]
#[must_use]
pub struct ParticlesBuilder<const D: usize> {
    name: String,
    bounds: [Range<f64>; D],
    periodic: Option<[bool; D]>,
    open: [bool; D],
    grid: Option<Grid<D>>,
}

impl<const D: usize> Particles<D> {
    /// Describes a set of particles in the box `bounds`, which excludes its upper faces. By default each axis has walls
    /// at both ends.
    pub fn builder(name: &str, bounds: [Range<f64>; D]) -> ParticlesBuilder<D> {
        const { assert!(1 <= D && D <= 3, "particles have 1 to 3 axes") };
        ParticlesBuilder { name: name.into(), bounds, periodic: None, open: [false; D], grid: None }
    }

    /// Creates an empty set that shares the box and the domain decomposition of another, now and after any
    /// [`balance`](Self::balance). Only such sets can be each other's [neighbours](Self::neighbours). The call does not
    /// wait for the other ranks.
    pub fn split_like(name: &str, other: &Self) -> Result<Self> {
        let traits = vec![format!("the decomposition of {}", other.label())];
        let row_exchange = RowExchange::new(other.world(), format!("particles {name:?}"), traits)?;
        Ok(Self::new(ParticleSet::new(name.into(), row_exchange, other.domain.space.clone()), other.domain.clone()))
    }
}

impl<const D: usize> ParticlesBuilder<D> {
    /// Sets which axes are periodic.
    pub fn periodic(self, periodic: [bool; D]) -> Self {
        Self { periodic: Some(periodic), ..self }
    }

    /// Sets which axes are open, that is, unbounded. Their bounds follow the particles at each
    /// [`migrate`](Particles::migrate).
    pub fn open(self, open: [bool; D]) -> Self {
        Self { open, ..self }
    }

    /// Uses the domain decomposition of a grid: its cells fill the box, and a particle belongs to the rank that owns
    /// its cell. The axes are periodic where the grid's are, unless [`Self::periodic`] says otherwise.
    pub fn grid(self, grid: &Grid<D>) -> Self {
        Self { grid: Some(grid.clone()), ..self }
    }

    /// Creates the set, which is empty at first. The call does not wait for the other ranks.
    pub fn build(self, world: &World) -> Result<Particles<D>> {
        let Self { name, bounds, periodic, open, grid } = self;
        let label = format!("particles {name:?}");
        let periodic = periodic.or(grid.as_ref().map(Grid::periodic)).unwrap_or([false; D]);
        let bounds = bounds.map(|range| [range.start, range.end]);
        for (axis, [low, high]) in bounds.into_iter().enumerate() {
            let subject = format_args!("{label}: axis {axis}");
            let has_length = low < high && (high - low).is_normal();
            ensure!(has_length, Invalid, "{subject} runs from {low:?} to {high:?}; give it a finite length");
            let is_possible = !open[axis] || (!periodic[axis] && grid.is_none());
            ensure!(is_possible, Invalid, "{subject} is open, so it can be neither periodic nor a grid's");
        }
        if let Some(grid) = grid.as_ref().filter(|grid| !grid.is_of(world)) {
            return Err(error!(Invalid, "{label}: {grid:?} is of another `World`"));
        }
        let ends = from_fn(|axis| match (periodic[axis], open[axis]) {
            (true, _) => AxisKind::Periodic,
            (_, true) => AxisKind::Open,
            _ => AxisKind::NonPeriodic,
        });
        let blocks = match &grid {
            Some(grid) => Blocks::of_cells(grid.size(), grid.cuts()),
            None => Blocks::even(bounds.map(|[low, high]| high - low), world.size()),
        };
        let split = grid.as_ref().map_or("no grid".into(), |grid| format!("{grid:?}"));
        let traits = vec![format!("the bounds {bounds:?}"), format!("the ends {ends:?}"), split];
        let row_exchange = RowExchange::new(world, label, traits)?;
        let space = Space { bounds, ends, split: Split::Blocks(blocks), is_on_grid: grid.is_some() };
        let space = Rc::new(RefCell::new(space));
        let set = ParticleSet::new(name, row_exchange, space.clone());
        let grid = RefCell::new(grid);
        let domain = Domain { space, grid, grids: 0.into(), sets: RefCell::default(), lists: RefCell::default() };
        Ok(Particles::new(set, Rc::new(domain)))
    }
}
