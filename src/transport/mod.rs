//! Moves bytes between ranks. This layer knows nothing of actors, and uses only `base`.
//!
//! Except for `flush_blocking` and `close`, no method of [`Transport`] blocks or reads a clock, so one thread can drive
//! many transports, as the simulator does.

#![allow(unsafe_code)]

mod cgroups;
#[cfg(any(feature = "mpi", test))]
mod futex;
mod host;
mod local;
#[cfg(feature = "mpi")]
mod mpi;
// The queues need no MPI, so their test also runs for targets that have none.
#[cfg(any(feature = "mpi", test))]
#[cfg_attr(not(feature = "mpi"), allow(dead_code))]
mod queues;
mod region;
mod sim;
mod threads;

use std::task::Waker;

use bytes::Bytes;

use crate::base::Rank;
pub use host::Host;
pub(crate) use host::HostPosition;
#[cfg(feature = "mpi")]
pub(crate) use mpi::Session;
pub(crate) use region::{DeviceCopier, Pointer, Region};
pub(crate) use sim::Network;
pub(crate) use threads::Threads;

/// No frame is longer than this.
pub(crate) const FRAME_LIMIT: usize = 32 << 10;

/// Distinguishes the channels from one rank to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Tag(pub u16);

impl Tag {
    /// MPI promises tags up to 32767, and the transport needs a few of its own.
    pub const COUNT: usize = 32_000;
}

/// The caller's id for a transfer, which is returned when the transfer is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TransferId {
    pub batch: usize,
    pub index: usize,
}

/// How the bridge learns that a transport needs attention again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WakeMode {
    /// The transport wakes the waker when something arrives or completes.
    Wakes,
    /// The transport wakes the waker for all traffic. It still has to be polled now and then, for MPI's own progress
    /// and to notice a loss.
    #[cfg_attr(not(feature = "mpi"), allow(dead_code))]
    WakesForTraffic,
    /// The transport has to be polled.
    Polled,
}

/// One rank's end of the links to all other ranks. A rank never names itself as the peer.
///
/// There are three kinds of traffic. Each kind stays in order between two ranks (regions do so for each tag), and there
/// is no order between the kinds.
///
/// - A *frame* is small, is copied, and needs no receive to be posted.
/// - An *attachment* is immutable and of any size. The transport finds memory for it.
/// - A *region* lands in memory that the receiver names.
pub(crate) trait Transport {
    fn send_frame(&mut self, to: Rank, frame: &[u8]);

    /// Returns whether enough frames to this peer are unfinished that a partly filled frame should wait.
    fn is_backed_up(&self, to: Rank) -> bool;

    /// Replaces `frame` with the next one from any peer.
    fn receive_frame(&mut self, frame: &mut Vec<u8>) -> Option<Rank>;

    fn send_attachment(&mut self, to: Rank, bytes: Bytes);

    /// Announces the length of the next attachment from this peer. `skew` is how far past a multiple of
    /// [`ALIGNMENT`](crate::base::ALIGNMENT) it starts at the sender.
    fn expect_attachment(&mut self, from: Rank, length: usize, skew: usize);

    /// Returns the oldest expected attachment from this peer, once all of it has arrived. The attachment is aligned as
    /// it was at the sender, up to [`ALIGNMENT`](crate::base::ALIGNMENT).
    fn take_attachment(&mut self, from: Rank) -> Option<Bytes>;

    fn send_region(&mut self, to: Rank, tag: Tag, region: Region, id: TransferId);

    /// The region must have the same length as the one that is sent.
    fn receive_region(&mut self, from: Rank, tag: Tag, region: Region, id: TransferId);

    /// Returns whether a region may lie in a GPU's memory. Between processes, the user has to ask for that.
    fn takes_gpu_memory(&self, is_asked_for: bool) -> bool;

    /// Advances the transfers, and adds to `finished` those whose regions are complete and released.
    fn progress(&mut self, finished: &mut Vec<TransferId>);

    /// Returns `None` unless an attachment or a region is in flight. Otherwise returns how many of their bytes may move
    /// only while the transport is polled.
    fn transferring(&self) -> Option<usize>;

    /// Returns how the progress loop would be woken, if it went to sleep now.
    fn wake_mode(&self) -> WakeMode;

    /// Tells the transport that the progress loop is about to sleep. The result may be weaker than [`Self::wake_mode`].
    fn notify(&mut self, waker: &Waker) -> WakeMode;

    /// Ensures that the frames to this peer arrive even if this rank stops polling. The call may block, and the peer
    /// has to be polling.
    fn flush_blocking(&mut self, _to: Rank) {}

    /// Every rank calls this once the job has ended successfully. The call may wait for the peers.
    fn close(&mut self) {}
}
