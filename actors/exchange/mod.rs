//! Moves data between ranks, by running communication plans. This folder uses the device.
//!
//! Halos, accumulation, copies between grids, payloads, mesh halos, ghosts and migration each make a [`CommPlan`]
//! without any I/O. Each rank has one exchange actor, which runs all of its plans.

mod actor;
mod plan;
mod prepared;

pub(crate) use actor::{ExchangeHandle, PlanSource, RunPlan};
pub(crate) use plan::{CommPlan, PlanMemory, PlannedCopy, PlannedMessage, Planner};
pub(crate) use prepared::{Permission, StencilStep};
