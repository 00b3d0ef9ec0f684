//! TODO

mod boxes;
mod curve;
mod decomposition;
mod directions;
mod layout;
mod temporal_block;

pub(crate) use boxes::{BoxCopy, CellBox, Cells, Strided};
pub(crate) use curve::{Curve, CurveKey, CutSearch, END};
pub(crate) use decomposition::{Coordinates, Decomposition};
pub(crate) use directions::{Direction, Directions};
pub(crate) use layout::{FieldLayout, HALO, OWNED, Widths};
pub(crate) use temporal_block::{BlockRequirements, TemporalBlock};
