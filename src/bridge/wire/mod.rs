//! TODO

mod channel;
mod frame;
mod links;
mod recent;

pub(crate) use channel::{Channels, Completion, Inlet, Outlet, TransferLabel, transfer};
pub(crate) use frame::{ActorId, Address, BATCH, CommunicatorId, Head, PieceKind, RequestId, pieces};
pub(crate) use links::{Links, ReceivedFrame};
pub(crate) use recent::RecentMap;
