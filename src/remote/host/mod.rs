//! Runs actors on their remote messages: one host for all whose context ranktor owns, and envelopes for the others.

mod actor_host;
mod delivery;
mod instance;
mod mailbox;
mod published;
mod state_access;
mod supervisor;
mod task;
mod unfinished;

pub(crate) use actor_host::ActorHost;
pub(crate) use delivery::Responder;
pub use delivery::{Delivery, Pausing};
pub(crate) use instance::{Encode, Instance, Intake, MessageSource, instance};
pub(crate) use mailbox::{Drained, Mailbox};
pub(crate) use published::Published;
pub use published::Wake;
pub(crate) use state_access::{Checkpointed, StateAccess};
pub(crate) use task::ActorTask;
pub(crate) use unfinished::Unfinished;
