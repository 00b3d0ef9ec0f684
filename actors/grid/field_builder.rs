//! The builder of a field.

use std::any::{Any, type_name};
use std::array::from_fn;
use std::rc::Rc;
use std::sync::Arc;

use super::edge::{AxisBoundary, Edge, Side};
use super::field::{Field, FieldState};
use super::field_info::FieldInfo;
use super::handle::{Grid, GridState};
use super::plan::{Conditions, HaloGeometry};
use crate::actors::device::FieldShape;
use crate::actors::exchange::ExchangeHandle;
use crate::actors::geometry::{Directions, FieldLayout, Widths, three_axes, user_axes};
use crate::actors::kernel::{Element, Type};
use crate::base::{ALIGNMENT, Rank, Result, ensure, error, fingerprint};

/// The widest halo allowed. Planning takes time for each cell of a halo's width.
const WIDEST: usize = 1 << 20;

/// Describes a [`Field`]. Every rank builds it alike; if they differ, the job fails and says how.
#[derive(Clone)]
#[must_use]
pub struct FieldBuilder<T, const D: usize> {
    grid: Rc<GridState>,
    name: String,
    label: String,
    halo: usize,
    widths: Vec<(usize, Side, usize)>,
    everywhere: Edge<T>,
    single: Vec<(usize, Side, Edge<T>)>,
    staggered: [bool; D],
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

    /// Puts the values on the cells' low faces along these axes, instead of at their centres. Along an axis that is not
    /// periodic the field then also has the last cell's high face, so `n` cells have `n + 1` values.
    pub fn staggered(self, staggered: [bool; D]) -> Self {
        Self { staggered, ..self }
    }

    /// Builds `N` fields with the same options, whose names have the numbers from 0 on appended. A kernel can read and
    /// write the array as a whole.
    pub fn build_array<const N: usize>(self) -> Result<[Field<T, D>; N]> {
        let numbered = |number: usize| {
            let name = format!("{}{number}", self.name);
            Self { label: label_of(&name, &self.grid), name, ..self.clone() }.build()
        };
        let fields = (0..N).map(numbered).collect::<Result<Vec<_>>>()?;
        Ok(from_fn(|number| fields[number].clone()))
    }

