//! A rank's spans as events of Chrome's trace format, which Perfetto reads. A rank is a process there.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::recorder::{Activity, Recording, Span};

#[derive(Clone, Copy, Default, Serialize)]
struct Event<'a> {
    ph: &'a str,
    name: &'a str,
    cat: &'a str,
    pid: usize,
    tid: usize,
    /// In microseconds, as is `dur`.
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bp: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<&'a Value>,
}

/// Assigns waits to tracks. Spans on one track have to nest, and waits do not, so each wait takes the first free track.
#[derive(Default)]
struct Tracks {
    busy: BinaryHeap<Reverse<(Instant, usize)>>,
    free: BTreeSet<usize>,
}

impl Tracks {
    fn count(&self) -> usize {
        self.busy.len() + self.free.len()
    }

    /// Returns the span's track. Spans must be passed in order of their start times.
    fn take(&mut self, span: &Span) -> usize {
        while let Some(&Reverse((_, track))) = self.busy.peek().filter(|Reverse((end, _))| *end <= span.start) {
            self.busy.pop();
            self.free.insert(track);
        }
        let track = self.free.pop_first().unwrap_or(self.busy.len());
        self.busy.push(Reverse((span.end, track)));
        track
    }
}

impl Recording {
    /// Returns the events as JSON objects, with commas between them.
    pub(super) fn events(&mut self) -> Vec<u8> {
        let mut text = Vec::new();
        let mut wait_tracks = Tracks::default();
        let mut write = |event: Event| {
            text.extend_from_slice(if text.is_empty() { b"" } else { b",\n" });
            serde_json::to_writer(&mut text, &event).expect("an event is plain data");
        };
        let pid = self.rank.0;
        let threads = self.threads.len();
        // Viewers take a thread's number to be unique in the whole trace, and 0 to be the kernel's.
        let tid = |track: usize| 1 + pid * TRACKS + track.min(TRACKS - 1);
        self.spans.sort_by_key(|span| (span.start, Reverse(span.end)));
        for span in &self.spans {
            let total = &self.totals[span.name];
            let track = if total.activity == Activity::Wait { threads + wait_tracks.take(span) } else { span.thread };
            let cat = total.activity.label();
            let ts = (span.start - self.origin.0 + self.origin.1).as_nanos() as f64 / 1e3;
            let name = format!("{cat}: {}", total.name);
            let dur = (span.end - span.start).as_nanos() as f64 / 1e3;
            let common = Event { pid, tid: tid(track), ts, ..Event::default() };
            write(Event { ph: "X", name: &name, cat, dur: Some(dur), ..common });
            if let Some(arrow) = span.arrow {
                let (ph, bp) = if total.activity == Activity::Send { ("s", None) } else { ("f", Some("e")) };
                write(Event { ph, name: "message", cat: "message", id: Some(&format!("{arrow:#x}")), bp, ..common });
            }
        }
        let mut label = |name, track, args: Value| {
            write(Event {
                ph: "M",
                name,
                cat: "__metadata",
                pid,
                tid: tid(track),
                args: Some(&args),
                ..Event::default()
            });
        };
        label("process_name", 0, json!({ "name": format!("rank {pid}") }));
        label("process_sort_index", 0, json!({ "sort_index": pid }));
        for track in 0..TRACKS.min(threads + wait_tracks.count()) {
            let name =
                [("main", 1), ("arbiter", threads), ("waiting", TRACKS)].into_iter().find(|&(_, end)| track < end);
            label("thread_name", track, json!({ "name": name.map(|(name, _)| name) }));
        }
        text
    }
}

/// A rank has this many tracks at most. Further waits share the last.
const TRACKS: usize = 1000;
