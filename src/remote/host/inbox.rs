//! An actor's queue of remote messages, outside its mailbox.
//!
//! actix's mailbox is slow for one message at a time, and cannot keep the order when a batch is interrupted. So
//! messages stay here, encoded, and the actor is woken to drain some. It may live on another arbiter, hence the
//! locks; each is taken once for a batch.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::time::Instant;

use super::delivery::{Delivery, Pausing};
use super::unfinished::Unfinished;
use crate::base::{Rank, lock};
use crate::bridge::{ActorId, Address, Attachments, Header, RequestId};
use crate::rank::{Hold, RankHandle};
use crate::remote::traits::Remote;
use crate::runtime::contained_panic;

/// One drain ends after this many messages or this long, so that other actors get their turn.
const DRAIN_MESSAGES: u32 = 4096;
const DRAIN_TIME: Duration = Duration::from_micros(200);

/// An idle inbox keeps no more memory than this, twice.
const KEPT_BYTES: usize = 64 << 10;

/// The method of the message that ends an address. No actor lists so many.
pub(crate) const UNPUBLISH: u16 = u16::MAX;
/// That of a request which an element of an array answers when it stops.
pub(crate) const WATCH: u16 = u16::MAX - 1;
/// That of a multicast which no handler sees. It only tells how far the members have got.
pub(crate) const PROBE: u16 = u16::MAX - 2;

/// How far a drain has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Drained {
    /// No message is left, and the actor is not waiting either.
    All,
    /// It has to be drained again.
    Some,
    /// The actor has too many unfinished handlers, and is woken when one ends.
    Saturated,
    /// It must never be drained again.
    Unpublished,
}

/// Records end to end, in runs from one sender each.
#[derive(Default)]
struct RecordQueue {
    bytes: Vec<u8>,
    /// The sender of each run, and where it ends.
    runs: VecDeque<(Rank, usize)>,
    attachments: Attachments,
    read: usize,
    /// A pool has taken the message that ends its address.
    is_unpublished: bool,
}

