//! An actor's queue of remote messages, outside its mailbox.
//!
//! actix's mailbox is slow for one message at a time, and cannot keep the order when a batch is interrupted. So
//! messages stay here, encoded, and one [`Wake`] goes through the mailbox to have the actor drain some. The actor may
//! live on another arbiter, hence the locks; each is taken once for a batch.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use actix::{Addr, Message};
use bytes::Bytes;
use tokio::time::Instant;

use super::{Delivery, Pausing, Remote};
use crate::bridge::{ActorId, Address, Header};
use crate::rank::Rank;
use crate::runtime::Home;
use crate::sync::lock;

/// One drain ends after this many messages or this long, so that other actors get their turn.
const DRAIN_MESSAGES: u32 = 4096;
const DRAIN_TIME: Duration = Duration::from_micros(200);

/// An idle inbox keeps no more memory than this, twice.
const KEPT_BYTES: usize = 64 << 10;

/// Wakes an actor. It holds a strong `Addr`, which keeps the actor alive.
pub(crate) struct Tenant(Box<dyn Fn(Wake) + Send>);

impl Tenant {
    pub fn new<A: Remote>(addr: Addr<A>) -> Self {
        Self(Box::new(move |wake| A::wake(&addr, wake)))
    }
}

/// Records end to end, in runs from one sender each.
#[derive(Default)]
struct Pile {
    bytes: Vec<u8>,
    /// The sender of each run, and where it ends.
    runs: VecDeque<(Rank, usize)>,
    attachments: VecDeque<Bytes>,
    read: usize,
}

impl Pile {
    /// Takes the next record, and moves its attachments to `attachments`.
    #[inline]
    fn pop(&mut self, attachments: &mut VecDeque<Bytes>) -> Option<(Rank, Header, &[u8])> {
        let &(sender, end) = self.runs.front()?;
        let (start, header) = (self.read, Header::of(&self.bytes[self.read..]));
        self.read += header.record_length();
        if self.read == end {
            self.runs.pop_front();
        }
        if header.attachments() > 0 {
            attachments.extend(self.attachments.drain(..header.attachments()));
        }
        Some((sender, header, &self.bytes[start..self.read]))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    /// The name has not been created yet.
    #[default]
    Held,
    Idle,
    /// A `Wake` exists or is due, and the rank is not quiet.
    Awake,
}

#[derive(Default)]
struct Front {
    arriving: Pile,
    phase: Phase,
    /// `None` before the actor starts and after it stops.
    tenant: Option<Tenant>,
}

pub(crate) struct Inbox {
    pub actor: ActorId,
    pub(super) home: Arc<Home>,
    front: Mutex<Front>,
    /// The older messages. Locked for the whole of a drain, while the bridge goes on adding to the front.
    back: Mutex<Pile>,
}

impl Inbox {
    pub fn new(home: Arc<Home>, actor: ActorId) -> Arc<Self> {
        Arc::new(Self { actor, home, front: Mutex::default(), back: Mutex::default() })
    }

    pub fn open(self: &Arc<Self>, tenant: Tenant) {
        let mut front = lock(&self.front);
        (front.tenant, front.phase) = (Some(tenant), Phase::Idle);
        if !front.arriving.runs.is_empty() {
            self.rouse(&mut front);
        }
    }

    #[inline]
    pub fn push(self: &Arc<Self>, sender: Rank, records: &[u8], attachments: impl Iterator<Item = Bytes>) {
        let mut front = lock(&self.front);
        let pile = &mut front.arriving;
        pile.bytes.extend_from_slice(records);
        pile.runs.push_back((sender, pile.bytes.len()));
        pile.attachments.extend(attachments);
        if front.phase == Phase::Idle {
            self.rouse(&mut front);
        }
    }

    fn rouse(self: &Arc<Self>, front: &mut Front) {
        front.phase = Phase::Awake;
        self.home.hold();
        self.post(front);
    }

    /// Continues a drain that gave way.
    pub fn wake(self: &Arc<Self>) {
        self.post(&lock(&self.front));
    }

    fn post(self: &Arc<Self>, front: &Front) {
        let wake = Wake(Some(self.clone()));
        if let Some(Tenant(post)) = &front.tenant {
            post(wake);
        }
    }

