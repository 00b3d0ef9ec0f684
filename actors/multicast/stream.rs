//! The multicasts from one rank to one section: their queue, their window, and the routes opened for them.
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
use std::rc::Rc;

use bytesize::ByteSize;
use tokio::sync::oneshot;

use super::chunks::CHUNK;
use super::direct::DirectRoute;
use super::members::Indices;
use super::recipients::Recipients;
use super::replies::{Acknowledgement, Awaited, MemberReplies};
use super::route::{Hops, Route};
use super::router::{Body, LocalMembers, Multicast, OpenStream, Router, StreamId, probe};
use super::window_pool::WindowPool;
use crate::base::{Rank, Result, error, fingerprint};
use crate::bridge::{OrderedQueue, Parcel, SenderKind};
use crate::rank::{RankState, TransportKind};

const WINDOW: u64 = 2 << 20;
const SHARED_WINDOW: u64 = 64 * WINDOW;
/// The cost of an open stream apart from its member list, on its source and on each rank that it reaches.
const COST_A_RANK: u64 = 4 << 10;
/// The cost of a multicast apart from its bytes, for each member on the rank that has the most members.
const COST_A_MEMBER: u64 = 64;

/// Who waits for a multicast.
pub(crate) enum Waiting {
    Nobody,
    ToLeave(oneshot::Sender<()>),
    ForReplies(oneshot::Sender<ReplySource>),
}

impl Waiting {
    fn has_left(&self) -> bool {
        match self {
            Self::Nobody => false,
            Self::ToLeave(sender) => sender.is_closed(),
            Self::ForReplies(sender) => sender.is_closed(),
        }
    }
}

/// Returns the memory of a queued multicast whose caller waits.
fn awaited_bytes(parcel: &Parcel) -> u64 {
    parcel.cost() + 256
}

pub(crate) enum ReplySource {
    Combined(MemberReplies),
    Each(Vec<Awaited>),
}

enum Item {
    Payload(Parcel, Route, Waiting),
    /// Flushes the earlier items regardless of the window. The sender is notified when they have all arrived.
    Close(oneshot::Sender<()>),
    /// The bridge's gate holds back the later items until this flag is set.
    Gate(Rc<Cell<bool>>),
}

struct Opened {
    id: StreamId,
    next: u64,
    /// The number of other ranks that have members.
    others: usize,
    /// The largest number of members on one rank.
    most: usize,
}

impl Opened {
    fn number(&mut self, route: Route, acknowledgement: Acknowledgement, body: Body) -> Multicast {
        self.next += 1;
        Multicast { stream: self.id, number: self.next - 1, route, acknowledgement, body }
    }

    fn relay(
        &mut self,
        rank_state: &Rc<RankState>,
        parcel: Parcel,
        route: Route,
        acknowledgement: Acknowledgement,
    ) -> Option<MemberReplies> {
        let route = route.resolve(self.others, parcel.cost() as usize);
        // Threads share a payload's memory, so chunks would gain nothing.
        let has_relays =
            route != Route::Direct && self.others > 1 && rank_state.handle.job.transport != TransportKind::Threads;
        let in_chunks = has_relays && parcel.attachments.size() > CHUNK as u64;
        Router::of(rank_state).relay(self.number(route, acknowledgement, Body::Payload(parcel)), in_chunks)
    }
}

#[derive(Default)]
struct State {
    queue: VecDeque<Item>,
    closes: usize,
    direct: Option<DirectRoute>,
    /// Whether a multicast that was sent directly may still be in flight.
    has_sent_direct: bool,
    opened: Option<Opened>,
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
    pool: Rc<RefCell<WindowPool<MulticastStream>>>,
    state: RefCell<State>,
}

impl MulticastStream {
    pub fn new(
        own: Rank,
        whole: Recipients,
        members: Indices,
        pool: Rc<RefCell<WindowPool<MulticastStream>>>,
    ) -> Rc<Self> {
        let direct = match &whole {
            Recipients::Group(actor, group) => Some(DirectRoute::new(own, (*actor, group), &members)),
            Recipients::Array(_) => None,
        };
        let queue = OrderedQueue::Section(whole.actor(), fingerprint(&members));
        Rc::new(Self { whole, members, queue, pool, state: RefCell::new(State { direct, ..State::default() }) })
    }

