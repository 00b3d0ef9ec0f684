//! Copying a field to another grid.

use std::array::from_fn;
use std::ops::Range;
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;

use itertools::izip;

use super::field::{Field, FieldState};
use super::pattern::{Member, Motion, Pattern};
use super::plan::Sublattice;
use super::transfer::Transfer;
use crate::actors::geometry::{three_axes, user_axes};
use crate::actors::kernel::Element;
use crate::base::{Result, Site, ensure};

impl<T: Element, const D: usize> Field<T, D> {
    /// Copies the cells of another field, whose grid may have a different decomposition. Every rank awaits the copy.
    ///
    /// The two grids must belong to one [`World`](crate::World). They must have the same size, unless only some cells
    /// are copied: a [box](FieldCopy::from_region), or [every few cells](FieldCopy::taking).
    ///
    /// ```
    /// use ranktor::prelude::*;
    ///
    /// ranktor::run(async |world| {
    ///     let fine = Grid::builder("fine", [9]).build(&world)?.field::<u32>("u").build()?;
    ///     let coarse = Grid::builder("coarse", [4]).build(&world)?.field::<u32>("u").build()?;
    ///     fine.fill(|[x]| x as u32).await?;
    ///     coarse.copy_from(&fine).taking([1], [2]).await?;
    ///     assert_eq!(coarse.sum().await?, 1 + 3 + 5 + 7);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    #[track_caller]
    pub fn copy_from(&self, source: &Self) -> FieldCopy<D> {
        let fields = [source.state.clone(), self.state.clone()];
        FieldCopy { fields, lattices: [Sublattice::WHOLE; 2], regions: [None, None], site: Location::caller() }
    }
}

/// A copy that has not started, from [`Field::copy_from`].
#[must_use = "a copy does nothing until it is awaited"]
pub struct FieldCopy<const D: usize> {
    /// The source and the target.
    fields: [Rc<FieldState>; 2],
    lattices: [Sublattice; 2],
    regions: [Option<[Range<usize>; D]>; 2],
    site: Site,
}

impl<const D: usize> FieldCopy<D> {
    /// Takes only the cells `first + n * every` of the source, as from a fine grid to a coarse one.
    pub fn taking(mut self, first: [usize; D], every: [usize; D]) -> Self {
        self.lattices[0] = Sublattice { first: three_axes(first, 0), every: three_axes(every, 1), ..Sublattice::WHOLE };
        self
    }

    /// Sets only the cells `first + n * every` of the target, as from a coarse grid to a fine one.
    pub fn placing(mut self, first: [usize; D], every: [usize; D]) -> Self {
        self.lattices[1] = Sublattice { first: three_axes(first, 0), every: three_axes(every, 1), ..Sublattice::WHOLE };
        self
    }

    /// Takes only this box of the source. [`Self::taking`] then counts from the start of the box.
    pub fn from_region(mut self, cells: [Range<usize>; D]) -> Self {
        self.regions[0] = Some(cells);
        self
    }

    /// Sets only this box of the target. [`Self::placing`] then counts from the start of the box.
    pub fn to_region(mut self, cells: [Range<usize>; D]) -> Self {
        self.regions[1] = Some(cells);
        self
    }

    /// Moves each sublattice into its region.
    fn apply_regions(&mut self) -> Result<()> {
        for (field, lattice, region) in izip!(&self.fields, &mut self.lattices, &self.regions) {
            let Some(region) = region else { continue };
            let size = user_axes::<_, D>(&field.description.decomposition.size());
            let is_inside = region.iter().zip(size).all(|(cells, size)| cells.start <= cells.end && cells.end <= size);
            ensure!(is_inside, Invalid, "the region {region:?} is not within the {size:?} cells of {}", field.label());
            for (axis, cells) in (3 - D..3).zip(region) {
                lattice.first[axis] = lattice.first[axis].saturating_add(cells.start);
                lattice.end[axis] = cells.end;
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let [from, to] = self.fields.each_ref().map(|field| &field.description);
        let cannot = format_args!("cannot copy {} to {}", from.store.label, to.store.label);
        ensure!(from.store.id != to.store.id, Invalid, "{cannot}: they are the same field");
        let share_world = from.membership.communicator == to.membership.communicator;
        ensure!(share_world, Invalid, "{cannot}: their grids are of different `World`s");
        let advances = self.lattices.iter().all(|lattice| !lattice.every.contains(&0));
        ensure!(advances, Invalid, "{cannot}: `every` must be 1 or more along each axis");
        let [taken, placed] = [(from, self.lattices[0]), (to, self.lattices[1])].map(|(field, lattice)| {
            user_axes::<_, D>(&from_fn(|axis| lattice.before(axis, field.decomposition.size()[axis])))
        });
        ensure!(
            taken == placed,
            Invalid,
            "{cannot}: the source gives {taken:?} cells, and the target takes {placed:?}"
        );
        Ok(())
    }
}

impl<const D: usize> IntoFuture for FieldCopy<D> {
    type Output = Result<()>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<()>>>>;

    fn into_future(mut self) -> Self::IntoFuture {
        let mistake = self.apply_regions().and_then(|()| self.check()).err();
        let [from, to] = self.fields.each_ref().map(|field| field.description.clone());
        let pattern = Pattern(vec![Member { from, to, motion: Motion::Redistribute(self.lattices) }]);
        let grid = self.fields[1].grid.clone();
        Transfer { grid, pattern, mistake, after: None, site: self.site }.whole()
    }
}
