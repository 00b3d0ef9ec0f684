//! A rank's spans as events of Chrome's trace format, which Perfetto reads. A rank is a process there.

use std::cmp::Reverse;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::recorder::{Activity, Recording, Span};

/// A rank has this many tracks at most. Further waits share the last.
const TRACKS: usize = 1000;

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

/// Assigns a wait to the first free track, since spans on one track have to nest and waits do not. `ends` holds the
/// time at which each track becomes free. Spans must be passed in order of their start times.
fn take_track(ends: &mut Vec<Instant>, span: &Span) -> usize {
    let Some(free) = ends.iter().take(TRACKS).position(|&end| end <= span.start) else {
        ends.push(span.end);
        return ends.len() - 1;
    };
    ends[free] = span.end;
    free
}

impl Recording {
    /// Returns the events as JSON objects, with commas between them.
    pub(super) fn events(&mut self) -> Vec<u8> {
        let mut text = Vec::new();
        let mut waits = Vec::new();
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
            let track =
                if total.activity == Activity::Wait { threads + take_track(&mut waits, span) } else { span.thread };
            let cat = &total.activity.to_string();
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
        let metadata = Event { ph: "M", cat: "__metadata", pid, ..Event::default() };
        let mut label =
            |name, track, args: Value| write(Event { name, tid: tid(track), args: Some(&args), ..metadata });
        label("process_name", 0, json!({ "name": format!("rank {pid}") }));
        label("process_sort_index", 0, json!({ "sort_index": pid }));
        for track in 0..TRACKS.min(threads + waits.len()) {
            let name =
                [("main", 1), ("arbiter", threads), ("waiting", TRACKS)].into_iter().find(|&(_, end)| track < end);
            label("thread_name", track, json!({ "name": name.map(|(name, _)| name) }));
        }
        text
    }
}
