//! Moves rows of arrays between ranks.
//!
//! A plan says which rows go where. A `row_exchange` turns it into a `CommPlan` over a staging buffer, which the
//! exchange actor runs. `shipment` and `halo` are the public ways to make a plan.

mod halo;
mod row_exchange;
mod shipment;
mod values;

pub use halo::Halo;
pub(crate) use row_exchange::{CancelGuard, RowExchange, RowTransfer, RowsByRank};
pub use shipment::{Cargo, CargoSource, Shipment};
pub(crate) use values::RowTarget;
pub use values::{RowData, RowDataMut};
