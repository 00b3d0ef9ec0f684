//! Joins a rank's actors to its transport: frames, batching, credits, channels, quiescence and the progress loop.
//!
//! All of it runs on the rank's own thread and calls no code of the user's. `credits`, `flow`, `names` and
//! `quiescence` are state machines with no I/O; [`Bridge`] wires them to the `links`.

mod codec;
mod collectives;
mod dead_letters;
mod drain;
mod inbound;
mod names;
mod outbound;
mod progress;
mod quiescence;
mod state;
mod waits;
mod wire;

pub(crate) use codec::{Attachments, Header, Parcel, attach, attachment, decode, detach, from_cbor, to_cbor};
pub(crate) use collectives::{Caller, CollectiveKey, Phase};
pub(crate) use dead_letters::Stopped;
pub(crate) use drain::{Freezable, Gates};
pub(crate) use names::{Claim, fingerprint};
pub(crate) use outbound::{Backpressure, ForElement, Outgoing, Queue, Sender, WaitOutcome, Waiter};
pub(crate) use progress::{Progress, on_park};
pub(crate) use state::Bridge;
pub(crate) use wire::{ActorId, Address, CommunicatorId, Inlet, Outlet, RequestId, TransferLabel, transfer};
