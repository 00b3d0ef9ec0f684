//! Facts that stall reports need and that the bridge's own tables do not hold. Any thread can add a note.

use std::sync::Mutex;

use slab::Slab;

use super::wait::{Relevance, Wait};
use crate::base::{HandlerNames, Site, line_of, lock};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Note {
    /// The user has taken a `Hold` at this site.
    Guard(Site),
    /// A handler has returned a future, which has not completed yet.
    Unanswered(HandlerNames),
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
        let distinct: std::collections::BTreeSet<_> = lock(&self.0).iter().map(|(_, &note)| note).collect();
        distinct.into_iter().map(move |note| {
            let (text, since) = match note {
                Note::Guard(site) => (format!("is not quiet: the hold taken at {} lives", line_of(site)), blocking),
                Note::Unanswered((actor, message)) => {
                    (format!("is not quiet: `{actor}` has not finished handling `{message}`"), blocking)
                }
                Note::AwaitsStop(site) => (format!("waits at {} until the job is asked to stop", line_of(site)), None),
            };
            Wait { text, since: since.unwrap_or(0), relevance: since.map_or(Relevance::Expected, |_| Relevance::Cause) }
        })
    }
}
