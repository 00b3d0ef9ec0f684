//! Notices that other programs compete for this rank's core.
//!
//! A rank that spins on a contended core may keep the peer that it waits for from running. Linux reports how long a
//! thread has been runnable without a core. On other systems only the job's own ranks are counted.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use tokio::time::Instant;

/// The core is contended if the thread has waited for it during at least `1 / PART` of a window.
const WINDOW: Duration = Duration::from_millis(4);
const PART: u32 = 4;
/// The core counts as free again after this many consecutive windows without contention.
const CALM_WINDOWS: u32 = 8;

pub(crate) struct Contention {
    statistics: Option<File>,
    /// When the statistics were last read, and the thread's total waiting time up to then.
    last: (Instant, Duration),
    calm_windows: u32,
}

impl Contention {
    /// Must be called on the rank's own thread. Unless `is_wanted` is set, the result never reports contention.
    pub fn new(is_wanted: bool) -> Self {
        let is_known = is_wanted && cfg!(target_os = "linux");
        let statistics = is_known.then(|| File::open("/proc/thread-self/schedstat").ok()).flatten();
        let last = (Instant::now(), statistics.as_ref().and_then(time_waited).unwrap_or_default());
        Self { statistics, last, calm_windows: CALM_WINDOWS }
    }

    #[inline]
    pub fn is_contended(&self) -> bool {
        self.calm_windows < CALM_WINDOWS
    }

    pub fn update(&mut self, now: Instant) {
        let elapsed = now - self.last.0;
        if elapsed >= WINDOW
            && let Some(waited) = self.statistics.as_ref().and_then(time_waited)
        {
            let is_calm = waited.saturating_sub(self.last.1) * PART < elapsed;
            self.calm_windows = if is_calm { self.calm_windows.saturating_add(1) } else { 0 };
            self.last = (now, waited);
        }
    }
}

fn time_waited(statistics: &File) -> Option<Duration> {
    let mut text = [0; 64];
    let length = statistics.read_at(&mut text, 0).ok()?;
    str::from_utf8(&text[..length]).ok()?.split(' ').nth(1)?.parse().ok().map(Duration::from_nanos)
}
