//! Times the wait for a future.

use std::fmt::Display;
use std::sync::Arc;
use std::task::Poll;

use tokio::time::Instant;

use super::recorder::Activity;
use crate::rank::RankHandle;

/// Records the time from a future's first poll to its last, so work that overlaps with it is not counted. Unless the
/// rank is recorded it is one empty word.
#[derive(Default)]
pub(crate) struct Stopwatch(Option<Box<Running>>);

struct Running {
    handle: Arc<RankHandle>,
    name: String,
    start: Option<Instant>,
}

impl Stopwatch {
    #[inline]
    pub fn new(handle: &Arc<RankHandle>, name: impl Display) -> Self {
        Self(
            handle
                .recorder()
                .map(|_| Box::new(Running { handle: handle.clone(), name: name.to_string(), start: None })),
        )
    }

    #[inline]
    pub fn time<T>(&mut self, poll: Poll<T>) -> Poll<T> {
        if let Some(running) = &mut self.0 {
            let start = *running.start.get_or_insert_with(Instant::now);
            if poll.is_ready() {
                running.handle.end_span(Some(start), Activity::Wait, &running.name);
            }
        }
        poll
    }
}
