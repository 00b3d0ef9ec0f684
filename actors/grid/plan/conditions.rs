//! Plans the boundary conditions that compute the halo: Dirichlet, Neumann and extrapolation.
//!
//! An exchange first fills such a halo as if the edge were a mirror. These passes then correct it in place, one axis
//! after the other, each across the halos of the other axes. So a corner gets the same bits in any decomposition.

use std::array::from_fn;
use std::ops::Range;

use itertools::iproduct;

use super::halo::HaloGeometry;
use crate::actors::device::Cells;
use crate::actors::geometry::{BoxCopy, CellBox, FieldLayout, Strided};
use crate::actors::grid::edge::{Edge, Side};
use crate::actors::kernel::Type;
use crate::base::Rank;

/// The boundary conditions of a field of floats, with their values.
#[derive(Clone, Copy)]
pub(crate) struct Conditions {
    pub of: Type,
    /// The conditions of periodic axes are mirrors, which need no pass.
    pub edges: [[Edge<f64>; 2]; 3],
}

/// Copies that do not depend on each other.
pub(crate) struct ConditionPass {
    /// The bytes of the one number that the copies read. Without it they read the field.
    pub constant: Option<Vec<u8>>,
    pub cells: Cells,
    pub copies: Vec<BoxCopy>,
}

/// A rank's cells at one end of an axis.
struct Wall {
    layout: FieldLayout,
    axis: usize,
    /// The grid's last cell before the end, counted from the start of the block.
    last: isize,
    /// The direction in which the halo lies, -1 or 1.
    outward: isize,
    /// The boxes in which the passes may write.
    allowed: Vec<CellBox>,
}

impl Conditions {
    /// Returns the passes that follow an exchange, in order.
    pub fn passes(&self, geometry: &HaloGeometry, rank: Rank) -> Vec<ConditionPass> {
        let mut passes = Vec::new();
        for axis in 0..3 {
            let walls = [Side::Low, Side::High].map(|side| (side, Wall::new(geometry, rank, axis, side)));
            let walls = || walls.iter().filter_map(|(side, wall)| Some((*side, wall.as_ref()?)));
            passes.extend(walls().filter_map(|(side, wall)| self.wall_face(geometry, side, wall)));
            for (side, wall) in walls() {
                let width = geometry.halo[axis][side as usize] as isize;
                let is_on_faces = geometry.ends[axis].is_on_faces();
                // A halo as wide as the grid has an image of the face on the other wall.
                if let Edge::Dirichlet(value) = self.edges[axis][1 - side as usize]
                    && is_on_faces
                {
                    let cells = geometry.decomposition.size()[axis] as isize - 1;
                    passes.push(self.of_number(value, Cells::Copied(self.of.size), wall, cells..cells + 1));
                }
                match self.edges[axis][side as usize] {
                    Edge::Dirichlet(value) => {
                        passes.push(self.of_number(2.0 * value, Cells::SubtractedFrom(self.of), wall, 1..width + 1));
                    }
                    Edge::Neumann(step) => passes.extend((1..=width).map(|layer| {
                        let cells_to_image = 2 * layer - isize::from(!is_on_faces);
                        self.of_number(cells_to_image as f64 * step, Cells::Added(self.of), wall, layer..layer + 1)
                    })),
                    Edge::Extrapolate => passes.extend((1..=width).flat_map(|layer| {
                        let line = [(2, Cells::Copied(self.of.size)), (1, Cells::SubtractedFrom(self.of))];
                        let line = line.into_iter().chain([(1, Cells::Added(self.of))]);
                        line.map(move |(inward, cells)| wall.pass_from_inside(layer, inward, cells))
                    })),
                    _ => {}
                }
            }
        }
        passes.retain(|pass| !pass.copies.is_empty());
        passes
    }

    /// Returns the passes that set the faces which lie on walls with a Dirichlet condition.
    pub fn wall_faces(&self, geometry: &HaloGeometry, rank: Rank) -> Vec<ConditionPass> {
        let pass = |(axis, side)| self.wall_face(geometry, side, &Wall::new(geometry, rank, axis, side)?);
        iproduct!(0..3, [Side::Low, Side::High]).filter_map(pass).filter(|pass| !pass.copies.is_empty()).collect()
    }

    fn wall_face(&self, geometry: &HaloGeometry, side: Side, wall: &Wall) -> Option<ConditionPass> {
        let Edge::Dirichlet(value) = self.edges[wall.axis][side as usize] else { return None };
        geometry.ends[wall.axis].is_on_faces().then(|| self.of_number(value, Cells::Copied(self.of.size), wall, 0..1))
    }

    fn of_number(&self, number: f64, cells: Cells, wall: &Wall, layers: Range<isize>) -> ConditionPass {
        let bytes = if self.of.size == 4 { (number as f32).to_ne_bytes().into() } else { number.to_ne_bytes().into() };
        let from = Strided { first: 0, strides: [0; 3] };
        let copies =
            wall.boxes(layers).map(|cells| BoxCopy { from, to: wall.layout.place(&cells), shape: cells.shape() });
        ConditionPass { constant: Some(bytes), cells, copies: copies.collect() }
    }
}

impl Wall {
    /// Returns `None` for a rank with no cells.
    fn new(geometry: &HaloGeometry, rank: Rank, axis: usize, side: Side) -> Option<Self> {
        let own = geometry.decomposition.coordinates(rank)?;
        let start = geometry.decomposition.range(axis, own[axis]).start as isize;
        let (last, outward) = match side {
            Side::Low => (0, -1),
            Side::High => (geometry.decomposition.size()[axis] as isize - 1, 1),
        };
        let layout = FieldLayout::of_block(geometry.decomposition, own, geometry.halo);
        Some(Self { layout, axis, last: last - start, outward, allowed: geometry.computed_boxes(own, axis) })
    }

    /// Returns the allowed cells of these layers. Layer 0 is the grid's last, and layer 1 the first of the halo.
    fn boxes(&self, layers: Range<isize>) -> impl Iterator<Item = CellBox> {
        let Self { axis, last, outward, .. } = *self;
        let range = if outward > 0 {
            last + layers.start..last + layers.end
        } else {
            last + 1 - layers.end..last + 1 - layers.start
        };
        let slab = self.layout.with_halo().with(axis, range);
        self.allowed.iter().map(move |cells| cells.intersection(&slab)).filter(|cells| !cells.is_empty())
    }

    /// Returns the pass into one layer from the layer that is `inward` cells further in.
    fn pass_from_inside(&self, layer: isize, inward: isize, cells: Cells) -> ConditionPass {
        let distance = from_fn(|axis| if axis == self.axis { -self.outward * inward } else { 0 });
        let places = self.boxes(layer..layer + 1).map(|cells| (self.layout.place(&cells), cells.shape()));
        ConditionPass {
            constant: None,
            cells,
            copies: places.map(|(to, shape)| BoxCopy { from: to.at(distance), to, shape }).collect(),
        }
    }
}
