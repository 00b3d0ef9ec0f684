//! Joins a rank's actors to its transport: frames, batching, credits, channels, quiescence and the progress loop.
//!
//! All of it runs on the rank's own thread and calls no code of the user's. `credits`, `flow`, `names` and
//! `quiescence` are state machines with no I/O; [`Bridge`] wires them to the `links`.

mod address;
mod codec;
mod collectives;
mod commands;
mod drain;
mod inbound;
mod names;
mod outbound;
mod progress;
mod quiescence;
mod state;
mod status;
mod stop;
mod waits;
mod waves;
mod wire;

pub(crate) use address::{ActorId, Address, CommunicatorId, FlowId, RequestId};
pub(crate) use codec::{AttachedBytes, Attachments, Header, Parcel, bytes_of_vec, decode, from_cbor, to_cbor};
pub(crate) use collectives::{Caller, CollectiveKey, CollectiveMessages, Phase};
pub(crate) use commands::{Command, CommandQueue};
pub(crate) use drain::{Freezable, Gates};
pub use inbound::Combiner;
pub(crate) use inbound::{ActorType, Inbox, PROBE, Receiver, UNPUBLISH, WATCH};
pub(crate) use names::Claim;
pub(crate) use outbound::{
    Backpressure, ForElement, OrderedQueue, Outbound, Outgoing, SenderKind, WaitOutcome, Waiter,
};
pub(crate) use progress::{Poller, Progress, ProgressState};
pub(crate) use state::Bridge;
pub(crate) use status::{BridgeSettings, RankStatus};
pub(crate) use wire::{Callback, Port, TransferLabel};
