//! The builder of a field.

use std::any::type_name;
use std::array::from_fn;
use std::rc::Rc;
use std::sync::Arc;

use super::edge::{AxisBoundary, BoundaryKind, Edge, Side};
use super::field::{Field, FieldState};
use super::field_info::FieldInfo;
use super::handle::{Grid, GridState};
use super::plan::HaloGeometry;
use crate::actors::device::FieldShape;
use crate::actors::exchange::ExchangeHandle;
use crate::actors::geometry::{Directions, FieldLayout, Widths, three_axes, user_axes};
use crate::actors::kernel::Element;
use crate::base::{ALIGNMENT, Rank, Result, ensure, error, fingerprint};

/// The widest halo allowed. Planning takes time for each cell of a halo's width.
const WIDEST: usize = 1 << 20;

/// Describes a [`Field`]. Every rank builds it alike; if they differ, the job fails and says how.
#[must_use]
pub struct FieldBuilder<T, const D: usize> {
    grid: Rc<GridState>,
    name: String,
    label: String,
    halo: usize,
    widths: Vec<(usize, Side, usize)>,
    everywhere: Edge<T>,
    single: Vec<(usize, Side, Edge<T>)>,
}

impl<T: Element, const D: usize> FieldBuilder<T, D> {
    /// Sets the halo's width in cells; 1 by default. The halo may be wider than a block.
    pub fn halo(self, width: usize) -> Self {
        Self { halo: width, ..self }
    }

    /// Sets the halo's width at one end of an axis, overriding [`Self::halo`].
    pub fn halo_at(mut self, axis: usize, side: Side, width: usize) -> Self {
        self.widths.push((axis, side, width));
        self
    }

    /// Sets the boundary condition at every end that is not periodic. The default is a fixed zero.
    pub fn edges(self, edge: Edge<T>) -> Self {
        Self { everywhere: edge, ..self }
    }

    /// Sets the boundary condition at one end of an axis, overriding [`Self::edges`].
    pub fn edge(mut self, axis: usize, side: Side, edge: Edge<T>) -> Self {
        self.single.push((axis, side, edge));
        self
    }

    /// Builds the field, without waiting for the other ranks. The first operation on the field allocates its memory,
    /// and fails if there is not enough.
    pub fn build(self) -> Result<Field<T, D>> {
        let edges = self.all_edges()?;
        let halo = self.all_widths()?;
        let Self { grid, name, label, .. } = self;
        let own = user_axes::<_, D>(&halo);
        let width = if own == [[own[0][0]; 2]; D] { own[0][0].to_string() } else { format!("{own:?}") };
        let size = grid.decomposition.size();
        // Checking the whole grid makes all ranks agree, and covers every block.
        let fits = FieldLayout::new(size, halo).and_then(|whole| whole.elements.checked_mul(2 * size_of::<T>()));
        let layout = fits.and_then(|_| FieldLayout::new(grid.block_shape(), halo)).ok_or_else(|| {
            error!(Memory, "{label}: {:?} cells with a halo of {width} fit in no memory", user_axes::<_, D>(&size))
        })?;

        let is_allowed = halo.as_flattened().iter().all(|&width| width <= WIDEST);
        ensure!(is_allowed, Limit, "{label}: a halo of {width} is wider than the {WIDEST} cells that one may have");

        let mut traits = vec![format!("cells of type `{}`", type_name::<T>()), format!("a halo of {width}")];
        for axis in (3 - D..3).filter(|&axis| !grid.periodic[axis]) {
            traits.extend([Side::Low, Side::High].map(|side| describe(edges[axis][side as usize], axis + D - 3, side)));
        }
        let claim = grid.world.claim(label.clone(), traits)?;

        let value = |edge: Edge<T>| if let Edge::Fixed(value) = edge { value } else { T::zeroed() };
        let wall = |edge: Edge<T>| match edge {
            Edge::Fixed(_) => BoundaryKind::Fixed(()),
            Edge::Mirror => BoundaryKind::Mirror,
            Edge::User => BoundaryKind::User,
        };
        let walls = |axis: usize| AxisBoundary::NonPeriodic(edges[axis].map(wall));
        let fingerprint = fingerprint((grid.claim.fingerprint, claim.fingerprint));
        let ends = from_fn(|axis| if grid.periodic[axis] { AxisBoundary::Periodic } else { walls(axis) });
        let geometry =
            HaloGeometry { decomposition: &grid.decomposition, halo, ends, directions: Directions::ALL, is_flat: true };
        let user_cells = geometry.own_user_cells(Rank(grid.world.rank()));
        let shape = FieldShape { layout, element_size: size_of::<T>(), user_cells };
        let description = Arc::new(FieldInfo {
            exchange: ExchangeHandle::of(grid.world.rank_state()),
            store: grid.local_device.store(label, layout.elements * size_of::<T>(), Some(shape)),
            fingerprint,
            membership: grid.world.communicator().membership.clone(),
            decomposition: grid.decomposition.clone(),
            element_size: size_of::<T>(),
            axes: D,
            halo,
            layout,
            ends,
            fixed: [bytemuck::bytes_of(&edges.map(|sides| sides.map(value))), bytemuck::bytes_of(&T::zeroed())]
                .concat(),
        });
        Ok(Field::new(FieldState { world: grid.world.own_scope(fingerprint), grid, name, description, _claim: claim }))
    }

    /// Converts the user's number of an axis to its number among the three internal axes.
    fn inner_axis(&self, axis: usize) -> Result<usize> {
        ensure!(axis < D, Invalid, "{}: there is no axis {axis}; the axes are 0 to {}", self.label, D - 1);
        Ok(3 - D + axis)
    }

    fn all_widths(&self) -> Result<Widths> {
        let mut widths = three_axes([[self.halo; 2]; D], [0; 2]);
        for &(axis, side, width) in &self.widths {
            widths[self.inner_axis(axis)?][side as usize] = width;
        }
        Ok(widths)
    }

    fn all_edges(&self) -> Result<[[Edge<T>; 2]; 3]> {
        let mut edges = [[self.everywhere; 2]; 3];
        for &(axis, side, edge) in &self.single {
            let inner = self.inner_axis(axis)?;
            ensure!(!self.grid.periodic[inner], Invalid, "{}: axis {axis} is periodic, so it has no edges", self.label);
            edges[inner][side as usize] = edge;
        }
        Ok(edges)
    }
}

fn describe<T: Element>(edge: Edge<T>, axis: usize, side: Side) -> String {
    match edge {
        Edge::Fixed(value) => {
            format!("the fixed bytes {:02x?} at the {side:?} end of axis {axis}", bytemuck::bytes_of(&value))
        }
        Edge::Mirror => format!("a mirror at the {side:?} end of axis {axis}"),
        Edge::User => format!("the user's cells at the {side:?} end of axis {axis}"),
    }
}

impl<const D: usize> Grid<D> {
    /// Returns a builder for a field with one `T` in every cell, all zero at first.
    pub fn field<T: Element>(&self, name: &str) -> FieldBuilder<T, D> {
        const {
            let fits = size_of::<T>() > 0 && align_of::<T>() <= ALIGNMENT;
            assert!(fits, "a cell takes 1 byte or more, aligned to 64 at most");
        };
        let grid = self.0.clone();
        let label = format!("field {name:?} of {}", grid.label);
        let everywhere = Edge::Fixed(T::zeroed());
        FieldBuilder { grid, name: name.into(), label, halo: 1, widths: Vec::new(), everywhere, single: Vec::new() }
    }
}
