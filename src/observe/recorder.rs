//! Notes what a rank does, on any of its threads. A rank has one only if a trace or statistics are wanted.

use std::fmt::{Display, Write};
use std::sync::Mutex;
use std::thread::ThreadId;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::traffic::Traffic;
use crate::base::{Rank, fingerprint, lock};

/// The most spans in one rank's trace. Statistics go on after it.
pub(super) const SPAN_LIMIT: usize = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Activity {
    Handler,
    Kernel,
    Pack,
    Unpack,
    /// The only one that is not work on a thread, so the only one that overlaps others freely.
    Wait,
    Send,
}

impl Activity {
    pub fn word(self) -> &'static str {
        match self {
            Self::Handler => "handler",
            Self::Kernel => "kernel",
            Self::Pack => "pack",
            Self::Unpack => "unpack",
            Self::Wait => "wait",
            Self::Send => "send",
        }
    }
}

/// All spans of one name.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SpanTotal {
    pub activity: Activity,
    pub name: String,
    pub count: u64,
    pub time: Duration,
}

pub(super) struct Span {
    /// Its place in the totals.
    pub name: usize,
    /// The rank's own thread is 0.
    pub thread: usize,
    pub start: Instant,
    pub end: Instant,
    /// Joins a message's sending to its handler.
    pub arrow: Option<u64>,
}

/// What a rank has done.
pub(crate) struct Recording {
    pub rank: Rank,
    pub(super) totals: Vec<SpanTotal>,
    pub(super) spans: Vec<Span>,
    pub(super) threads: Vec<ThreadId>,
    /// A moment on the spans' clock, and how long after the start of the job it was.
    pub(super) origin: (Instant, Duration),
    pub(super) traffic: Traffic,
}

/// Those who send, those who are sent to, and the actor.
type Flow = (Rank, Rank, u64);

struct State {
    recording: Recording,
    places: FxHashMap<Activity, FxHashMap<String, usize>>,
    name: String,
    /// Each end of a flow numbers its messages, which keep their order. So an arrow needs nothing on the wire.
    numbers: FxHashMap<(Activity, Flow), u64>,
}

pub(crate) struct Recorder {
    keeps_spans: bool,
    state: Mutex<State>,
}

impl Recorder {
    /// Made on the rank's own thread. `start` is when the job began, unless that is now on a simulated clock.
    pub fn new(rank: Rank, keeps_spans: bool, start: Option<SystemTime>) -> Self {
        let origin = (Instant::now(), start.and_then(|start| start.elapsed().ok()).unwrap_or_default());
        let threads = vec![std::thread::current().id()];
        let recording =
            Recording { rank, totals: Vec::new(), spans: Vec::new(), threads, origin, traffic: Traffic::default() };
        let state = State { recording, places: FxHashMap::default(), name: String::new(), numbers: Default::default() };
        Self { keeps_spans, state: Mutex::new(state) }
    }

    /// Something that began at `start` has just ended.
    #[cold]
    pub fn span(&self, activity: Activity, name: &dyn Display, start: Instant) {
        self.add(activity, name, start, None);
    }

    #[cold]
    pub fn sent(&self, message: &dyn Display, flow: Flow) {
        self.add(Activity::Send, message, Instant::now(), Some(flow));
    }

    #[cold]
    pub fn handled(&self, handler: &dyn Display, start: Instant, flow: Flow) {
        self.add(Activity::Handler, handler, start, Some(flow));
    }

    fn add(&self, activity: Activity, name: &dyn Display, start: Instant, flow: Option<Flow>) {
        let end = if activity == Activity::Send { start } else { Instant::now() };
        let State { recording, places, name: text, numbers } = &mut *lock(&self.state);
        text.clear();
        let _a_string_takes_all = write!(text, "{name}");
        let places = places.entry(activity).or_default();
        let name = places.get(text).copied().unwrap_or_else(|| {
            recording.totals.push(SpanTotal { activity, name: text.clone(), count: 0, time: Duration::ZERO });
            *places.entry(text.clone()).or_insert(recording.totals.len() - 1)
        });
        recording.totals[name].count += 1;
        recording.totals[name].time += end - start;
        if self.keeps_spans && recording.spans.len() < SPAN_LIMIT {
            let arrow = flow.map(|flow| {
                let number = numbers.entry((activity, flow)).and_modify(|number| *number += 1).or_default();
                fingerprint((flow, number))
            });
            let own = std::thread::current().id();
            let thread = recording.threads.iter().position(|&thread| thread == own).unwrap_or_else(|| {
                recording.threads.push(own);
                recording.threads.len() - 1
            });
            recording.spans.push(Span { name, thread, start, end, arrow });
        }
    }

    /// Hands over the spans so far, with the totals.
    pub fn take(&self, traffic: Traffic) -> Recording {
        let own = &mut lock(&self.state).recording;
        let spans = std::mem::take(&mut own.spans);
        Recording { totals: own.totals.clone(), spans, threads: own.threads.clone(), traffic, ..*own }
    }
}
