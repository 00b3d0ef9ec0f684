//! How a back end signals that work has ended.

use std::sync::{Arc, OnceLock};

use tokio::sync::SetOnce;

use crate::base::{Error, Result, SourceLine};
use crate::rank::RankState;

/// A point in a stream, which is passed when the work before it has ended. Clones share it.
#[derive(Clone)]
pub(crate) struct Fence(Arc<Point>);

struct Point {
    stream: u64,
    number: u64,
    /// The back end's own handle, which is valid until the fence is passed.
    token: usize,
    outcome: SetOnce<Result<()>>,
    /// The source line of the operation, for reporting a failure that nobody awaits.
    line: OnceLock<SourceLine>,
}

impl Fence {
    /// `stream` is unique in the process, and `number` increases within a stream.
    pub(super) fn new(stream: u64, number: u64, token: usize) -> Self {
        Self(Arc::new(Point { stream, number, token, outcome: SetOnce::new(), line: OnceLock::new() }))
    }

    pub fn stream(&self) -> u64 {
        self.0.stream
    }

    pub fn token(&self) -> usize {
        self.0.token
    }

    pub fn outcome(&self) -> Option<&Result<()>> {
        self.0.outcome.get()
    }

    pub fn has_passed(&self) -> bool {
        self.outcome().is_some()
    }

    /// Whether passing this fence means that `other` is passed too.
    pub fn follows(&self, other: &Self) -> bool {
        self.0.stream == other.0.stream && self.0.number >= other.0.number
    }

    pub fn set_line(&self, line: &SourceLine) {
        self.0.line.get_or_init(|| line.clone());
    }

    /// Makes a fault of the device the error of the operation that this fence ends.
    pub fn failure(&self, fault: Error) -> Error {
        match (RankState::current(), self.0.line.get()) {
            (Some(rank_state), Some(line)) => rank_state.handle.must_be_awaited(fault, line),
            _ => fault,
        }
    }

    pub(super) fn signal(&self, outcome: Result<()>) {
        let _set_only_here = self.0.outcome.set(outcome);
    }

    pub async fn passed(&self) -> Result<()> {
        self.0.outcome.wait().await.clone()
    }
}

pub(crate) async fn passed(fences: impl IntoIterator<Item = Fence>) -> Result<()> {
    for fence in fences {
        fence.passed().await?;
    }
    Ok(())
}
