//! Addresses, and the ways to send to them.

mod addr;
mod outbox;
mod reply;

pub(crate) use addr::stopped;
pub use addr::{RemoteAddr, RemoteRecipient};
pub(crate) use outbox::{Origin, Target};
pub use reply::{Credit, Reply};
