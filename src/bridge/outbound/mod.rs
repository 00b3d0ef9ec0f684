//! The sending side: flows and their credit, requests, and where elements live.

mod burst;
mod directory;
mod flow;
mod gate;
mod sender;

pub(crate) use burst::Burst;
pub(crate) use directory::ForElement;
pub(crate) use flow::{Backpressure, Outgoing, WaitOutcome, Waiter};
pub(crate) use gate::{Gate, OrderedQueue, Release, SenderKind};
pub(crate) use sender::Outbound;
