//! What stall reports must know, and no table of the bridge's holds. Any thread can leave a note.

use std::sync::Mutex;

use slab::Slab;

use super::wait::{Relevance, Wait};
use crate::base::{HandlerNames, Site, line_of, lock};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Note {
    /// The user holds the job.
    Guard(Site),
    /// A handler has returned a future.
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

    /// A hold is worth a warning only while a wave waits for this rank, as it has since `blocking`.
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
