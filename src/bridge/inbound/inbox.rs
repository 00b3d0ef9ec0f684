//! An actor's queue of remote messages, outside its actix mailbox.
//!
//! actix's mailbox is slow for one message at a time, and cannot keep the order when a batch is interrupted. So
//! messages stay here, encoded, and the actor is woken to read some. The queue is double-buffered, so
//! that messages can arrive while a handler runs. If the actor may live on another arbiter, each buffer has a lock,
//! which is taken once for a batch.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;

use super::sharing::{AnyThread, RankThreadOnly, Sharing};
use super::unfinished::Unfinished;
use crate::base::Rank;
use crate::bridge::codec::{Attachments, Header, records};
use crate::bridge::status::RankStatus;

/// An idle inbox keeps at most this much capacity in each of its two buffers.
const KEPT_BYTES: usize = 64 << 10;

/// The method of the message that unpublishes an address. No actor lists this many message types.
pub(crate) const UNPUBLISH: u16 = u16::MAX;

/// The method of a request that an element of an array answers when it stops.
pub(crate) const WATCH: u16 = u16::MAX - 1;

/// The method of a multicast that no handler sees. Its replies only show how far the members have got.
pub(crate) const PROBE: u16 = u16::MAX - 2;

/// Records end to end, in runs from one sender each.
#[derive(Default)]
struct RecordQueue {
    bytes: Vec<u8>,
    /// The sender of each run, and where it ends.
    runs: VecDeque<(Rank, usize)>,
    attachments: Attachments,
    read: Cell<usize>,
    /// Whether a thread of a pool has taken the [`UNPUBLISH`] message.
    is_unpublished: bool,
}

impl RecordQueue {
    #[inline(always)]
    fn pop(&mut self) -> Option<Popped<'_>> {
        let &(sender, end) = self.runs.front()?;
        let run = &self.bytes[self.read.get()..end];
        let header = Header::of(run);
        let (record, records) = run.split_at(header.record_length());
        self.read.set(end - records.len());
        if records.is_empty() {
            self.runs.pop_front();
        }
        let attachments = self.attachments.take_first(header.attachments());
        Some(Popped { sender, header, record, attachments, following: Following { records, read: &self.read } })
    }
}

/// A message that has been taken from an inbox.
pub(crate) struct Popped<'a> {
    pub sender: Rank,
    pub header: Header,
    pub record: &'a [u8],
    pub attachments: Attachments,
    pub following: Following<'a>,
}

/// The rest of the run from which a message has been taken.
#[derive(Clone, Copy)]
pub(crate) struct Following<'a> {
    records: &'a [u8],
    read: &'a Cell<usize>,
}

impl<'a> Following<'a> {
    /// Takes the next record from the inbox if it has this header, which must count no attachments. The last record is
    /// never taken, since its run has to end with it.
    #[inline(always)]
    pub fn pop_alike(&mut self, header: Header) -> Option<&'a [u8]> {
        let (record, records) = self.records.split_at_checked(header.record_length())?;
        (!records.is_empty() && record.starts_with(bytemuck::bytes_of(&header))).then_some(())?;
        self.records = records;
        self.read.update(|read| read + record.len());
        Some(record)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum InboxState {
    /// The actor has not been created yet, or has stopped.
    #[default]
    Shut,
    Idle,
    /// The actor has been woken, and the inbox holds the rank so that it is not quiescent.
    Awake,
}

#[derive(Default)]
struct Front {
    arriving: RecordQueue,
    state: InboxState,
}

pub(crate) struct Inbox<S: Sharing> {
    status: Arc<RankStatus>,
    /// The handlers that have begun on this inbox's messages, and have not replied yet.
    pub unfinished: Arc<Unfinished>,
    front: S::Lock<Front>,
    /// The older messages. A reader keeps this locked, while the bridge goes on adding to the front.
    back: S::Lock<RecordQueue>,
}

impl<S: Sharing> Inbox<S> {
    pub fn new(status: Arc<RankStatus>) -> Arc<Self> {
        let unfinished = Arc::new(Unfinished::new(status.queue_limit));
        Arc::new(Self { status, unfinished, front: Default::default(), back: Default::default() })
    }

    #[inline]
    pub fn reader(&self) -> InboxReader<'_, S> {
        InboxReader { inbox: self, back: S::lock(&self.back), has_become_idle: false }
    }

    /// Returns true if the actor has to be woken.
    pub fn open(&self) -> bool {
        let mut front = S::lock(&self.front);
        front.state = InboxState::Idle;
        !front.arriving.runs.is_empty() && self.wake(&mut front)
    }

