//! Joins a rank's actors to its transport: frames, batching, credits, channels, quiescence and the progress loop.
//!
//! All of it runs on the rank's own thread and calls no code of the user's. `credits`, `flow`, `names` and
//! `quiescence` are state machines with no I/O; [`Bridge`] wires them to the `links`.

mod attachments;
mod backoff;
mod channel;
mod codec;
mod contention;
mod credits;
mod dead_letters;
mod directory;
mod drain;
mod flow;
mod frame;
mod gate;
mod links;
mod mail;
mod names;
mod progress;
mod quiescence;
mod receiving;
mod recent;
mod sending;
mod state;
mod waits;

pub(crate) use attachments::{Attachments, attach, attachment, detach};
pub(crate) use channel::{Inlet, Outlet, Purpose, transfer};
pub(crate) use codec::{Header, Parcel, decode, from_cbor, to_cbor};
pub(crate) use dead_letters::Stopped;
pub(crate) use directory::ForElement;
pub(crate) use drain::{Freezable, Gates};
pub(crate) use flow::{Patience, Told, Waiter};
pub(crate) use frame::{ActorId, Address, RequestId, TeamId};
pub(crate) use gate::{Queue, Sender};
pub(crate) use mail::{Caller, Leg, MailKey};
pub(crate) use names::{Claim, fingerprint};
pub(crate) use progress::{Progress, on_park};
pub(crate) use sending::Outgoing;
pub(crate) use state::Bridge;
