//! The streams whose source is this rank. Each has the queue and the window of the multicasts to one section.
//!
//! Flow control is end to end. Periodically a multicast asks for confirmation that all members have caught up with it,
//! and the source stops while a whole window is unconfirmed. A reduction does not ask, since its replies may wait for
//! later multicasts. Instead a *probe* follows it, which is a multicast that no handler sees. All streams of a rank
//! also share one larger window, since otherwise memory would grow with the number of streams.
//!
//! A stream to a group is *direct* until a multicast needs a relay. That multicast waits for all earlier ones to
//! arrive, and from then on the stream goes through the routers.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

use bytesize::ByteSize;
use tokio::sync::oneshot;

use super::delivery::{Acknowledgement, Awaited, MemberReplies};
use super::members::{Homes, Indices, Recipients};
use super::paths::{DirectPath, RelayedPath};
use super::route::Route;
use super::router::probe;
use crate::base::{Result, error, fingerprint};
use crate::bridge::{ActorId, Backpressure, OrderedQueue, Outbound, Parcel, SenderKind};
use crate::rank::RankState;

const WINDOW: u64 = 2 << 20;
const SHARED_WINDOW: u64 = 64 * WINDOW;
/// The cost of an open stream apart from its member list, on its source and on each rank that it reaches.
const COST_A_RANK: u64 = 4 << 10;
/// The cost of a multicast apart from its bytes, for each member on the rank that has the most members.
const COST_A_MEMBER: u64 = 64;
/// The memory that a waiting caller adds to a queued multicast.
const WAITER_BYTES: u64 = 256;
/// Streams that no section holds are closed whenever the number of new streams exceeds both this and half of all.
const KEPT: usize = 1024;

/// Who waits for a multicast.
pub(crate) enum Waiting {
    Nobody,
    ToLeave(oneshot::Sender<()>),
    ForReplies(oneshot::Sender<ReplySource>),
}

pub(crate) enum ReplySource {
    Combined(MemberReplies),
    Each(Vec<Awaited>),
    /// The reduction is in its stream's queue.
    Queued(oneshot::Receiver<Self>),
}

/// A multicast that has not left yet.
pub(crate) struct Payload {
    pub parcel: Parcel,
    pub route: Route,
    pub waiting: Waiting,
}

enum Item {
    Payload(Payload),
    /// Flushes the earlier items regardless of the window. The sender is notified when they have all arrived.
    Close(oneshot::Sender<()>),
    /// The bridge's gate holds back the later items until this flag is set.
    Gate(Rc<Cell<bool>>),
}

/// The totals over a rank's streams.
#[derive(Default)]
struct WindowPool {
    /// The cost of the multicasts that have left and are not confirmed.
    unconfirmed: u64,
    /// The part of `unconfirmed` for which no confirmation has been requested yet.
    unasked: u64,
    /// The queued bytes for which no caller waits.
    unwatched: u64,
    /// The queued bytes whose callers began to wait, even if they have since given up.
    awaited: u64,
    /// The streams that wait for room in the shared window.
    waiting: VecDeque<Weak<MulticastStream>>,
    /// How many streams have been opened.
    opened: u64,
}

impl WindowPool {
    /// Whether the callers of the waiting streams have given up. A stream from the middle is a sample of them all.
    fn is_abandoned(&self) -> bool {
        self.waiting.get(self.waiting.len() / 2).and_then(Weak::upgrade).is_some_and(|stream| stream.is_abandoned())
    }
}

#[derive(Default)]
struct State {
    queue: VecDeque<Item>,
    closes: usize,
    direct: Option<DirectPath>,
    /// Whether a multicast that was sent directly may still be in flight.
    has_sent_direct: bool,
    relayed: Option<RelayedPath>,
    is_closing: bool,
    is_waiting_for_pool: bool,
    /// The cost of the multicasts that have left and are not confirmed.
    unconfirmed: u64,
    /// The part of `unconfirmed` for which no confirmation has been requested yet.
    unasked: u64,
}

