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
    /// Counts the messages between two ranks in one direction.
    pub number: usize,
    /// The message's bytes in the staging memory. These ranges rise, through the sends and then through the receives.
    pub staged: Range<usize>,
    /// The message's bytes in a store, if it needs no packing. A send may be staged all the same.
    pub in_place: Option<(BufferId, Range<usize>)>,
}

/// The copies of each list run in its order, so the result of a merge depends only on the plan.
#[derive(Default)]
pub(crate) struct CommPlan {
    /// Names the data in a trace.
    pub label: String,
    /// Completes "rank 3 ..." in a stall report.
    pub action: String,
    pub constants: Vec<u8>,
    /// The first local copies. A stencil that fills the ends of its rows itself leaves these out.
    pub row_ends: Vec<PlannedCopy>,
    pub local: Vec<PlannedCopy>,
    pub pack: Vec<PlannedCopy>,
    pub sends: Vec<PlannedMessage>,
    pub receives: Vec<PlannedMessage>,
    /// These run once all messages have arrived.
    pub unpack: Vec<PlannedCopy>,
    /// The staging memory has what is sent first, and then what is received.
    pub sent_bytes: usize,
    pub staging_bytes: usize,
}

/// Makes a plan that is kept, and run many times.
pub(crate) trait Planner: Send {
    /// Stands for the plan, and is the same on all ranks.
    fn key(&self) -> u64;

    /// The plan is dropped when any of these is [forgotten](super::ExchangeHandle::forget).
    fn owners(&self) -> Vec<u64>;

    fn plan(&self, properties: Properties) -> CommPlan;
}
