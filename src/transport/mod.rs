//! Moves bytes between ranks. It knows nothing of actors, and uses only `error` and `rank`.
//!
//! But for the last two, no method of [`Transport`] blocks or reads a clock, so one thread can drive many of them,
//! as the simulator does.

#![allow(unsafe_code)]

mod host;
mod local;
#[cfg(feature = "mpi")]
mod mpi;
mod position;
mod region;
mod sim;
mod threads;

use std::task::Waker;

use bytes::Bytes;

use crate::base::Rank;
pub use host::Host;
pub(crate) use mpi::Session;
pub(crate) use position::HostPosition;
pub(crate) use region::{DeviceCopier, Pointer, Region};
pub(crate) use sim::Network;
pub(crate) use threads::Threads;

/// No frame is longer than this.
pub(crate) const FRAME_LIMIT: usize = 32 << 10;

/// Tells the channels from one rank to another apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Tag(pub u16);

impl Tag {
    /// MPI promises tags up to 32767, and the transport needs a few of its own.
    pub const COUNT: usize = 32_000;
}

/// The caller's name for a transfer, given back when it is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TransferId {
    pub batch: usize,
    pub index: usize,
}

/// When the bridge has to look at a transport again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    /// The waker is called when there is news.
    Wakes,
    /// It has to be polled.
    Polled,
}

/// One rank's end of the links to all other ranks. A rank never names itself as the peer.
///
/// There are three kinds of traffic. Each keeps its order between two ranks (regions: for each tag), and there is no
/// order between the kinds.
///
/// - A *frame* is small, is copied, and needs no receive to be posted.
/// - An *attachment* is immutable and of any size. The transport finds memory for it.
/// - A *region* lands in memory that the receiver names.
pub(crate) trait Transport {
    fn send_frame(&mut self, to: Rank, frame: &[u8]);

    /// Whether so many frames to this peer are unfinished that a half-empty one had better wait.
    fn is_backed_up(&self, to: Rank) -> bool;

    /// Replaces `frame` with the next one from any peer.
    fn receive_frame(&mut self, frame: &mut Vec<u8>) -> Option<Rank>;

    fn send_attachment(&mut self, to: Rank, bytes: Bytes);

    /// Says how long the next attachment from this peer is, and how far past a multiple of [`ALIGNMENT`] it starts.
    fn expect_attachment(&mut self, from: Rank, length: usize, skew: usize);

    /// The oldest expected attachment from this peer, once it is whole. It is aligned as it was at the sender, up to
    /// [`ALIGNMENT`].
    fn take_attachment(&mut self, from: Rank) -> Option<Bytes>;

    fn send_region(&mut self, to: Rank, tag: Tag, region: Region, id: TransferId);

    /// The region has the length of the one sent.
    fn receive_region(&mut self, from: Rank, tag: Tag, region: Region, id: TransferId);

    /// Whether a region may lie in a GPU's memory. Between processes that is only if the user has asked for it.
    fn takes_gpu_memory(&self, is_asked_for: bool) -> bool;

    /// Moves transfers on, and adds the regions that are complete and released to `finished`.
    fn progress(&mut self, finished: &mut Vec<TransferId>);

    /// `None` unless an attachment or a region is under way. Then, how many of their bytes may move only when polled.
    fn transferring(&self) -> Option<usize>;

    /// The bridge is about to rest.
    fn notify(&mut self, waker: &Waker) -> Notice;

    /// Sees to it that the frames to this peer arrive even if this rank polls no more. The peer has to be polling, and
    /// may be waited for.
    fn push_through(&mut self, _to: Rank) {}

    /// Called on every rank once the job has ended well. It may wait for the peers.
    fn close(&mut self) {}
}