impl State {
    /// Whether a direct stream should switch to relays for this multicast. Switching waits for the members' credit, so
    /// while they have a backlog it is postponed until the window is full.
    fn switches_to_relays(&self, rank_state: &Rc<RankState>, route: Route, parcel: &Parcel) -> bool {
        self.direct.as_ref().is_some_and(|direct| {
            direct.others > 1
                && route.resolve(direct.others, parcel.cost() as usize) != Route::Direct
                && (!self.has_sent_direct
                    || self.unconfirmed + parcel.cost() >= WINDOW
                    || !direct.has_backlog(rank_state))
        })
    }
}

pub(crate) struct MulticastStream {
    whole: Recipients,
    pub members: Indices,
    queue: OrderedQueue,
    pool: Rc<RefCell<WindowPool>>,
    state: RefCell<State>,
}

impl MulticastStream {
    /// Must be called before each multicast, so that the gate can hold it back. Fails if the array has been closed.
    pub fn pass_gate(self: &Rc<Self>, rank_state: &Rc<RankState>, backpressure: Backpressure) -> Result<()> {
        if let Homes::Array(layout) = &self.whole.homes {
            layout.check_open()?;
        }
        let mut bridge = rank_state.bridge();
        if bridge.must_hold(self.queue, SenderKind::current, backpressure) {
            let stream = self.clone();
            let rank_state = rank_state.clone();
            let is_open = Rc::new(Cell::new(false));
            self.state.borrow_mut().queue.push_back(Item::Gate(is_open.clone()));
            let release = move |outbound: &mut Outbound| {
                is_open.set(true);
                outbound.port.defer(Box::new(move || stream.advance(&rank_state)));
            };
            bridge.drain.gate.hold(self.queue, Box::new(release));
        }
        Ok(())
    }

    /// Whether the callers of queued multicasts have given up, judged by one sample as in `Flow::is_abandoned`.
    fn is_abandoned(&self) -> bool {
        let queue = &self.state.borrow().queue;
        let has_left = queue.range(queue.len() / 2..).find_map(|item| match item {
            Item::Payload(Payload { waiting: Waiting::Nobody, .. }) => Some(false),
            Item::Payload(Payload { waiting: Waiting::ToLeave(sender), .. }) => Some(sender.is_closed()),
            Item::Payload(Payload { waiting: Waiting::ForReplies(sender), .. }) => Some(sender.is_closed()),
            Item::Close(_) | Item::Gate(_) => None,
        });
        has_left == Some(true)
    }

    fn has_queue(&self) -> bool {
        !self.state.borrow().queue.is_empty()
    }

    pub fn send(self: &Rc<Self>, rank_state: &Rc<RankState>, payload: Payload, type_name: &str) -> Result<()> {
        let mut pool = self.pool.borrow_mut();
        let limit = rank_state.handle.job.settings.queue_limit;
        if let Waiting::Nobody = payload.waiting {
            // A section that keeps up is not refused for another's sake.
            if pool.unwatched > limit && (pool.unconfirmed >= SHARED_WINDOW || self.has_queue()) {
                return Err(error!(
                    Limit,
                    "`multicast` has queued more than {} of `{type_name}` and other messages for a section whose members \
                     do not keep up; use `feed`, which waits, or raise RANKTOR_QUEUE_LIMIT",
                    ByteSize(limit)
                ));
            }
            pool.unwatched += payload.parcel.cost();
        } else if pool.awaited > limit && (self.is_abandoned() || !self.has_queue() && pool.is_abandoned()) {
            return Err(error!(
                Limit,
                "this `{type_name}` was not sent: more than {} is queued for sections whose members do not keep up, by \
                 callers that have timed out or dropped their futures; send less, or raise RANKTOR_QUEUE_LIMIT",
                ByteSize(limit)
            ));
        } else {
            pool.awaited += payload.parcel.cost() + WAITER_BYTES;
        }
        drop(pool);
        self.state.borrow_mut().queue.push_back(Item::Payload(payload));
        self.advance(rank_state);
        Ok(())
    }

