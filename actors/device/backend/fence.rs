//! How a back end signals that work has ended.

use std::sync::{Arc, OnceLock};

use derive_more::Deref;
use tokio::sync::SetOnce;

use crate::base::{Error, Result, SourceLine};
use crate::rank::RankState;

/// A point in a stream, which is passed when the work before it has ended. Clones share it.
#[derive(Clone, Deref)]
pub(crate) struct Fence(Arc<Point>);

pub(crate) struct Point {
    pub(super) stream: u64,
    number: u64,
    /// The back end's own handle, which is valid until the fence is passed.
    pub(super) token: usize,
    pub(super) outcome: SetOnce<Result<()>>,
    /// The source line of the operation, for reporting a failure that nobody awaits.
    line: OnceLock<SourceLine>,
}

impl Fence {
    /// `stream` is unique in the process, and `number` increases within a stream.
    pub(super) fn new(stream: u64, number: u64, token: usize) -> Self {
        Self(Arc::new(Point { stream, number, token, outcome: SetOnce::new(), line: OnceLock::new() }))
    }

    pub fn has_passed(&self) -> bool {
        self.outcome.initialized()
    }

    /// Whether passing this fence means that `other` is passed too.
    pub fn follows(&self, other: &Self) -> bool {
        self.stream == other.stream && self.number >= other.number
    }

    pub fn set_line(&self, line: &SourceLine) {
        self.line.get_or_init(|| line.clone());
    }

    /// Makes a fault of the device the error of the operation that this fence ends.
    pub fn failure(&self, fault: Error) -> Error {
        match (RankState::current(), self.line.get()) {
            (Some(rank_state), Some(line)) => rank_state.handle.must_be_awaited(fault, line),
            _ => fault,
        }
    }

    pub async fn passed(&self) -> Result<()> {
        self.outcome.wait().await.clone()
    }
}

pub(crate) async fn passed(fences: impl IntoIterator<Item = Fence>) -> Result<()> {
    for fence in fences {
        fence.passed().await?;
    }
    Ok(())
}
