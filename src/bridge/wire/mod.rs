//! Frames and channels, directly above the transport.

mod channel;
mod frame;
mod links;
mod port;
mod recent;

pub(crate) use channel::{Channels, TransferLabel};
pub(crate) use frame::{Head, PieceKind, pieces};
pub(crate) use links::ReceivedFrame;
pub(crate) use port::{Callback, Port};
pub(crate) use recent::RecentMap;