impl RecordQueue {
    #[inline(always)]
    fn pop(&mut self) -> Option<(Rank, Header, &[u8], Attachments)> {
        let &(sender, end) = self.runs.front()?;
        let (start, header) = (self.read, Header::of(&self.bytes[self.read..]));
        self.read += header.record_length();
        if self.read == end {
            self.runs.pop_front();
        }
        Some((sender, header, &self.bytes[start..self.read], self.attachments.take_first(header.attachments())))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum InboxState {
    /// There is no actor, yet or any more.
    #[default]
    Shut,
    Idle,
    /// The actor has been woken, and the rank is not quiet.
    Awake,
}

#[derive(Default)]
struct Front {
    arriving: RecordQueue,
    phase: InboxState,
}

pub(crate) struct Inbox {
    pub actor: ActorId,
    pub(crate) handle: Arc<RankHandle>,
    pub(crate) is_recorded: bool,
    /// What a trace adds to the names of a group's handlers.
    pub(crate) suffix: OnceLock<String>,
    pub unfinished: Arc<Unfinished>,
    front: Mutex<Front>,
    /// The older messages. Locked for the whole of a drain, while the bridge goes on adding to the front.
    back: Mutex<RecordQueue>,
}

impl Inbox {
    pub fn new(handle: Arc<RankHandle>, actor: ActorId) -> Arc<Self> {
        let unfinished = Arc::new(Unfinished::new(handle.job.settings.queue_limit));
        Self::create(handle.recorder().is_some(), handle, actor, unfinished)
    }

    /// One that stays empty, and is not recorded. It only gives a [`Delivery`] the way to answer.
    pub fn twin(&self, unfinished: &Arc<Unfinished>) -> Arc<Self> {
        Self::create(false, self.handle.clone(), self.actor, unfinished.clone())
    }

    fn create(is_recorded: bool, handle: Arc<RankHandle>, actor: ActorId, unfinished: Arc<Unfinished>) -> Arc<Self> {
        let (suffix, front, back) = Default::default();
        Arc::new(Self { actor, handle, is_recorded, suffix, unfinished, front, back })
    }

    /// True if the actor has to be woken.
    pub fn open(&self) -> bool {
        let mut front = lock(&self.front);
        front.phase = InboxState::Idle;
        !front.arriving.runs.is_empty() && self.wake(&mut front)
    }

    /// True if the actor has to be woken.
    #[inline]
    pub fn push(&self, sender: Rank, records: &[u8], attachments: Attachments) -> bool {
        let mut front = lock(&self.front);
        let pile = &mut front.arriving;
        pile.bytes.extend_from_slice(records);
        pile.runs.push_back((sender, pile.bytes.len()));
        pile.attachments.append(attachments);
        self.wake(&mut front)
    }

    #[inline]
    fn wake(&self, front: &mut Front) -> bool {
        let was_idle = front.phase == InboxState::Idle;
        if was_idle {
            front.phase = InboxState::Awake;
            self.handle.hold();
        }
        was_idle
    }

    /// The sender of the first message that waits for this name to be created.
    pub fn first_held(&self) -> Option<Rank> {
        let front = lock(&self.front);
        front.arriving.runs.front().filter(|_| front.phase == InboxState::Shut).map(|&(sender, _)| sender)
    }

    pub fn is_awake(&self) -> bool {
        lock(&self.front).phase == InboxState::Awake
    }

    /// Called from a `Drop`, which may run while the bridge is in use.
    pub(crate) fn actor_stopped(&self) {
        let actor = self.actor;
        self.handle.send_command(Box::new(move |bridge| bridge.evict(actor)));
    }

    /// Passes each unhandled record to `each`. The actor has stopped.
    pub fn shut(&self, mut each: impl FnMut(Rank, &[u8], Attachments)) {
        let Front { arriving, phase } = std::mem::take(&mut *lock(&self.front));
        let older = std::mem::take(&mut *lock(&self.back));
        for mut pile in [older, arriving] {
            while let Some((sender, _, record, attachments)) = pile.pop() {
                each(sender, record, attachments);
            }
        }
        if phase == InboxState::Awake {
            self.handle.release();
        }
    }

    /// Swaps the empty `back` for what has arrived. If nothing has, gives the phase that has just ended.
    #[inline]
    fn refill(&self, back: &mut RecordQueue) -> Result<(), InboxState> {
        back.bytes.clear();
        back.read = 0;
        let mut front = lock(&self.front);
        if front.arriving.runs.is_empty() {
            front.arriving.bytes.shrink_to(KEPT_BYTES);
            back.bytes.shrink_to(KEPT_BYTES);
            let next = if front.phase == InboxState::Shut { InboxState::Shut } else { InboxState::Idle };
            return Err(std::mem::replace(&mut front.phase, next));
        }
        std::mem::swap(back, &mut front.arriving);
        Ok(())
    }

    /// Handles some messages.
    pub(crate) fn drain<A: Remote<Context: Pausing>>(
        self: &Arc<Self>,
        actor: &mut A,
        context: &mut A::Context,
    ) -> Drained {
        let back = &mut *lock(&self.back);
        let mut debts = PendingCredit { inbox: self, sender: Rank::ROOT, credit: 0, reply: None };
        let (mut count, mut clock) = (0_u32, None);
        let (drained, ended) = loop {
            if context.is_pausing() {
                break (Drained::Some, None);
            }
            if back.runs.is_empty()
                && let Err(phase) = self.refill(back)
            {
                break (Drained::All, Some(phase));
            }
            if self.unfinished.is_full() {
                self.unfinished.note_refusal(self.handle.clock.now());
                break (Drained::Saturated, None);
            }
            // The clock is read ever more rarely, and never for a lone message.
            if count.is_power_of_two() {
                let now = Instant::now();
                if count == DRAIN_MESSAGES || now - *clock.get_or_insert(now) > DRAIN_TIME {
                    break (Drained::Some, None);
                }
            }
            count += 1;
            let (sender, header, record, attachments) = back.pop().expect("the pile was just filled");
            debts.add(sender, header.cost() + attachments.size());
            if header.method == UNPUBLISH {
                // The inbox stays awake until it is shut, so nothing wakes the actor for what is left.
                self.actor_stopped();
                break (Drained::Unpublished, None);
            }
            debts.reply = header.request();
            actor.dispatch(context, Delivery { inbox: self, sender, header, record, attachments });
            debts.reply = None;
        };
        drop(debts);
        if ended == Some(InboxState::Awake) {
            self.handle.release();
        }
        drained
    }

    /// The same for one thread of a pool. No lock is held while a handler runs.
    ///
    /// An inbox that is awake has exactly one envelope under way. A thread that gets it and finds a message has the
    /// next envelope posted before it begins, so that an idle thread can take the next message meanwhile.
    pub(crate) fn drain_shared<A: Remote<Context: Pausing>>(self: &Arc<Self>, actor: &mut A, context: &mut A::Context) {
        let _hold = Hold::new(&self.handle);
        let mut debts = PendingCredit { inbox: self, sender: Rank::ROOT, credit: 0, reply: None };
        let (start, mut record) = (Instant::now(), Vec::new());
        for has_envelope in std::iter::once(true).chain(std::iter::repeat(false)) {
            let Some((sender, header, attachments)) = self.take_one(has_envelope, &mut record) else { break };
            debts.add(sender, header.cost() + attachments.size());
            if header.method == UNPUBLISH {
                return self.actor_stopped();
            }
            if has_envelope {
                let id = self.actor;
                self.handle.with_bridge(move |bridge| bridge.resume_later(id));
            }
            actor.dispatch(context, Delivery { inbox: self, sender, header, record: &record, attachments });
            if context.is_pausing() || start.elapsed() > DRAIN_TIME {
                break;
            }
        }
    }

    /// Copies the next message to `record`. Only the thread that has the envelope lets the inbox fall idle.
    fn take_one(&self, has_envelope: bool, record: &mut Vec<u8>) -> Option<(Rank, Header, Attachments)> {
        let back = &mut *lock(&self.back);
        if back.is_unpublished || back.runs.is_empty() && !has_envelope {
            return None;
        }
        if back.runs.is_empty()
            && let Err(phase) = self.refill(back)
        {
            if phase == InboxState::Awake {
                self.handle.release();
            }
            return None;
        }
        let (sender, header, bytes, attachments) = back.pop()?;
        bytes.clone_into(record);
        back.is_unpublished = header.method == UNPUBLISH;
        Some((sender, header, attachments))
    }
}

/// What a drain owes the sender of its last messages. It is paid also if a handler panics.
struct PendingCredit<'a> {
    inbox: &'a Inbox,
    sender: Rank,
    credit: u64,
    reply: Option<RequestId>,
}

impl PendingCredit<'_> {
    #[inline]
    fn add(&mut self, sender: Rank, cost: u64) {
        if sender != self.sender {
            self.return_credit();
            self.sender = sender;
        }
        self.credit += cost;
    }

    #[inline]
    fn return_credit(&mut self) {
        if let cost @ 1.. = std::mem::take(&mut self.credit) {
            let flow = Address { rank: self.sender, actor: self.inbox.actor };
            self.inbox.handle.with_bridge(move |bridge| bridge.handled(flow, cost));
        }
    }

    /// A panic that is not contained ends the job, and an answer would only be reported in its place.
    #[cold]
    fn refuse(&self, request: RequestId) {
        if let Some(panic) = contained_panic() {
            let (sender, panic) = (self.sender, panic.on_rank(self.inbox.handle.rank.0));
            self.inbox.handle.with_bridge(move |bridge| bridge.reply(sender, request, Err(panic)));
        }
    }
}

impl Drop for PendingCredit<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(request) = self.reply {
            self.refuse(request);
        }
        self.return_credit();
    }
}
