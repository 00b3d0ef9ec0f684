//! What the sender of a multicast hears back.

use std::pin::Pin;

use tokio::sync::oneshot;

use crate::base::Result;
use crate::bridge::{Address, Backpressure, Outgoing, Parcel};

/// What the members under some rank have answered: their combined replies, if any were asked for.
pub(crate) type MemberReplies = Pin<Box<dyn Future<Output = Result<Option<Parcel>>>>>;

/// What the sender of a multicast wants to hear back.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Acknowledgement {
    Nothing,
    /// That it is in every member's queue.
    Arrival,
    /// That the members have caught up with it.
    Progress,
    Replies,
}

pub(crate) type Awaited = oneshot::Receiver<Result<Parcel>>;

pub(crate) fn multicast_to(to: Address) -> Outgoing {
    Outgoing { to, type_name: "a multicast", backpressure: Backpressure::Unlimited }
}
