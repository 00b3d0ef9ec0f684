//! Moves data between ranks. It uses the device.
//!
//! Halos, accumulation, copies between grids, payloads, mesh halos, ghosts and migration each make a [`CommPlan`], with
//! no I/O. The one exchange actor of each rank runs them all.

mod actor;
mod plan;
mod prepared;

pub(crate) use actor::{ExchangeHandle, PlanSource, RunPlan};
pub(crate) use plan::{CommPlan, PlanMemory, PlannedCopy, PlannedMessage, Planner};
pub(crate) use prepared::{Permission, StencilStep};
