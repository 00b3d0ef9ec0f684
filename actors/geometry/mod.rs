//! Boxes, the domain decomposition, field layouts, the Hilbert curve and temporal blocks. This folder does no I/O.

mod axes;
mod bounds;
mod boxes;
mod curve;
mod decomposition;
mod directions;
mod layout;
mod parts;
mod temporal_block;

pub(crate) use axes::{three_axes, user_axes};
pub(crate) use bounds::{Bounds, bounds_of, union_of};
pub(crate) use boxes::{BoxCopy, CellBox, Strided};
pub(crate) use curve::{Curve, CurveKey, CutSearch, END};
pub(crate) use decomposition::{Coordinates, Decomposition};
pub(crate) use directions::{Direction, Directions};
pub(crate) use layout::{FieldLayout, HALO, OWNED, Widths};
pub(crate) use parts::Parts;
pub(crate) use temporal_block::{BlockRequirements, TemporalBlock};