    /// Must be called before each multicast, so that the gate can hold it back. Fails if the array has been closed.
    pub fn pass_gate(self: &Rc<Self>, rank_state: &Rc<RankState>) -> Result<()> {
        if let Recipients::Array(layout) = &self.whole {
            layout.check_open()?;
        }
        let mut bridge = rank_state.bridge();
        if bridge.must_hold(self.queue, SenderKind::current) {
            let stream = self.clone();
            let rank_state = rank_state.clone();
            let is_open = Rc::new(Cell::new(false));
            self.state.borrow_mut().queue.push_back(Item::Gate(is_open.clone()));
            bridge.drain.gate.hold(
                self.queue,
                Box::new(move |outbound| {
                    is_open.set(true);
                    outbound.port.defer(Box::new(move || stream.advance(&rank_state)));
                }),
            );
        }
        Ok(())
    }

    /// Whether the callers of queued multicasts have given up, judged by one sample as in `Flow::is_abandoned`.
    pub fn is_abandoned(&self) -> bool {
        let queue = &self.state.borrow().queue;
        let mut sample = queue.range(queue.len() / 2..).filter_map(|item| match item {
            Item::Payload(_, _, waiting) => Some(waiting),
            _ => None,
        });
        sample.next().is_some_and(Waiting::has_left)
    }

    pub fn has_queue(&self) -> bool {
        !self.state.borrow().queue.is_empty()
    }

    /// Requests confirmation of all that the stream has sent.
    pub fn ask(self: &Rc<Self>, rank_state: &Rc<RankState>) {
        self.probe(rank_state, &mut self.state.borrow_mut());
    }

    pub fn send(
        self: &Rc<Self>,
        rank_state: &Rc<RankState>,
        parcel: Parcel,
        route: Route,
        waiting: Waiting,
        type_name: &str,
    ) -> Result<()> {
        let mut pool = self.pool.borrow_mut();
        let limit = rank_state.handle.job.settings.queue_limit;
        if let Waiting::Nobody = waiting {
            // A section that keeps up is not refused for another's sake.
            if pool.unwatched > limit && (pool.unconfirmed >= SHARED_WINDOW || self.has_queue()) {
                return Err(error!(
                    Limit,
                    "`multicast` has queued more than {} of `{type_name}` and other messages for a section whose members \
                     do not keep up; use `feed`, which waits, or raise RANKTOR_QUEUE_LIMIT",
                    ByteSize(limit)
                ));
            }
            pool.unwatched += parcel.cost();
        } else if pool.awaited > limit
            && (self.is_abandoned() || !self.has_queue() && pool.sample().is_some_and(|it| it.is_abandoned()))
        {
            return Err(error!(
                Limit,
                "this `{type_name}` was not sent: more than {} is queued for sections whose members do not keep up, by \
                 callers that have timed out or dropped their futures; send less, or raise RANKTOR_QUEUE_LIMIT",
                ByteSize(limit)
            ));
        } else {
            pool.awaited += awaited_bytes(&parcel);
        }
        drop(pool);
        self.state.borrow_mut().queue.push_back(Item::Payload(parcel, route, waiting));
        self.advance(rank_state);
        Ok(())
    }

    /// Sends a reduction over a group without queueing it, which is usually possible. Otherwise returns the parcel.
    pub fn ask_at_once(
        self: &Rc<Self>,
        rank_state: &Rc<RankState>,
        parcel: Parcel,
        route: Route,
    ) -> Result<Vec<Awaited>, Parcel> {
        let mut state = self.state.borrow_mut();
        let has_room = state.unconfirmed < WINDOW && self.pool.borrow().unconfirmed < SHARED_WINDOW;
        if state.direct.is_none()
            || !state.queue.is_empty()
            || state.is_closing
            || !has_room
            || state.switches_to_relays(rank_state, route, &parcel)
        {
            return Err(parcel);
        }
        let is_time_to_ask = self.spend(&mut state, parcel.cost() + COST_A_MEMBER);
        let awaited = state.direct.as_ref().expect("the stream has a direct route").ask(rank_state, parcel);
        if is_time_to_ask {
            self.probe(rank_state, &mut state);
        }
        drop(state);
        self.advance(rank_state);
        Ok(awaited)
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
    pub fn close(self: &Rc<Self>, rank_state: &Rc<RankState>) -> Option<oneshot::Receiver<()>> {
        let mut state = self.state.borrow_mut();
        let (sender, receiver) = oneshot::channel();
        if state.opened.is_none() && !state.has_sent_direct && !state.is_closing && state.queue.is_empty() {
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
            let ask_all = self.pool.borrow().ask_all;
            ask_all(rank_state);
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
                Item::Payload(parcel, route, waiting) if state.switches_to_relays(rank_state, route, &parcel) => {
                    state.queue.push_front(Item::Payload(parcel, route, waiting));
                    self.flush(rank_state, state, None);
                    state.direct = None;
                }
                Item::Payload(parcel, route, waiting) => self.transmit(rank_state, state, parcel, route, waiting),
                Item::Gate(is_open) if !is_open.get() => return state.queue.push_front(Item::Gate(is_open)),
                Item::Gate(_) => {}
                Item::Close(sender) => {
                    state.closes -= 1;
                    self.flush(rank_state, state, Some(sender));
                }
            }
        }
    }

