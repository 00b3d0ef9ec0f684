//! What a rank waits for.
//!
//! Tracking a wait costs only a [`Stamp`] in a table entry that exists anyway. Its description is built only for a
//! report.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use itertools::Itertools;
use slab::Slab;

use crate::base::{HandlerNames, Rank, Site, line_of, lock};

/// A list of ranks names at most this many.
const NAMED_RANKS: usize = 6;

/// The time as the watchdog counts it. Reading this clock costs one load.
#[derive(Default)]
pub(crate) struct WaitClock(AtomicU64);

impl WaitClock {
    /// Returns the time in milliseconds.
    #[inline]
    pub fn now(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub(super) fn advance(&self, by: Duration) {
        self.0.fetch_add(by.as_millis() as u64, Ordering::Relaxed);
    }

    #[inline]
    pub fn stamp(&self, site: Site) -> Stamp {
        Stamp { site, since: self.now() }
    }
}

/// Where and when a wait began.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub site: Site,
    pub since: u64,
}

/// How much a wait says about a stall. Reports list the most relevant waits first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Relevance {
    /// The wait names the rank or the actor that is late.
    Cause,
    /// The rank has done its part of a collective.
    Following,
    /// The wait may last as long as a healthy job, so it causes no warning.
    Expected,
}

pub(crate) struct Wait {
    /// The text completes the sentence "rank 3 ...".
    pub text: String,
    pub since: u64,
    pub relevance: Relevance,
}

impl Wait {
    pub fn new(action: impl fmt::Display, stamp: Stamp, awaited: impl fmt::Display) -> Self {
        let text = format!("{action} at {}, and waits for {awaited}", line_of(stamp.site));
        Self { text, since: stamp.since, relevance: Relevance::Cause }
    }

    pub fn with_relevance(self, relevance: Relevance) -> Self {
        Self { relevance, ..self }
    }
}

/// Returns "rank 3", or "ranks 1, 2, 3, 4, 5, 6 and 994 more".
pub(crate) fn list_ranks(ranks: &[Rank]) -> String {
    let named = ranks.iter().take(NAMED_RANKS).format(", ");
    match ranks.len() {
        1 => format!("rank {named}"),
        ..=NAMED_RANKS => format!("ranks {named}"),
        count => format!("ranks {named} and {} more", count - NAMED_RANKS),
    }
}

/// A fact that stall reports need and that the bridge's own tables do not hold. Any thread can add a note.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Note {
    /// The user has taken a `Hold` at this site.
    Guard(Site),
    /// A handler has returned a future, which has not completed yet.
    Unanswered(HandlerNames),
    Offloaded(Site),
    AwaitsStop(Site),
}

#[derive(Default)]
pub(crate) struct Notes(Mutex<Slab<Note>>);

impl Notes {
    pub fn add(&self, note: Note) -> usize {
        lock(&self.0).insert(note)
    }

    pub fn remove(&self, key: usize) {
        lock(&self.0).remove(key);
    }

    /// Returns a wait for each distinct note. Unfinished work deserves a warning only while a quiescence wave or a
    /// drain waits for this rank. `blocking` is the time at which that began.
    pub fn waits(&self, blocking: Option<u64>) -> impl Iterator<Item = Wait> + use<> {
        let distinct: BTreeSet<_> = lock(&self.0).iter().map(|(_, &note)| note).collect();
        distinct.into_iter().map(move |note| {
            let (text, since) = match note {
                Note::Guard(site) => (format!("is not quiet: the hold taken at {} lives", line_of(site)), blocking),
                Note::Unanswered((actor, message)) => {
                    (format!("is not quiet: `{actor}` has not finished handling `{message}`"), blocking)
                }
                Note::Offloaded(site) => {
                    (format!("is not quiet: the work offloaded at {} runs", line_of(site)), blocking)
                }
                Note::AwaitsStop(site) => (format!("waits at {} until the job is asked to stop", line_of(site)), None),
            };
            Wait { text, since: since.unwrap_or(0), relevance: since.map_or(Relevance::Expected, |_| Relevance::Cause) }
        })
    }
}
