//! Hands one multicast to an array's elements on this rank, in the order of their indices, and combines their replies.
//!
//! An idle element is called at once, and a reply that its handler returns is folded at once. That needs no queue, no
//! allocation and no request for each element. A busy element gets the message in its queue. The replies after a late
//! one are kept until it has come, so the result does not depend on which elements were busy.

use std::iter::Peekable;
use std::rc::Rc;

use tokio::time::Instant;

use super::element::ArrayElement;
use super::inbox::{ArrayShared, QueuedMessage, SharedMessage};
use super::local_elements::LocalElements;
use crate::actors::multicast::{Awaited, IndexIter, Indices, expect_reply};
use crate::base::{Error, Result};
use crate::bridge::{Address, Header, PROBE, Parcel, RankStatus, ReplyFold, RequestId};
use crate::remote::{ImmediateReply, MAX_TIME};

/// Unless each element is timed, the clock is read after 1, 2, 4 and so on elements, and at least this often.
const UNTIMED: usize = 128;

enum KeptReply {
    Ready(Result<Parcel>),
    Awaited(Awaited),
}

/// The replies of one rank's elements to a reduction.
pub(super) struct LocalReplies {
    /// The replies before the first late or failed one, or the error of combining them.
    total: Result<Box<dyn ReplyFold>>,
    kept: Vec<KeptReply>,
    /// The request that the next element gets. The element uses it up unless it replies at once.
    spare: Option<(RequestId, Awaited)>,
}

impl LocalReplies {
    #[inline(always)]
    fn request(&mut self, ArrayShared { rank_state, layout, .. }: &ArrayShared) -> RequestId {
        self.spare.get_or_insert_with(|| expect_reply(rank_state, Address::new(rank_state.handle.rank, layout.actor))).0
    }

    /// Takes the reply to the last request, or notes that it is still to come.
    #[inline(always)]
    fn take(&mut self, ImmediateReply { parcel, outcome }: &mut ImmediateReply) {
        if !self.kept.is_empty() || !matches!(outcome, Some(Ok(()))) {
            return self.keep(parcel, outcome.take());
        }
        *outcome = None;
        self.add(Ok(parcel));
    }

    #[inline(never)]
    fn keep(&mut self, parcel: &mut Parcel, outcome: Option<Result<()>>) {
        match outcome {
            Some(outcome) => self.kept.push(KeptReply::Ready(outcome.map(|()| std::mem::take(parcel)))),
            None => self.kept.extend(self.spare.take().map(|(_, reply)| KeptReply::Awaited(reply))),
        }
    }

    #[inline(always)]
    fn add(&mut self, reply: Result<&mut Parcel>) {
        if let Ok(total) = &mut self.total
            && let Err(error) = reply.and_then(|reply| total.add(reply))
        {
            self.total = Err(error);
        }
    }

    /// Waits for all replies, even after an error.
    pub async fn combined(mut self) -> Result<Option<Parcel>> {
        for kept in std::mem::take(&mut self.kept) {
            let mut reply = match kept {
                KeptReply::Ready(reply) => reply,
                KeptReply::Awaited(reply) => reply.await.map_err(|_| Error::ended())?,
            };
            self.add(reply.as_mut().map_err(|error| error.clone()));
        }
        self.total?.finish()
    }
}

pub(super) struct FanOut {
    post: Rc<SharedMessage>,
    indices: Peekable<IndexIter>,
    /// `None` unless the multicast is a reduction.
    replies: Option<LocalReplies>,
    /// Whether [`ArrayShared::call`] has this multicast, with a request that no queued message has.
    has_call: bool,
}

impl FanOut {
    pub fn new(common: &ArrayShared, post: SharedMessage, indices: Indices, is_reduction: bool) -> Self {
        let fold = || common.element_type.fold(Header::of(&post.parcel.record).method);
        let replies = is_reduction.then(|| LocalReplies { total: Ok(fold()), kept: Vec::new(), spare: None });
        Self { post: Rc::new(post), indices: indices.into_iter().peekable(), replies, has_call: false }
    }

    /// Returns the message for the next element.
    fn entry(&mut self, common: &ArrayShared) -> QueuedMessage {
        QueuedMessage { post: self.post.clone(), request: self.replies.as_mut().map(|replies| replies.request(common)) }
    }

    #[inline(always)]
    fn take_reply(&mut self, common: &ArrayShared) {
        if let Some(replies) = &mut self.replies {
            replies.take(&mut common.call.borrow_mut().reply);
        }
    }

    #[inline(never)]
    fn queue(&mut self, common: &ArrayShared, give: impl FnOnce(QueuedMessage)) {
        give(self.entry(common));
        self.take_reply(common);
        self.has_call = false;
    }

    /// The call's message stays the same for as long as the elements reply at once.
    #[inline(always)]
    fn call(&mut self, common: &ArrayShared, status: &RankStatus, element: &mut ArrayElement) {
        if !self.has_call || self.replies.as_ref().is_some_and(|replies| replies.spare.is_none()) {
            self.prepare_call(common);
        }
        match element.call(common, status) {
            true => self.take_reply(common),
            false => self.queue(common, |entry| element.take(entry, None)),
        }
    }

    #[inline(never)]
    fn prepare_call(&mut self, common: &ArrayShared) {
        let entry = self.entry(common);
        let header = entry.header();
        common.call.borrow_mut().message = Some((entry.post, header));
        self.has_call = true;
    }

    /// Queues the message for all remaining elements.
    pub fn queue_all(&mut self, local_elements: &LocalElements) {
        while let Some(index) = self.indices.next() {
            self.queue(&local_elements.common, |entry| local_elements.sort(index, entry, None));
        }
    }

    /// Goes on for one time slice. Returns true if every element has the message, and the slice has time left.
    pub fn advance(&mut self, local_elements: &LocalElements) -> bool {
        let LocalElements { common, run_queue, elements, .. } = local_elements;
        // The compiler would follow these pointers again for each element.
        let common: &ArrayShared = common;
        let status: &RankStatus = &common.rank_state.handle;
        let unfinished = &*common.unfinished;
        let run_queue = &**run_queue;
        let is_probe = Header::of(&self.post.parcel.record).method == PROBE;
        let start = Instant::now();
        let mut now = start;
        let mut count = 0_usize;
        while let Some(&first) = self.indices.peek() {
            // The elements of a contiguous section are found without a search for each.
            for (index, element) in elements.borrow_mut().range_mut(first..) {
                if self.indices.next_if_eq(index).is_none() {
                    break;
                }
                // The simulator takes each way at random.
                if !element.can_be_called() || unfinished.is_full() || run_queue.one_in(2) {
                    self.queue(common, |entry| element.take(entry, None));
                } else if !is_probe {
                    self.call(common, status, element);
                }
                count += 1;
                if common.is_timed {
                    now = element.end_slice(common, now);
                } else if count.is_power_of_two() || count.is_multiple_of(UNTIMED) {
                    now = Instant::now();
                } else {
                    continue;
                }
                if now - start > MAX_TIME || run_queue.one_in(8) {
                    return false;
                }
            }
            if self.indices.next_if_eq(&first).is_some() {
                self.queue(common, |entry| local_elements.sort(first, entry, None));
            }
        }
        true
    }

    pub fn finish(&mut self, common: &ArrayShared) -> Option<LocalReplies> {
        common.call.borrow_mut().message = None;
        let mut replies = self.replies.take()?;
        replies.spare.take().inspect(|&(request, _)| common.rank_state.bridge().outbound.withdraw(request));
        Some(replies)
    }
}
