//! Counts and times the handlers of each type of actor on a rank. These meters are always on.
//!
//! Reading the clock would cost more than many a handler. So every message is counted, but at a high rate only about
//! one in each [`SAMPLE_PERIOD`] is timed, and that one stands for the messages since the last.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::base::{HandlerNames, lock};

const SAMPLE_PERIOD: Duration = Duration::from_micros(50);
/// At least one in this many messages is timed.
const WIDEST_STRIDE: u64 = 1024;

/// The upper bounds of the histogram's buckets, in seconds.
pub(crate) const BUCKETS: [f64; 8] = [1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0];

/// The estimated times of the handlers for one type of message.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct HandlerTimes {
    /// The number of messages that the samples stand for.
    pub count: u64,
    pub total: Duration,
    /// How many of them took at most each of [`BUCKETS`].
    pub within: [u64; BUCKETS.len()],
}

pub(crate) struct HandlerMeter {
    names: HandlerNames,
    /// Whether threads other than the rank's may run the handler.
    is_shared: bool,
    handled: AtomicU64,
    /// The value of `handled` at which a handler is next timed.
    next_sample: AtomicU64,
    /// The times, and when the last sample began.
    samples: Mutex<(HandlerTimes, Option<Instant>)>,
}

impl HandlerMeter {
    /// Counts a message. Returns true if its handler has to be timed.
    #[inline(always)]
    pub fn count(&self) -> bool {
        let handled = if self.is_shared { self.handled.fetch_add(1, Relaxed) + 1 } else { add(&self.handled, 1) };
        handled >= self.next_sample.load(Relaxed)
    }

    /// Records a handler that began at `start`, and has just ended.
    pub fn add_sample(&self, start: Instant) {
        let time = start.elapsed();
        let (times, last) = &mut *lock(&self.samples);
        let handled = self.handled.load(Relaxed);
        let weight = handled.saturating_sub(times.count);
        times.count += weight;
        times.total += time.saturating_mul(weight as u32);
        let buckets = times.within.iter_mut().zip(BUCKETS);
        buckets.filter(|(_, bound)| time.as_secs_f64() <= *bound).for_each(|(within, _)| *within += weight);
        let since = last.replace(start).map_or(SAMPLE_PERIOD, |last| start.saturating_duration_since(last));
        let stride = weight * SAMPLE_PERIOD.as_nanos() as u64 / (since.as_nanos() as u64).max(1);
        self.next_sample.store(handled + stride.min(2 * weight).clamp(1, WIDEST_STRIDE), Relaxed);
    }
}

/// The meters of one type of actor.
pub(crate) struct ActorMeters {
    /// One for each message in the actor's list.
    pub handlers: Arc<[HandlerMeter]>,
    pub restarts: AtomicU64,
    /// The messages in the queues of elements and entities. Only the rank's thread changes this.
    queued: AtomicU64,
}

impl ActorMeters {
    #[inline]
    pub fn add_queued(&self, change: i64) {
        add(&self.queued, change);
    }
}

/// Adds to a counter that only this thread changes.
#[inline(always)]
fn add(counter: &AtomicU64, change: i64) -> u64 {
    let sum = counter.load(Relaxed).wrapping_add_signed(change);
    counter.store(sum, Relaxed);
    sum
}

/// What one type of actor has done on a rank.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ActorReading {
    pub restarts: u64,
    pub queued: u64,
    /// The number of messages of each type that were handled, and their times.
    pub handlers: BTreeMap<String, (u64, HandlerTimes)>,
}

/// The meters of a rank, by the full name of the actor's type and by whether they are shared between threads.
#[derive(Default)]
pub(crate) struct Meters(Mutex<BTreeMap<(&'static str, bool), Arc<ActorMeters>>>);

impl Meters {
    pub fn of(
        &self,
        actor: &'static str,
        is_shared: bool,
        names: impl Iterator<Item = HandlerNames>,
    ) -> Arc<ActorMeters> {
        let meter = |names| HandlerMeter {
            names,
            is_shared,
            handled: 0.into(),
            next_sample: 0.into(),
            samples: Mutex::default(),
        };
        let new = || ActorMeters { handlers: names.map(meter).collect(), restarts: 0.into(), queued: 0.into() };
        lock(&self.0).entry((actor, is_shared)).or_insert_with(|| Arc::new(new())).clone()
    }

    /// Returns the readings by the names that `remote!` has. Types that it spells alike are added up.
    pub fn read(&self) -> BTreeMap<String, ActorReading> {
        let mut readings = BTreeMap::<String, ActorReading>::new();
        for meters in lock(&self.0).values() {
            let Some(first) = meters.handlers.first() else { continue };
            let reading = readings.entry(first.names.0.into()).or_default();
            reading.restarts += meters.restarts.load(Relaxed);
            reading.queued += meters.queued.load(Relaxed);
            for meter in &*meters.handlers {
                let (handled, all) = reading.handlers.entry(meter.names.1.into()).or_default();
                let (own, _) = &*lock(&meter.samples);
                *handled += meter.handled.load(Relaxed);
                all.count += own.count;
                all.total += own.total;
                all.within.iter_mut().zip(own.within).for_each(|(all, own)| *all += own);
            }
        }
        readings
    }
}
