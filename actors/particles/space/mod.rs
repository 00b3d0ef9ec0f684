//! The box, and which rank owns which part of it: in `blocks`, or along a `curve`. It has no I/O.

mod blocks;
mod domain;

pub(crate) use blocks::Blocks;
pub(crate) use domain::{AxisKind, Space, Split, Zone};
