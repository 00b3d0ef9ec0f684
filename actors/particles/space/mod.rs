//! The box and its domain decomposition, into `blocks` or along a Hilbert curve. This module has no I/O.

mod blocks;
mod domain;

pub(crate) use blocks::Blocks;
pub(crate) use domain::{AxisKind, Space, Split, Zone};
