//! Grids with half the cells of another.

use std::array::from_fn;
use std::rc::Rc;

use super::handle::{DerivedGrid, Grid};
use crate::actors::geometry::{three_axes, user_axes};
use crate::base::Result;

/// A smaller block takes less time to compute than to exchange its halo.
const FEWEST_CELLS: usize = 4096;

impl<const D: usize> Grid<D> {
    /// Builds a grid with half the cells along each axis, rounded up. Its cell `i` covers the cells `2 * i` and
    /// `2 * i + 1` of this grid.
    ///
    /// A kernel on either grid can read the other's fields, with [`get_fine`](crate::Cell::get_fine) and
    /// [`get_coarse`](crate::Cell::get_coarse). Each rank keeps its part of the domain, except that blocks of fewer
    /// than 4,096 cells are merged. So a small grid lies on few ranks.
    ///
    /// ```
    /// use ranktor::prelude::*;
    ///
    /// struct Restrict {
    ///     fine: Field<f64, 1>,
    ///     coarse: Field<f64, 1>,
    /// }
    ///
    /// impl Kernel<1> for Restrict {
    ///     #[inline(always)]
    ///     fn apply(&self, c: &mut impl Cell<1>) {
    ///         c.set(&self.coarse, 0.5 * (c.get_fine(&self.fine, [0]) + c.get_fine(&self.fine, [1])));
    ///     }
    /// }
    ///
    /// ranktor::run(async |world| {
    ///     let grid = Grid::builder("fine", [8]).build(&world)?;
    ///     let coarse = grid.coarsen("coarse")?;
    ///     let restrict = Restrict { fine: grid.field("u").build()?, coarse: coarse.field("u").build()? };
    ///     restrict.fine.fill(|[x]| x as f64).await?;
    ///     coarse.apply(&restrict).await?;
    ///     assert_eq!(restrict.coarse.max().await?, 6.5);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    pub fn coarsen(&self, name: &str) -> Result<Self> {
        self.coarsen_along(name, [true; D])
    }

    /// Like [`Self::coarsen`], but halves only these axes. Along the others, both grids have the same indices.
    pub fn coarsen_along(&self, name: &str, axes: [bool; D]) -> Result<Self> {
        self.coarsening(name, axes).build(&self.0.world)
    }

    pub(crate) fn coarsening(&self, name: &str, axes: [bool; D]) -> DerivedGrid<D> {
        let halved = three_axes(axes, false);
        let coarse = self.0.decomposition.halved(halved).merged(FEWEST_CELLS);
        let size = from_fn(|axis| coarse.size()[3 - D + axis]);
        let builder = Self::builder(name, size).periodic(self.periodic()).cuts(user_axes(&coarse.cuts()));
        DerivedGrid { builder, finer: Some((Rc::downgrade(&self.0), halved)) }
    }
}
