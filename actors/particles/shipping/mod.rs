//! Moves rows of arrays between ranks.
//!
//! A `plan` says which rows go where. A `courier` packs them into a cargo, and has the `actor` send its parts along
//! channels. `shipment` and `halo` are the public ways to make a plan.

mod actor;
mod courier;
mod halo;
mod plan;
mod shipment;
mod values;
mod vigil;

pub(super) use courier::{Courier, Landed, Trip};
pub use halo::Halo;
pub(super) use plan::{End, Leg};
pub use shipment::{Cargo, CargoSource, Shipment};
pub(crate) use values::{Place, PlaceMut};
pub use values::{RowData, RowDataMut};
use vigil::Vigil;