    fn transmit(
        self: &Rc<Self>,
        rank_state: &Rc<RankState>,
        state: &mut State,
        parcel: Parcel,
        route: Route,
        waiting: Waiting,
    ) {
        let is_new = !state.has_sent_direct && state.opened.is_none();
        let (most, others) = match &state.direct {
            Some(_) => (1, 0),
            None => {
                let opened = state.opened.get_or_insert_with(|| self.open(rank_state));
                (opened.most, opened.others)
            }
        };
        let opening = if is_new { COST_A_RANK * (1 + others as u64) + self.members.bytes() } else { 0 };
        let cost = parcel.cost() + COST_A_MEMBER * most as u64 + opening.min(WINDOW / 2);
        let mut requester = None;
        let is_time_to_ask = self.spend(state, cost);
        if !matches!(waiting, Waiting::Nobody) {
            self.pool.borrow_mut().awaited -= awaited_bytes(&parcel);
        }
        match waiting {
            Waiting::Nobody => self.pool.borrow_mut().unwatched -= parcel.cost(),
            Waiting::ToLeave(sender) => drop(sender.send(())),
            Waiting::ForReplies(sender) => requester = Some(sender),
        }
        let acknowledgement = match requester {
            Some(_) => Acknowledgement::Replies,
            None if is_time_to_ask => Acknowledgement::Progress,
            None => Acknowledgement::Nothing,
        };
        match (&state.direct, requester) {
            (Some(direct), Some(sender)) => drop(sender.send(ReplySource::Each(direct.ask(rank_state, parcel)))),
            (Some(direct), None) => direct.send(rank_state, parcel),
            (None, requester) => match (
                state.opened.as_mut().expect("it is open").relay(rank_state, parcel, route, acknowledgement),
                requester,
            ) {
                (Some(replies), Some(sender)) => drop(sender.send(ReplySource::Combined(replies))),
                (Some(progress), None) => self.confirm(rank_state, state, progress),
                (None, _) => {}
            },
        }
        if is_time_to_ask {
            self.probe(rank_state, state);
        }
    }

    fn probe(self: &Rc<Self>, rank_state: &Rc<RankState>, state: &mut State) {
        let progress = match (&state.direct, &mut state.opened) {
            _ if state.unasked == 0 => None,
            (Some(direct), _) => Some(direct.left(rank_state)),
            (None, opened) => opened
                .as_mut()
                .and_then(|opened| opened.relay(rank_state, probe(), Route::Auto, Acknowledgement::Progress)),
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
            None => (state.opened.take()).and_then(|mut opened| {
                Router::of(rank_state).relay(opened.number(Route::Tree, Acknowledgement::Arrival, Body::Close), false)
            }),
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

    /// Sends each member rank its members and its hops.
    fn open(&self, rank_state: &Rc<RankState>) -> Opened {
        let mut by_rank = BTreeMap::<Rank, Indices>::new();
        for index in self.members.iter() {
            let rank = match &self.whole {
                Recipients::Group(_, members) => members.in_job(index),
                Recipients::Array(layout) => {
                    let address = layout.address(index);
                    rank_state.bridge().outbound.directories.locate(address)
                }
            };
            by_rank.entry(rank).or_default().push(index);
        }
        self.pool.borrow_mut().opened += 1;
        let id = (rank_state.handle.rank, self.pool.borrow().opened);
        let router = Router::of(rank_state);
        let all = Hops::of_all(&Vec::from_iter(by_rank.keys().copied()), rank_state.handle.rank);
        let opened =
            Opened { id, next: 0, others: all.len() - 1, most: by_rank.values().map(Indices::len).max().unwrap_or(0) };
        for (rank, hops) in all {
            let locals = match (by_rank.remove(&rank), &self.whole) {
                (None, _) => LocalMembers::None,
                (Some(_), Recipients::Group(..)) => LocalMembers::OfGroup,
                (Some(indices), Recipients::Array(_)) => LocalMembers::Elements(indices),
            };
            router.open(rank, OpenStream { stream: id, actor: self.whole.actor(), locals, hops });
        }
        opened
    }
}
