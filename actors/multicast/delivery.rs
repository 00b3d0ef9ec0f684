//! The last step of a multicast, which hands it to the members on one rank, and the responses that come back.

use std::panic::Location;
use std::pin::Pin;

use actix::Message;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::members::Indices;
use crate::base::Result;
use crate::bridge::{Address, Backpressure, Outgoing, Parcel, RequestId, WaitOutcome, Waiter};
use crate::rank::RankState;
use crate::remote::RemoteRecipient;

/// The future response of the members in one rank's subtree: their combined replies, if any were asked for.
pub(crate) type MemberReplies = Pin<Box<dyn Future<Output = Result<Option<Parcel>>>>>;

/// The response that the sender of a multicast asks for.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Acknowledgement {
    Nothing,
    /// A notice that the multicast is in every member's queue.
    Arrival,
    /// A notice that the members have caught up with the multicast.
    Progress,
    Replies,
}

pub(crate) type Awaited = oneshot::Receiver<Result<Parcel>>;

fn multicast_to(to: Address) -> Outgoing {
    Outgoing { to, type_name: "a multicast", backpressure: Backpressure::Unlimited }
}

/// Registers a request whose message the caller delivers itself.
pub(crate) fn expect_reply(rank_state: &RankState, from: Address) -> (RequestId, Awaited) {
    let (answer, reply) = oneshot::channel();
    (rank_state.bridge().outbound.expect_reply(multicast_to(from), answer, Location::caller()), reply)
}

/// Every multicast reaches a group's member through this function or [`ask_member`], from the member's own router or
/// directly from the source. The multicast travels as an ordinary message, so the flow's credit shows how far the
/// member has got. Returns false if the message waits for credit.
pub(crate) fn send_to_member(rank_state: &RankState, to: Address, parcel: &mut Parcel) -> bool {
    rank_state.bridge().outbound.send(multicast_to(to), parcel).expect("the member's rank exists")
}

pub(crate) fn ask_member(rank_state: &RankState, to: Address, parcel: &mut Parcel) -> Awaited {
    let (answer, reply) = oneshot::channel();
    rank_state.bridge().outbound.request(multicast_to(to), parcel, answer, Location::caller());
    reply
}

/// Completes when no message that was sent to the member so far still waits for credit.
pub(crate) fn after_backlog(rank_state: &RankState, to: Address) -> WaitOutcome {
    let (waiter, outcome) = Waiter::new(&rank_state.handle, Location::caller());
    rank_state.bridge().outbound.after_backlog(to, waiter).expect("the member's rank exists");
    outcome
}

/// A multicast from this rank's router to an array's local elements. With no parcel, it only asks for confirmation that
/// all earlier ones have arrived.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Result<Option<Parcel>>")]
pub(crate) struct ElementMulticast {
    pub indices: Indices,
    pub parcel: Option<Parcel>,
    pub acknowledgement: Acknowledgement,
}

impl ElementMulticast {
    /// This message's index in the `remote!` of `ArrayActor`, where an assertion checks it.
    pub const METHOD: u16 = 1;

    /// Returns the replies, unless no acknowledgement is wanted.
    pub fn send_to(self, array: Address) -> Option<MemberReplies> {
        let array = RemoteRecipient::new(array, Self::METHOD);
        if self.acknowledgement == Acknowledgement::Nothing {
            array.forward(self);
            return None;
        }
        let reply = array.forward_request(self);
        Some(Box::pin(async { reply.await? }))
    }
}
