//! The summary table of a job.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use itertools::Itertools;

use super::recorder::{Activity, SpanTotal};
use super::traffic::Traffic;
use crate::base::Rank;

/// The table lists at most this many rows for each activity.
const ROWS: usize = 12;

/// A sum over the ranks, with the largest contribution and its rank.
#[derive(Clone, Copy, Default)]
struct Spread {
    sum: u64,
    most: u64,
    rank: Option<usize>,
}

impl Spread {
    fn add(&mut self, rank: Rank, value: u64) {
        self.sum += value;
        if value > self.most || self.rank.is_none() {
            self.most = value;
            self.rank = Some(rank.0);
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Row {
    count: u64,
    nanoseconds: Spread,
}

#[derive(Default)]
pub(super) struct Stats {
    ranks: usize,
    rows: BTreeMap<Activity, BTreeMap<String, Row>>,
    messages: Spread,
    bytes: Spread,
}

impl Stats {
    pub fn add(&mut self, rank: Rank, totals: Vec<SpanTotal>, traffic: Traffic) {
        self.ranks += 1;
        self.messages.add(rank, traffic.messages);
        self.bytes.add(rank, traffic.bytes);
        for SpanTotal { activity, name, count, time } in totals {
            let row = self.rows.entry(activity).or_default().entry(name).or_default();
            row.count += count;
            row.nanoseconds.add(rank, time.as_nanos() as u64);
        }
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "statistics of {} rank{}", self.ranks, if self.ranks == 1 { "" } else { "s" })?;
        let mut line = |[kind, count, all, most, rank, name]: [&dyn fmt::Display; 6]| {
            write!(f, "\n  {kind:<8}{count:>12}{all:>12}{most:>12}{rank:>9}  {name}")
        };
        let time = |nanoseconds| format!("{:.1?}", Duration::from_nanos(nanoseconds)).replace('µ', "u");
        line([&"", &"count", &"in all", &"most", &"on rank", &"name"])?;
        for (activity, rows) in &self.rows {
            let ranked = rows.iter().sorted_by_key(|(_, row)| Reverse((row.nanoseconds.sum, row.count)));
            for (name, Row { count, nanoseconds: Spread { sum, most, rank } }) in ranked.take(ROWS) {
                match activity {
                    Activity::Send => line([activity, count, &"", &"", &"", name])?,
                    _ => line([activity, count, &time(*sum), &time(*most), &rank.unwrap_or(0), name])?,
                }
            }
            if rows.len() > ROWS {
                line([activity, &"", &"", &"", &"", &format_args!("and {} more", rows.len() - ROWS)])?;
            }
        }
        let Self { messages, bytes, .. } = self;
        let size = |bytes| ByteSize(bytes).to_string();
        line([&"traffic", &"", &messages.sum, &messages.most, &messages.rank.unwrap_or(0), &"messages between ranks"])?;
        line([&"traffic", &"", &size(bytes.sum), &size(bytes.most), &bytes.rank.unwrap_or(0), &"bytes between ranks"])
    }
}
