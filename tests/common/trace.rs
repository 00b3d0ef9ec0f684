//! Reads a trace as a viewer would.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Event {
    pub ph: String,
    pub name: String,
    pub pid: usize,
    pub tid: usize,
    pub ts: f64,
    #[serde(default)]
    pub dur: f64,
    #[serde(default)]
    pub id: String,
}

/// Also checks that the spans of each track nest, since viewers drop those that do not.
pub fn read(file: &Path) -> Vec<Event> {
    let mut whole: BTreeMap<String, Vec<Event>> = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let events = whole.remove("traceEvents").unwrap();
    let mut open = BTreeMap::<_, Vec<f64>>::new();
    for span in events.iter().filter(|event| event.ph == "X") {
        let ends = open.entry((span.pid, span.tid)).or_default();
        let end = span.ts + span.dur;
        ends.retain(|&end| end > span.ts + 1e-4);
        assert!(ends.last().is_none_or(|&outer| end <= outer + 1e-4), "{span:?} overlaps another");
        ends.push(end);
    }
    events
}

pub fn counts_by_rank(events: &[Event], name: &str) -> Vec<(usize, usize)> {
    let mut counts = BTreeMap::new();
    events.iter().filter(|event| event.name == name).for_each(|event| *counts.entry(event.pid).or_default() += 1);
    counts.into_iter().collect()
}