    /// Sends a reduction. One over a group can usually bypass the queue.
    pub fn reduce(
        self: &Rc<Self>,
        rank_state: &Rc<RankState>,
        parcel: Parcel,
        route: Route,
        type_name: &str,
    ) -> Result<ReplySource> {
        let mut state = self.state.borrow_mut();
        let has_room = state.unconfirmed < WINDOW && self.pool.borrow().unconfirmed < SHARED_WINDOW;
        let is_next = state.queue.is_empty() && !state.is_closing && has_room;
        if state.direct.is_none() || !is_next || state.switches_to_relays(rank_state, route, &parcel) {
            drop(state);
            let (sender, receiver) = oneshot::channel();
            self.send(rank_state, Payload { parcel, route, waiting: Waiting::ForReplies(sender) }, type_name)?;
            return Ok(ReplySource::Queued(receiver));
        }
        let is_time_to_ask = self.spend(&mut state, parcel.cost() + COST_A_MEMBER);
        let awaited = state.direct.as_ref().expect("the stream has a direct path").ask(rank_state, parcel);
        if is_time_to_ask {
            self.probe(rank_state, &mut state);
        }
        drop(state);
        self.advance(rank_state);
        Ok(ReplySource::Each(awaited))
    }

    /// Charges a multicast to both windows. Returns true if it is time to ask for progress.
    fn spend(&self, state: &mut State, cost: u64) -> bool {
        // A member may be waiting for a later multicast to another section, so no one multicast fills the pool.
        let cost = cost.min(SHARED_WINDOW / 2);
        let mut pool = self.pool.borrow_mut();
        state.unconfirmed += cost;
        state.unasked += cost;
        pool.unconfirmed += cost;
        pool.unasked += cost;
        state.has_sent_direct = state.direct.is_some();
        state.unasked >= WINDOW / 4
    }

    /// Closes the stream, and returns a receiver that completes when all its multicasts have arrived. Returns `None` if
    /// the stream is closed already. A later multicast reopens it.
    fn close(self: &Rc<Self>, rank_state: &Rc<RankState>) -> Option<oneshot::Receiver<()>> {
        let mut state = self.state.borrow_mut();
        let (sender, receiver) = oneshot::channel();
        if state.relayed.is_none() && !state.has_sent_direct && !state.is_closing && state.queue.is_empty() {
            return None;
        }
        state.queue.push_back(Item::Close(sender));
        state.closes += 1;
        drop(state);
        self.pump(rank_state);
        Some(receiver)
    }

    fn advance(self: &Rc<Self>, rank_state: &Rc<RankState>) {
        self.pump(rank_state);
        if self.pool.borrow().unasked >= SHARED_WINDOW / 4 {
            // Otherwise the bytes that idle streams have sent would occupy the pool for good.
            for stream in Sources::of(rank_state).streams.borrow().values() {
                stream.probe(rank_state, &mut stream.state.borrow_mut());
            }
        }
    }

    fn pump(self: &Rc<Self>, rank_state: &Rc<RankState>) {
        let state = &mut *self.state.borrow_mut();
        while !state.is_closing && !state.queue.is_empty() && (state.unconfirmed < WINDOW || state.closes > 0) {
            if state.closes == 0 && self.pool.borrow().unconfirmed >= SHARED_WINDOW {
                if !std::mem::replace(&mut state.is_waiting_for_pool, true) {
                    self.pool.borrow_mut().waiting.push_back(Rc::downgrade(self));
                }
                return;
            }
            match state.queue.pop_front().expect("it is not empty") {
                Item::Payload(payload) if state.switches_to_relays(rank_state, payload.route, &payload.parcel) => {
                    state.queue.push_front(Item::Payload(payload));
                    self.flush(rank_state, state, None);
                    state.direct = None;
                }
                Item::Payload(payload) => self.transmit(rank_state, state, payload),
                Item::Gate(is_open) if !is_open.get() => return state.queue.push_front(Item::Gate(is_open)),
                Item::Gate(_) => {}
                Item::Close(sender) => {
                    state.closes -= 1;
                    self.flush(rank_state, state, Some(sender));
                }
            }
        }
    }

