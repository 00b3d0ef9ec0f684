//! Communication plans: what one rank copies, packs, sends, receives and unpacks.

use std::ops::Range;

use crate::actors::device::{Moves, Properties};
use crate::actors::kernel::BufferId;
use crate::base::Rank;

/// The source or the target of a copy in a plan.
#[derive(Clone, Copy)]
pub(crate) enum PlanMemory {
    Store(BufferId),
    Staging,
    Constants,
}

pub(crate) struct PlannedCopy {
    pub from: PlanMemory,
    pub to: PlanMemory,
    pub moves: Moves,
}

pub(crate) struct PlannedMessage {
    /// A rank of the job, other than this one.
    pub peer: Rank,
    /// The index of this message among those that the plan sends from the same sender to the same receiver.
    pub number: usize,
    /// The message's bytes in the staging buffer. These ranges rise, through the sends and then through the receives.
    pub staged: Range<usize>,
    /// The message's bytes in a store, if it needs no packing. A send is staged even so if the run has to release its
    /// source early.
    pub in_place: Option<(BufferId, Range<usize>)>,
}

/// One rank's part in an exchange. The copies of each list run in order, so the result of a merge depends only on the
/// plan.
#[derive(Default)]
pub(crate) struct CommPlan {
    /// Names the data in a trace.
    pub label: String,
    /// Completes "rank 3 ..." in a stall report.
    pub action: String,
    pub constants: Vec<u8>,
    /// The local copies that fill the halo at the ends of rows. They run before `local`, unless a stencil has already
    /// filled those cells.
    pub row_ends: Vec<PlannedCopy>,
    pub local: Vec<PlannedCopy>,
    pub pack: Vec<PlannedCopy>,
    pub sends: Vec<PlannedMessage>,
    pub receives: Vec<PlannedMessage>,
    /// The copies that run once all messages have arrived.
    pub unpack: Vec<PlannedCopy>,
    /// Whether some of `unpack` uses cells that `local` writes.
    pub unpacks_after_local: bool,
    /// The staging buffer holds this many bytes to send, followed by the bytes that are received.
    pub sent_bytes: usize,
    pub staging_bytes: usize,
}

impl CommPlan {
    /// Appends to the constants, and returns the offset of these bytes, which is a multiple of 8.
    pub fn add_constants(&mut self, bytes: &[u8]) -> usize {
        let start = self.constants.len().next_multiple_of(8);
        self.constants.resize(start, 0);
        self.constants.extend(bytes);
        start
    }
}

/// Makes a plan that is kept, and run many times.
pub(crate) trait Planner: Send {
    /// Identifies the plan. The key is the same on all ranks.
    fn key(&self) -> u64;

    /// The plan is dropped when any of these is [forgotten](super::ExchangeHandle::forget).
    fn owners(&self) -> Vec<u64>;

    fn plan(&self, properties: Properties) -> CommPlan;
}