    /// Builds the field, without waiting for the other ranks. The first operation on the field allocates its memory,
    /// and fails if there is not enough.
    pub fn build(self) -> Result<Field<T, D>> {
        let edges = self.all_edges()?;
        let halo = self.all_widths()?;
        let conditions = self.conditions(edges, halo)?;
        let staggered = three_axes(self.staggered, false);
        let Self { grid, name, label, .. } = self;
        let is_on_faces = from_fn(|axis| staggered[axis] && !grid.periodic[axis]);
        let decomposition = match is_on_faces {
            [false, false, false] => grid.decomposition.clone(),
            _ => Arc::new(grid.decomposition.lengthened(is_on_faces)),
        };
        let block = decomposition.block(Rank(grid.world.rank()));
        let own = user_axes::<_, D>(&halo);
        let width = if own == [[own[0][0]; 2]; D] { own[0][0].to_string() } else { format!("{own:?}") };
        let size = decomposition.size();
        // Checking the whole grid makes all ranks agree, and covers every block.
        let fits = FieldLayout::new(size, halo).and_then(|whole| whole.elements.checked_mul(2 * size_of::<T>()));
        let layout =
            fits.and_then(|_| FieldLayout::new(block.each_ref().map(|cells| cells.len()), halo)).ok_or_else(|| {
                error!(Memory, "{label}: {:?} cells with a halo of {width} fit in no memory", user_axes::<_, D>(&size))
            })?;

        let is_allowed = halo.as_flattened().iter().all(|&width| width <= WIDEST);
        ensure!(is_allowed, Limit, "{label}: a halo of {width} is wider than the {WIDEST} cells that one may have");

        let mut traits = vec![format!("cells of type `{}`", type_name::<T>()), format!("a halo of {width}")];
        traits.push(format!("the staggered axes {:?}", user_axes::<_, D>(&staggered)));
        for axis in (3 - D..3).filter(|&axis| !grid.periodic[axis]) {
            traits.extend([Side::Low, Side::High].map(|side| describe(edges[axis][side as usize], axis + D - 3, side)));
        }
        let claim = grid.world.claim(label.clone(), traits)?;

        let value = |edge: Edge<T>| if let Edge::Fixed(value) = edge { value } else { T::zeroed() };
        let walls = |axis: usize| match edges[axis].map(|edge| edge.map(drop)) {
            walls if is_on_faces[axis] => AxisBoundary::OnFaces(walls),
            walls => AxisBoundary::NonPeriodic(walls),
        };
        let fingerprint = fingerprint((grid.claim.fingerprint, claim.fingerprint));
        let ends = from_fn(|axis| if grid.periodic[axis] { AxisBoundary::Periodic } else { walls(axis) });
        let geometry =
            HaloGeometry { decomposition: &decomposition, halo, ends, directions: Directions::ALL, is_flat: true };
        let user_cells = geometry.own_user_cells(Rank(grid.world.rank()));
        let shape = FieldShape { layout, element_size: size_of::<T>(), user_cells };
        let description = Arc::new(FieldInfo {
            exchange: ExchangeHandle::of(grid.world.rank_state()),
            store: grid.local_device.store(label, layout.elements * size_of::<T>(), Some(shape)),
            fingerprint,
            membership: grid.world.communicator().membership.clone(),
            decomposition,
            block,
            staggered,
            conditions,
            element_size: size_of::<T>(),
            axes: D,
            halo,
            layout,
            ends,
            fixed: [bytemuck::bytes_of(&edges.map(|sides| sides.map(value))), bytemuck::bytes_of(&T::zeroed())]
                .concat(),
        });
        let world = grid.world.own_scope(fingerprint);
        Ok(Field::new(FieldState { world, grid, name, description, _claim: claim, readings: Default::default() }))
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

    /// Checks the boundary conditions that compute the halo. Returns `None` if there are none.
    fn conditions(&self, edges: [[Edge<T>; 2]; 3], halo: Widths) -> Result<Option<Conditions>> {
        let label = &self.label;
        let edges = from_fn(|axis| if self.grid.periodic[axis] { [Edge::Mirror; 2] } else { edges[axis] });
        if !edges.as_flattened().iter().any(Edge::is_computed) {
            return Ok(None);
        }
        let as_float =
            |value: &dyn Any| value.downcast_ref().copied().or(value.downcast_ref::<f32>().map(|&it| it.into()));
        let kinds = "Dirichlet, Neumann and extrapolating edges";
        ensure!(as_float(&T::zeroed()).is_some(), Invalid, "{label}: {kinds} are only for fields of `f32` or `f64`");
        for inner in (0..3).filter(|&axis| edges[axis].iter().any(Edge::is_computed)) {
            let axis = inner + D - 3;
            let cells = self.grid.decomposition.size()[inner];
            let fits = halo[inner].iter().all(|&width| width <= cells);
            ensure!(
                fits,
                Invalid,
                "{label}: with {kinds}, the halo cannot be wider than the {cells} cells of axis {axis}"
            );
            let has_line = (cells > 1 || self.staggered[axis]) && !halo[inner].contains(&0);
            let extrapolates = edges[inner].iter().any(|edge| matches!(edge, Edge::Extrapolate));
            let needs = "at least 2 cells, and a halo at both ends";
            ensure!(has_line || !extrapolates, Invalid, "{label}: to extrapolate, axis {axis} needs {needs}");
        }
        let edges = edges.map(|sides| sides.map(|edge| edge.map(|value| as_float(&value).unwrap_or_default())));
        Ok(Some(Conditions { of: Type { kind: 'f', size: size_of::<T>() }, edges }))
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

fn label_of(name: &str, grid: &GridState) -> String {
    format!("field {name:?} of {}", grid.label)
}

fn describe<T: Element>(edge: Edge<T>, axis: usize, side: Side) -> String {
    match edge {
        Edge::Fixed(value) => {
            format!("the fixed bytes {:02x?} at the {side:?} end of axis {axis}", bytemuck::bytes_of(&value))
        }
        Edge::Mirror => format!("a mirror at the {side:?} end of axis {axis}"),
        Edge::User => format!("the user's cells at the {side:?} end of axis {axis}"),
        _ => format!("{:02x?} at the {side:?} end of axis {axis}", edge.map(|it| bytemuck::bytes_of(&it).to_vec())),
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
        let label = label_of(name, &grid);
        let everywhere = Edge::Fixed(T::zeroed());
        FieldBuilder {
            grid,
            name: name.into(),
            label,
            halo: 1,
            widths: Vec::new(),
            everywhere,
            single: Vec::new(),
            staggered: [false; D],
        }
    }
}
