//! The outcomes of an entity's messages, which count only once the state that they left is safe.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use crate::base::{Error, Rank, lock};
use crate::bridge::{ActorType, Bridge, Parcel, RequestId};
use crate::rank::{RankHandle, RankState};
use crate::remote::ReplyHolder;

#[derive(Default)]
pub(super) struct Outcomes {
    replies: Vec<(Rank, RequestId, Parcel)>,
    /// The number of messages that asked for no reply, by their method.
    unanswered: BTreeMap<u16, u64>,
}

impl Outcomes {
    pub fn is_empty(&self) -> bool {
        self.replies.is_empty() && self.unanswered.is_empty()
    }

    pub fn add_unanswered(&mut self, method: u16, count: u64) {
        *self.unanswered.entry(method).or_default() += count;
    }

    pub fn append(&mut self, later: &mut Self) {
        self.replies.append(&mut later.replies);
        while let Some((method, count)) = later.unanswered.pop_first() {
            self.add_unanswered(method, count);
        }
    }

    pub fn confirm(&mut self, rank_state: &RankState) {
        self.unanswered.clear();
        for (to, request, reply) in self.replies.drain(..) {
            rank_state.bridge().outbound.reply(to, request, Ok(reply));
        }
    }

    /// Fails the requests, and counts the other messages as lost.
    pub fn fail(self, handle: &RankHandle, of: ActorType, error: &Error) {
        let error = error.clone();
        handle.with_bridge(move |Bridge { inbound, outbound, .. }| {
            self.replies.into_iter().for_each(|(to, request, _)| outbound.reply(to, request, Err(error.clone())));
            for (listed, count) in
                self.unanswered.into_iter().filter_map(|(method, count)| Some((of.message(method)?, count)))
            {
                inbound.add_lost(&listed.names, count, format_args!("an entity: {error}"));
            }
        });
    }
}

/// Takes the replies of an entity's handlers, also of those that end after the entity's time slice.
pub(super) struct HeldReplies {
    handle: Arc<RankHandle>,
    of: ActorType,
    waker: Waker,
    state: Mutex<Holding>,
}

#[derive(Default)]
struct Holding {
    outcomes: Outcomes,
    /// Whether the entity is running, and so need not be woken for a reply.
    is_running: bool,
    /// Why the state that these handlers have changed was discarded.
    failure: Option<Error>,
}

impl HeldReplies {
    pub fn new(handle: &Arc<RankHandle>, of: ActorType, waker: Waker) -> Arc<Self> {
        Arc::new(Self { handle: handle.clone(), of, waker, state: Mutex::default() })
    }

    pub fn set_running(&self, is_running: bool) {
        lock(&self.state).is_running = is_running;
    }

    pub fn move_to(&self, outcomes: &mut Outcomes) {
        outcomes.append(&mut lock(&self.state).outcomes);
    }

    /// Fails what is held, and all that comes later.
    pub fn void(&self, error: &Error) {
        self.change(|state| state.failure = Some(error.clone()));
    }

    #[inline]
    fn change(&self, change: impl FnOnce(&mut Holding)) {
        let state = &mut *lock(&self.state);
        change(state);
        match &state.failure {
            Some(error) => std::mem::take(&mut state.outcomes).fail(&self.handle, self.of, error),
            None if state.is_running => {}
            None => self.waker.wake_by_ref(),
        }
    }
}

impl ReplyHolder for HeldReplies {
    fn hold(&self, to: Rank, request: RequestId, reply: Parcel) {
        self.change(|state| state.outcomes.replies.push((to, request, reply)));
    }

    fn hold_unanswered(&self, method: u16) {
        self.change(|state| state.outcomes.add_unanswered(method, 1));
    }
}
