//! The acknowledgements and replies that return to the sender of a multicast.

use std::pin::Pin;

use tokio::sync::oneshot;

use crate::base::Result;
use crate::bridge::{Address, Backpressure, Outgoing, Parcel};

/// The future response of the members in one rank's subtree: their combined replies, if any were asked for.
pub(crate) type MemberReplies = Pin<Box<dyn Future<Output = Result<Option<Parcel>>>>>;

/// The response that the sender of a multicast asks for.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Acknowledgement {
    Nothing,
    /// A notice that the multicast is in every member's queue.
    Arrival,
    /// A notice that the members have caught up with the multicast.
    Progress,
    Replies,
}

pub(crate) type Awaited = oneshot::Receiver<Result<Parcel>>;

pub(crate) fn multicast_to(to: Address) -> Outgoing {
    Outgoing { to, type_name: "a multicast", backpressure: Backpressure::Unlimited }
}
