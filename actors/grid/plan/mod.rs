//! What one rank does to move a field's cells: the copies that it makes itself, and the pieces that it sends and
//! receives. This folder does no I/O.
//!
//! `halo` plans an exchange, `resplit` a copy between two decompositions, and `window` what a kernel reads on another
//! grid. Each returns a `BoxPlan`, which `pieces` defines. `packing` turns the plans of several fields into messages,
//! and `conditions` plans the arithmetic of boundary conditions.

mod conditions;
mod halo;
mod packing;
mod pieces;
mod resplit;
#[cfg(test)]
mod tests;
mod window;

pub(crate) use conditions::{ConditionPass, Conditions};
pub(crate) use halo::HaloGeometry;
pub(crate) use packing::{LayeredCopy, Packing};
pub(crate) use pieces::{BoxPlan, product};
pub(crate) use resplit::{LatticeSide, Sublattice, resplit};
pub(crate) use window::{WindowGeometry, window_layout};
