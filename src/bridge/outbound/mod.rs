//! TODO

mod directory;
mod flow;
mod gate;
mod sender;

pub(crate) use directory::{Directory, ForElement};
pub(crate) use flow::{Backpressure, Flow, WaitOutcome, Waiter};
pub(crate) use gate::{Gate, Queue, Sender};
pub(crate) use sender::{Outgoing, Request};