    /// The sender of the first message that waits for this name to be created.
    pub fn first_held(&self) -> Option<Rank> {
        let front = lock(&self.front);
        front.arriving.runs.front().filter(|_| front.phase == Phase::Held).map(|&(sender, _)| sender)
    }

    /// Lets go of the actor, and passes each unhandled record to `each`, with the size of its attachments.
    pub fn clear(&self, mut each: impl FnMut(Rank, &[u8], u64)) {
        let Front { arriving, phase, tenant } =
            std::mem::replace(&mut *lock(&self.front), Front { phase: Phase::Idle, ..Front::default() });
        drop(tenant);
        // Only a failed job is torn down under a handler that still runs on another arbiter.
        let older = self.back.try_lock().map(|mut pile| std::mem::take(&mut *pile)).unwrap_or_default();
        let mut attachments = VecDeque::new();
        for mut pile in [older, arriving] {
            while let Some((sender, _, record)) = pile.pop(&mut attachments) {
                each(sender, record, attachments.drain(..).map(|bytes| bytes.len() as u64).sum());
            }
        }
        if phase == Phase::Awake {
            self.home.release();
        }
    }

    /// Swaps the empty `back` for what has arrived. If nothing has, the inbox is idle from now on.
    fn refill(&self, back: &mut Pile) -> bool {
        back.bytes.clear();
        back.read = 0;
        let mut front = lock(&self.front);
        if front.arriving.runs.is_empty() {
            front.phase = Phase::Idle;
            front.arriving.bytes.shrink_to(KEPT_BYTES);
            back.bytes.shrink_to(KEPT_BYTES);
            return false;
        }
        std::mem::swap(back, &mut front.arriving);
        true
    }

    fn return_credit(&self, (rank, cost): (Rank, u64)) {
        if cost > 0 {
            let flow = Address { rank, actor: self.actor };
            self.home.with_bridge(move |bridge| bridge.handled(flow, cost));
        }
    }

    /// True if the inbox is now idle.
    fn drain<A: Remote<Context: Pausing>>(self: &Arc<Self>, actor: &mut A, context: &mut A::Context) -> bool {
        let back = &mut *lock(&self.back);
        let (mut attachments, mut owed) = (VecDeque::new(), (Rank::ROOT, 0));
        let (mut count, mut clock) = (0_u32, None);
        let idle = loop {
            if context.is_pausing() {
                break false;
            }
            if back.runs.is_empty() && !self.refill(back) {
                break true;
            }
            // The clock is read ever more rarely, and never for a lone message.
            if count.is_power_of_two() {
                let now = Instant::now();
                if count == DRAIN_MESSAGES || now - *clock.get_or_insert(now) > DRAIN_TIME {
                    break false;
                }
            }
            count += 1;
            let (sender, header, record) = back.pop(&mut attachments).expect("the pile was just filled");
            if sender != owed.0 {
                self.return_credit(std::mem::replace(&mut owed, (sender, 0)));
            }
            owed.1 += header.cost(&attachments);
            actor.dispatch(context, Delivery { inbox: self, sender, header, record, attachments: &mut attachments });
        };
        self.return_credit(owed);
        idle
    }
}

/// Has an actor drain its inbox.
///
/// actix drops the envelopes of a stopped actor, so one that is dropped unhandled means that the actor is gone.
#[doc(hidden)]
pub struct Wake(Option<Arc<Inbox>>);

impl Message for Wake {
    type Result = ();
}

impl Wake {
    pub fn drain<A: Remote<Context: Pausing>>(mut self, actor: &mut A, context: &mut A::Context) {
        let Some(inbox) = self.0.take() else { return };
        if inbox.drain(actor, context) {
            inbox.home.release();
        } else {
            // Posted from here, it would be handled before any other task has run.
            inbox.home.clone().with_bridge(|bridge| bridge.resume_later(inbox));
        }
    }
}

impl Drop for Wake {
    fn drop(&mut self) {
        if let Some(inbox) = self.0.take() {
            inbox.home.clone().send_errand(Box::new(move |bridge| bridge.evict(&inbox)));
        }
    }
}
