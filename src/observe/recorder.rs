//! Records what a rank does, on any of its threads. A rank has a recorder only if a trace or statistics are wanted.

use std::fmt::{Display, Write};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::thread::ThreadId;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::meters::Meters;
use super::traffic::Traffic;
use crate::base::{Rank, fingerprint, lock};

/// The maximum number of spans in one rank's trace. Statistics also count the spans beyond it.
pub(super) const SPAN_LIMIT: usize = 500_000;

#[derive(Clone, Copy, Debug, derive_more::Display, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[display("{}", format!("{self:?}").to_lowercase())]
pub(crate) enum Activity {
    Handler,
    Kernel,
    Pack,
    Unpack,
    /// Waiting is the only activity that occupies no thread, so only its spans may overlap without nesting.
    Wait,
    Send,
}

/// The count and total time of all spans with one name.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SpanTotal {
    pub activity: Activity,
    pub name: String,
    pub count: u64,
    pub time: Duration,
}

pub(super) struct Span {
    /// The index of the span's name in the totals.
    pub name: usize,
    /// The rank's own thread is 0.
    pub thread: usize,
    pub start: Instant,
    pub end: Instant,
    /// The id of the trace viewer's arrow from a message's sending to its handler.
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

/// The sending rank, the receiving rank, and the receiving actor.
type Flow = (Rank, Rank, u64);

struct State {
    recording: Recording,
    indices: FxHashMap<Activity, FxHashMap<String, usize>>,
    name: String,
    /// Both ends of a flow number its messages, which stay in order. An arrow's id therefore need not be sent.
    numbers: FxHashMap<(Activity, Flow), u64>,
}

pub(crate) struct Recorder {
    keeps_spans: bool,
    state: Mutex<State>,
}

impl Recorder {
    /// Call this on the rank's own thread. `start` is when the job began, or `None` if it begins now on a simulated
    /// clock.
    pub fn new(rank: Rank, keeps_spans: bool, start: Option<SystemTime>) -> Self {
        let origin = (Instant::now(), start.and_then(|start| start.elapsed().ok()).unwrap_or_default());
        let threads = vec![std::thread::current().id()];
        let recording =
            Recording { rank, totals: Vec::new(), spans: Vec::new(), threads, origin, traffic: Traffic::default() };
        let state =
            State { recording, indices: FxHashMap::default(), name: String::new(), numbers: Default::default() };
        Self { keeps_spans, state: Mutex::new(state) }
    }

    /// Whether there is a trace. Statistics alone take their handlers from the meters, and only count what is sent.
    #[inline]
    pub fn keeps_spans(&self) -> bool {
        self.keeps_spans
    }

    /// Records a span from `start` until now. A send takes no time. The sending of a message and its handler pass the
    /// message's `flow`, which links them in a trace.
    #[cold]
    pub fn record(&self, activity: Activity, name: &dyn Display, start: Instant, flow: Option<Flow>) {
        let end = if activity == Activity::Send { start } else { Instant::now() };
        let State { recording, indices, name: text, numbers } = &mut *lock(&self.state);
        text.clear();
        let _a_string_takes_all = write!(text, "{name}");
        let indices = indices.entry(activity).or_default();
        let name = indices.get(text).copied().unwrap_or_else(|| {
            recording.totals.push(SpanTotal { activity, name: text.clone(), count: 0, time: Duration::ZERO });
            *indices.entry(text.clone()).or_insert(recording.totals.len() - 1)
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

    /// Takes the spans recorded so far, with a copy of the totals. `sends` are the counts of messages that have no
    /// spans.
    pub fn take(&self, traffic: Traffic, meters: &Meters, sends: &[(&str, u64)]) -> Recording {
        let own = &mut lock(&self.state).recording;
        let spans = std::mem::take(&mut own.spans);
        let mut totals = own.totals.clone();
        let sent = |&(name, count): &(&str, _)| SpanTotal {
            activity: Activity::Send,
            name: name.into(),
            count,
            time: Duration::ZERO,
        };
        totals.extend(sends.iter().map(sent));
        for (actor, reading) in meters.read().into_iter().filter(|_| !self.keeps_spans) {
            for (message, (count, times)) in reading.handlers.into_iter().filter(|(_, (count, _))| *count > 0) {
                let time = times.total.mul_f64(count as f64 / times.count.max(1) as f64);
                totals.push(SpanTotal {
                    activity: Activity::Handler,
                    name: format!("{actor}, {message}"),
                    count,
                    time,
                });
            }
        }
        Recording { totals, spans, threads: own.threads.clone(), traffic, ..*own }
    }
}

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
        Self(recorder.cloned().map(|recorder| Box::new(Running { recorder, name: name.to_string(), start: None })))
    }

    #[inline]
    pub fn time<T>(&mut self, poll: Poll<T>) -> Poll<T> {
        if let Some(running) = &mut self.0 {
            let start = *running.start.get_or_insert_with(Instant::now);
            if poll.is_ready() {
                running.recorder.record(Activity::Wait, &running.name, start, None);
            }
        }
        poll
    }
}