    fn transmit(self: &Rc<Self>, rank_state: &Rc<RankState>, state: &mut State, payload: Payload) {
        let Payload { parcel, route, waiting } = payload;
        let is_new = !state.has_sent_direct && state.relayed.is_none();
        if state.direct.is_none() && state.relayed.is_none() {
            self.pool.borrow_mut().opened += 1;
            let id = (rank_state.handle.rank, self.pool.borrow().opened);
            state.relayed = Some(RelayedPath::open(rank_state, id, &self.whole, &self.members));
        }
        let (most, others) = state.relayed.as_ref().map_or((1, 0), |relayed| (relayed.most, relayed.others));
        let opening = if is_new { COST_A_RANK * (1 + others as u64) + self.members.bytes() } else { 0 };
        let is_time_to_ask = self.spend(state, parcel.cost() + COST_A_MEMBER * most as u64 + opening.min(WINDOW / 2));
        if !matches!(waiting, Waiting::Nobody) {
            self.pool.borrow_mut().awaited -= parcel.cost() + WAITER_BYTES;
        }
        let mut requester = None;
        match waiting {
            Waiting::Nobody => self.pool.borrow_mut().unwatched -= parcel.cost(),
            Waiting::ToLeave(sender) => drop(sender.send(())),
            Waiting::ForReplies(sender) => requester = Some(sender),
        }
        let wanted = match requester {
            Some(_) => Acknowledgement::Replies,
            None if is_time_to_ask => Acknowledgement::Progress,
            None => Acknowledgement::Nothing,
        };
        match (&state.direct, &mut state.relayed, requester) {
            (Some(direct), _, Some(sender)) => drop(sender.send(ReplySource::Each(direct.ask(rank_state, parcel)))),
            (Some(direct), _, None) => direct.send(rank_state, parcel),
            (None, None, _) => unreachable!("the stream is open"),
            (None, Some(relayed), requester) => match (relayed.send(rank_state, parcel, route, wanted), requester) {
                (Some(replies), Some(sender)) => drop(sender.send(ReplySource::Combined(replies))),
                (Some(progress), None) => self.confirm(rank_state, state, progress),
                (None, _) => {}
            },
        }
        if is_time_to_ask {
            self.probe(rank_state, state);
        }
    }

    /// Requests confirmation of all that the stream has sent.
    fn probe(self: &Rc<Self>, rank_state: &Rc<RankState>, state: &mut State) {
        let progress = match (&state.direct, &mut state.relayed) {
            _ if state.unasked == 0 => None,
            (Some(direct), _) => Some(direct.left(rank_state)),
            (None, Some(relayed)) => relayed.send(rank_state, probe(), Route::Auto, Acknowledgement::Progress),
            (None, None) => None,
        };
        progress.into_iter().for_each(|progress| self.confirm(rank_state, state, progress));
    }