    /// Returns true if the actor has to be woken.
    #[inline]
    pub fn push(&self, sender: Rank, records: &[u8], attachments: Attachments) -> bool {
        let mut front = S::lock(&self.front);
        let queue = &mut front.arriving;
        queue.bytes.extend_from_slice(records);
        queue.runs.push_back((sender, queue.bytes.len()));
        queue.attachments.append(attachments);
        self.wake(&mut front)
    }

    #[inline]
    fn wake(&self, front: &mut Front) -> bool {
        let was_idle = front.state == InboxState::Idle;
        if was_idle {
            front.state = InboxState::Awake;
            self.status.hold();
        }
        was_idle
    }

    /// Returns the sender of the first message that waits for its actor to be created.
    pub fn first_held(&self) -> Option<Rank> {
        let front = S::lock(&self.front);
        front.arriving.runs.front().filter(|_| front.state == InboxState::Shut).map(|&(sender, _)| sender)
    }

    /// Counts the queued messages, except those that another thread is reading.
    pub fn len(&self) -> usize {
        let count = |queue: &RecordQueue| records(&queue.bytes[queue.read.get()..]).count();
        let older = S::try_lock(&self.back).map_or(0, |back| count(&back));
        older + count(&S::lock(&self.front).arriving)
    }

    pub fn is_awake(&self) -> bool {
        S::lock(&self.front).state == InboxState::Awake
    }

    /// Shuts the inbox of an actor that has stopped, and passes each unhandled record to `each`.
    pub fn shut(&self, mut each: impl FnMut(Rank, &[u8], Attachments)) {
        let Front { arriving, state } = std::mem::take(&mut *S::lock(&self.front));
        let older = std::mem::take(&mut *S::lock(&self.back));
        for mut queue in [older, arriving] {
            while let Some(Popped { sender, record, attachments, .. }) = queue.pop() {
                each(sender, record, attachments);
            }
        }
        if state == InboxState::Awake {
            self.status.release();
        }
    }

    /// Copies the next message to `record`, for one thread of a pool. Only the thread that received the actix envelope
    /// may refill the back buffer or let the inbox become idle.
    pub fn take_one(&self, has_envelope: bool, record: &mut Vec<u8>) -> Option<(Rank, Header, Attachments)> {
        let mut reader = self.reader();
        if reader.back.is_unpublished || reader.back.runs.is_empty() && !has_envelope || !reader.has_next() {
            return None;
        }
        let Popped { sender, header, record: bytes, attachments, .. } = reader.pop()?;
        bytes.clone_into(record);
        reader.back.is_unpublished = header.method == UNPUBLISH;
        Some((sender, header, attachments))
    }
}

/// An inbox of either kind.
#[derive(Clone)]
pub(crate) enum AnyInbox {
    Hosted(Arc<Inbox<RankThreadOnly>>),
    Published(Arc<Inbox<AnyThread>>),
}

/// Evaluates an expression with the [`Inbox`] in an [`AnyInbox`].
macro_rules! with_inbox {
    ($any:expr, |$inbox:ident| $work:expr) => {
        match &$any {
            AnyInbox::Hosted($inbox) => $work,
            AnyInbox::Published($inbox) => $work,
        }
    };
}
pub(super) use with_inbox;

pub(crate) struct InboxReader<'a, S: Sharing> {
    inbox: &'a Inbox<S>,
    back: S::Guard<'a, RecordQueue>,
    /// Whether this reader has taken over the inbox's hold, which it releases when it is dropped.
    has_become_idle: bool,
}

impl<S: Sharing> InboxReader<'_, S> {
    /// If there is no message, the inbox becomes idle, and the next message wakes the actor again.
    #[inline(always)]
    pub fn has_next(&mut self) -> bool {
        !self.back.runs.is_empty() || self.refill()
    }

    /// Swaps the empty back buffer for what has arrived. Returns false if nothing has.
    #[inline]
    fn refill(&mut self) -> bool {
        self.back.bytes.clear();
        self.back.read.set(0);
        let mut front = S::lock(&self.inbox.front);
        if front.arriving.runs.is_empty() {
            front.arriving.bytes.shrink_to(KEPT_BYTES);
            self.back.bytes.shrink_to(KEPT_BYTES);
            if front.state == InboxState::Awake {
                front.state = InboxState::Idle;
                // A message may have woken the inbox, and taken a second hold, since an earlier call made it idle.
                if std::mem::replace(&mut self.has_become_idle, true) {
                    self.inbox.status.release();
                }
            }
            return false;
        }
        std::mem::swap(&mut *self.back, &mut front.arriving);
        true
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Popped<'_>> {
        self.back.pop()
    }
}

impl<S: Sharing> Drop for InboxReader<'_, S> {
    #[inline]
    fn drop(&mut self) {
        if self.has_become_idle {
            self.inbox.status.release();
        }
    }
}
