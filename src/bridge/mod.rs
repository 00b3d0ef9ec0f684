//! Joins a rank's actors to its transport: frames, batching, credits, channels, quiescence and the progress loop.
//!
//! The bridge runs on the rank's own thread and never calls the user's code while it is borrowed. Other threads reach
//! it through `commands` and `status`. It uses `transport`, `observe` and `base`.
//!
//! [`Bridge`] owns the sending side (`outbound`), the receiving side (`inbound`), and the protocols for collectives,
//! quiescence and the drain. All of these send through the [`Port`] in `wire`. `inbound::credits`, `outbound::flow` and
//! `waves` are state machines with no I/O. The top of `inbound/credits.rs` explains backpressure.

mod address;
mod codec;
mod collectives;
mod commands;
mod drain;
mod held_tasks;
mod inbound;
mod names;
mod outbound;
mod progress;
mod quiescence;
mod state;
mod status;
mod waves;
mod wire;

pub(crate) use address::{ActorId, Address, CommunicatorId, FlowId, RequestId};
pub(crate) use codec::{
    Assembly, AttachedBytes, Attachments, CHUNK, Chunk, Header, Parcel, bytes_of_vec, decode, from_cbor, is_part_of,
    to_cbor,
};
pub(crate) use collectives::{Caller, CollectiveKey, CollectiveMessages, Phase, Signature};
pub(crate) use commands::{Command, CommandQueue};
pub(crate) use drain::{Gates, Verdict};
pub(crate) use held_tasks::Clients;
pub(crate) use inbound::{
    ActorType, AnyThread, Following, Inbound, Inbox, PROBE, Popped, RankThreadOnly, Receiver, ReplyFold, Sharing,
    UNPUBLISH, Unfinished, WATCH,
};
pub use inbound::{Combiner, ListedMessage};
pub(crate) use names::Claim;
pub(crate) use outbound::{
    Backpressure, ForElement, OrderedQueue, Outbound, Outgoing, SenderKind, WaitOutcome, Waiter,
};
pub(crate) use progress::{Poller, Progress, ProgressState, ThreadBurst};
pub(crate) use state::Bridge;
pub(crate) use status::RankStatus;
pub(crate) use wire::{Callback, Port, TransferLabel};
