//! The receiving side: inboxes, the credit that goes back to senders, and the bound on unfinished handlers.

mod actor_types;
mod credits;
mod inbox;
mod receiver;
mod sharing;
mod unfinished;

pub(crate) use actor_types::{ActorType, ActorTypes, ReplyFold};
pub use actor_types::{Combiner, ListedMessage};
pub(crate) use credits::MIN_WINDOW;
pub(crate) use inbox::{Following, Inbox, PROBE, Popped, UNPUBLISH, WATCH};
pub(crate) use receiver::{Inbound, Receiver};
pub(crate) use sharing::{AnyThread, RankThreadOnly, Sharing};
pub(crate) use unfinished::Unfinished;
