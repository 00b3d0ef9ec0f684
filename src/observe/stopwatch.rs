//! Times the wait for a future.

use std::fmt::Display;
use std::sync::Arc;
use std::task::Poll;

use tokio::time::Instant;

use super::recorder::{Activity, Recorder};

/// Records the time from a future's first poll to its last, so work done before the future is awaited is not counted.
/// On a rank without a recorder, a stopwatch is just a null pointer.
#[derive(Default)]
pub(crate) struct Stopwatch(Option<Box<Running>>);

struct Running {
    recorder: Arc<Recorder>,
    name: String,
    start: Option<Instant>,
}

impl Stopwatch {
    #[inline]
    pub fn new(recorder: Option<&Arc<Recorder>>, name: impl Display) -> Self {
        Self(
            recorder
                .map(|recorder| Box::new(Running { recorder: recorder.clone(), name: name.to_string(), start: None })),
        )
    }

    #[inline]
    pub fn time<T>(&mut self, poll: Poll<T>) -> Poll<T> {
        if let Some(running) = &mut self.0 {
            let start = *running.start.get_or_insert_with(Instant::now);
            if poll.is_ready() {
                running.recorder.span(Activity::Wait, &running.name, start);
            }
        }
        poll
    }
}
