//! Boxes, the domain decomposition, field layouts, the Hilbert curve and temporal blocks. This folder does no I/O.

mod boxes;
mod curve;
mod cuts;
mod decomposition;
mod index_map;
mod layout;
mod parts;
mod temporal_block;

pub(crate) use boxes::{Bounds, BoxCopy, CellBox, Strided, bounds_of, three_axes, union_of, user_axes};
pub(crate) use curve::{Curve, CurveKey, along_curve};
pub(crate) use cuts::{Histogram, Prefix};
pub(crate) use decomposition::{Coordinates, Decomposition};
pub(crate) use index_map::{AxisMap, IndexMap};
pub(crate) use layout::{FieldLayout, HALO, OWNED, Widths};
pub(crate) use parts::{Direction, Directions, Parts};
pub(crate) use temporal_block::{BlockRequirements, TemporalBlock};
