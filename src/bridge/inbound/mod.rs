//! The receiving side: inboxes, and the credit that goes back to senders.

mod actor_types;
mod credits;
mod inbox;
mod receiver;

pub use actor_types::Combiner;
pub(crate) use actor_types::{ActorType, ActorTypes};
pub(crate) use credits::MIN_WINDOW;
pub(crate) use inbox::{Inbox, PROBE, UNPUBLISH, WATCH};
pub(crate) use receiver::{Inbound, Receiver};
