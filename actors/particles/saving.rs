//! The access that checkpoints need to a set of particles.

use std::rc::Rc;

use super::columns::ErasedColumn;
use super::set::{FIRST_ASSIGNED_ID, Particles};
use super::space::AxisKind;
use crate::base::Result;
use crate::rank::World;

impl<const D: usize> Particles<D> {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn world(&self) -> &World {
        &self.row_exchange.world
    }

    /// Returns the columns, sorted by name. Fails if one is in use, or if a cancelled operation may have left particles
    /// on two ranks.
    pub(crate) fn columns(&self) -> Result<&[Rc<dyn ErasedColumn>]> {
        self.row_exchange.cancel_guard.check().and_then(|()| self.table.check_free()).map(|()| &self.table.columns[..])
    }

    /// Returns the bounds of each axis, or `None` for an open axis.
    pub(crate) fn fixed_bounds(&self) -> Vec<Option<[f64; 2]>> {
        self.space
            .bounds
            .into_iter()
            .zip(self.space.ends)
            .map(|(bounds, ends)| (ends != AxisKind::Open).then_some(bounds))
            .collect()
    }

    pub(crate) fn periodic_axes(&self) -> Vec<bool> {
        self.space.ends.map(|ends| ends == AxisKind::Periodic).into()
    }

    pub(crate) fn next_id(&self) -> u64 {
        self.next_id
    }

    /// Replaces the rows with `rows` blank ones. No rank assigns an id below `next_id` from now on.
    pub(crate) fn replace_rows(&mut self, rows: usize, next_id: u64) -> Result<()> {
        self.retain(|_| false)?;
        self.next_id = next_id.clamp(FIRST_ASSIGNED_ID, u64::MAX / 4 * 3) + self.row_exchange.world.rank() as u64;
        self.table.resize(rows, rows)
    }
}
