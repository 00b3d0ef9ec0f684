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
    pub fn fail(&mut self, rank_state: &RankState, of: ActorType, error: &Error) {
        let Bridge { inbound, outbound, .. } = &mut *rank_state.bridge();
        self.replies.drain(..).for_each(|(to, request, _)| outbound.reply(to, request, Err(error.clone())));
        for (method, count) in std::mem::take(&mut self.unanswered) {
            of.message(method)
                .inspect(|listed| inbound.add_lost(&listed.names, count, format_args!("an entity: {error}")));
        }
    }
}

/// Takes the replies of an entity's handlers, also of those that end after the entity's time slice.
pub(super) struct HeldReplies {
    handle: Arc<RankHandle>,
    waker: Waker,
    state: Mutex<Holding>,
}

#[derive(Default)]
struct Holding {
    replies: Vec<(Rank, RequestId, Parcel)>,
    /// Whether the entity is running, and so need not be woken for a reply.
    is_running: bool,
    /// Why the state that these handlers have changed was discarded.
    failure: Option<Error>,
}

impl HeldReplies {
    pub fn new(handle: &Arc<RankHandle>, waker: Waker) -> Arc<Self> {
        Arc::new(Self { handle: handle.clone(), waker, state: Mutex::default() })
    }

    pub fn set_running(&self, is_running: bool) {
        lock(&self.state).is_running = is_running;
    }

    pub fn move_to(&self, outcomes: &mut Outcomes) {
        outcomes.replies.append(&mut lock(&self.state).replies);
    }

    /// Turns all later replies into this error.
    pub fn void(&self, error: &Error) {
        lock(&self.state).failure = Some(error.clone());
    }
}

impl ReplyHolder for HeldReplies {
    fn hold(&self, to: Rank, request: RequestId, reply: Parcel) {
        let state = &mut *lock(&self.state);
        if let Some(error) = state.failure.clone() {
            return self.handle.with_bridge(move |bridge| bridge.outbound.reply(to, request, Err(error)));
        }
        state.replies.push((to, request, reply));
        if !state.is_running {
            self.waker.wake_by_ref();
        }
    }
}
