//! TODO

mod delivery;
mod inbox;
mod published;
mod state_access;
mod supervisor;
mod task;
mod unfinished;

pub use delivery::{Delivery, Pausing};
pub(crate) use delivery::{HandlerNames, current_handler, take_current_handler};
pub(crate) use inbox::{Inbox, PROBE, UNPUBLISH, WATCH};
pub use published::Wake;
pub(crate) use state_access::{Checkpointed, StateAccess};
pub(crate) use supervisor::Supervisor;
pub(crate) use task::ActorTask;
pub(crate) use unfinished::Unfinished;