    /// Counts all that has left so far as confirmed, once `progress` completes.
    fn confirm(self: &Rc<Self>, rank_state: &Rc<RankState>, state: &mut State, progress: MemberReplies) {
        let stream = self.clone();
        let rank_state = rank_state.clone();
        let confirmed = std::mem::take(&mut state.unasked);
        self.pool.borrow_mut().unasked -= confirmed;
        actix::spawn(async move {
            let _the_job_has_ended = progress.await;
            stream.state.borrow_mut().unconfirmed -= confirmed;
            stream.pool.borrow_mut().unconfirmed -= confirmed;
            let next = || {
                let pool = &mut *stream.pool.borrow_mut();
                pool.waiting.pop_front_if(|_| pool.unconfirmed < SHARED_WINDOW)
            };
            for waiting in std::iter::from_fn(next).filter_map(|waiting| waiting.upgrade()) {
                waiting.state.borrow_mut().is_waiting_for_pool = false;
                waiting.advance(&rank_state);
            }
            stream.advance(&rank_state);
        });
    }

    /// Stops the stream until the members have all that was sent, since later multicasts take another path and could
    /// overtake it.
    fn flush(self: &Rc<Self>, rank_state: &Rc<RankState>, state: &mut State, sender: Option<oneshot::Sender<()>>) {
        self.probe(rank_state, state);
        let arrival = match state.direct.as_ref().filter(|_| std::mem::take(&mut state.has_sent_direct)) {
            Some(direct) => Some(direct.arrived(rank_state)),
            None => state.relayed.take().and_then(|relayed| relayed.close(rank_state)),
        };
        let Some(outcome) = arrival else {
            let _may_have_left = sender.map(|sender| sender.send(()));
            return;
        };
        let stream = self.clone();
        let rank_state = rank_state.clone();
        state.is_closing = true;
        actix::spawn(async move {
            let _the_job_has_ended = outcome.await;
            stream.state.borrow_mut().is_closing = false;
            let _may_have_left = sender.map(|sender| sender.send(()));
            stream.advance(&rank_state);
        });
    }
}

/// This rank's streams. Sections with the same members share one, and so its order.
#[derive(Default)]
pub(crate) struct Sources {
    streams: RefCell<BTreeMap<(ActorId, u64), Rc<MulticastStream>>>,
    pool: Rc<RefCell<WindowPool>>,
    /// How many streams have been created since unused ones were last closed.
    made: Cell<usize>,
}

impl Sources {
    pub fn of(rank_state: &RankState) -> Rc<Self> {
        rank_state.service(Rc::default)
    }

    pub fn stream(&self, rank_state: &Rc<RankState>, whole: Recipients, members: Indices) -> Rc<MulticastStream> {
        let streams = &mut *self.streams.borrow_mut();
        if self.made.get() > KEPT.max(streams.len() / 2) {
            self.made.set(0);
            // All multicasts of a closed stream have arrived, so a new stream for its members cannot overtake them.
            streams.retain(|_, stream| {
                Rc::strong_count(stream) > 1 || stream.has_queue() || stream.close(rank_state).is_some()
            });
        }
        let key = fingerprint(&members);
        let stream = streams.entry((whole.actor, key)).or_insert_with(|| {
            self.made.set(self.made.get() + 1);
            let state = State { direct: DirectPath::new(rank_state.handle.rank, &whole, &members), ..State::default() };
            let queue = OrderedQueue::Section(whole.actor, key);
            Rc::new(MulticastStream { whole, members, queue, pool: self.pool.clone(), state: RefCell::new(state) })
        });
        stream.clone()
    }

    /// Drops the streams to an array that has been closed.
    pub fn forget(&self, array: ActorId) {
        self.streams.borrow_mut().extract_if((array, 0)..=(array, u64::MAX), |_, _| true).for_each(drop);
    }

    /// Closes all streams to an array, and returns receivers that complete once their multicasts have arrived. Later
    /// multicasts look up the ranks of the elements again.
    pub fn close_all(&self, rank_state: &Rc<RankState>, array: ActorId) -> Vec<oneshot::Receiver<()>> {
        let of_array = (array, 0)..=(array, u64::MAX);
        let streams = Vec::from_iter(self.streams.borrow().range(of_array).map(|(_, stream)| stream.clone()));
        streams.iter().filter_map(|stream| stream.close(rank_state)).collect()
    }
}
