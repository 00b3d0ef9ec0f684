//! What one rank sends to one section: its queue, its window, and the routes that it has opened.
//!
//! Credit goes from end to end. Now and then a multicast asks to be told when all members have caught up with it, and
//! the source stops while a window's worth is unconfirmed. A reduction does not ask, since its replies may wait for
//! later multicasts: a probe follows it. All streams of a rank also share a pool, or each new one would bring a window.
//!
//! A stream to a group is plain until a multicast needs a relay. That one waits for all before it to arrive, and from
//! then on the stream goes through the routers.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use bytesize::ByteSize;
use tokio::sync::oneshot;

use super::array::Layout;
use super::chunks::CHUNK;
use super::members::Indices;
use super::plain::{Awaited, Plain};
use super::route::Hops;
use super::router::{Body, Cast, Locals, Open, Router, StreamId, probe};
use super::sources::{Pool, Sources};
use super::{Outcome, Route, Wish};
use crate::TransportKind;
use crate::bridge::{ActorId, Parcel, Queue, Sender, fingerprint};
use crate::error::{Result, error};
use crate::rank::{Members, Rank};
use crate::runtime::Node;

const WINDOW: u64 = 2 << 20;
const POOL: u64 = 64 * WINDOW;
/// What a stream costs while it is open, beside its members: on its source, and on each rank that it reaches.
const COST_A_RANK: u64 = 4 << 10;
/// What a multicast costs beside its bytes, for each member on the rank that has the most.
const COST_A_MEMBER: u64 = 64;

/// A group or an array.
#[derive(Clone)]
pub(crate) enum Whole {
    Group(ActorId, Members),
    Array(Rc<Layout>),
}

impl Whole {
    pub(super) fn actor(&self) -> ActorId {
        match self {
            Self::Group(actor, _) => *actor,
            Self::Array(layout) => layout.actor,
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Group(_, members) => members.len(),
            Self::Array(layout) => layout.length,
        }
    }
}

/// Who waits for a multicast.
pub(super) enum Waiting {
    Nobody,
    ToLeave(oneshot::Sender<()>),
    ForReplies(oneshot::Sender<Replies>),
}

impl Waiting {
    fn has_left(&self) -> bool {
        match self {
            Self::Nobody => false,
            Self::ToLeave(tell) => tell.is_closed(),
            Self::ForReplies(tell) => tell.is_closed(),
        }
    }
}

/// What a queued multicast takes whose caller waits.
fn awaited_bytes(letter: &Parcel) -> u64 {
    letter.cost() + 256
}

pub(super) enum Replies {
    Combined(Outcome),
    Each(Vec<Awaited>),
}

enum Item {
    Letter(Parcel, Route, Waiting),
    /// What is before it leaves whatever the window says. Told when all that has arrived.
    Close(oneshot::Sender<()>),
    /// The bridge's gate holds back what follows, until this is true.
    Gate(Rc<Cell<bool>>),
}

struct Opened {
    id: StreamId,
    next: u64,
    /// How many ranks beside this one have members, and the most members of one.
    others: usize,
    most: usize,
}

impl Opened {
    fn number(&mut self, route: Route, wish: Wish, body: Body) -> Cast {
        self.next += 1;
        Cast { stream: self.id, number: self.next - 1, route, wish, body }
    }

    fn relay(&mut self, node: &Rc<Node>, letter: Parcel, route: Route, wish: Wish) -> Option<Outcome> {
        let route = route.resolve(self.others, letter.cost() as usize);
        // Between threads a payload only changes hands.
        let has_relays = route != Route::Direct && self.others > 1 && node.home.job.transport != TransportKind::Threads;
        let in_chunks = has_relays && letter.attachments.size() > CHUNK as u64;
        Router::of(node).relay(self.number(route, wish, Body::Letter(letter)), in_chunks)
    }
}

#[derive(Default)]
struct State {
    queue: VecDeque<Item>,
    closes: usize,
    plain: Option<Plain>,
    /// Whether anything that was sent so may still be under way.
    has_gone_plain: bool,
    opened: Option<Opened>,
    is_closing: bool,
    is_waiting_for_pool: bool,
    /// The cost of what has left and is not confirmed, and the part of it since the last multicast that asked.
    unconfirmed: u64,
    unasked: u64,
}

impl State {
    /// Only while it is plain. Turning waits for the members' credit, so it is put off while the window has room.
    fn turns_to_relays(&self, node: &Node, route: Route, letter: &Parcel) -> bool {
        self.plain.as_ref().is_some_and(|plain| {
            plain.others > 1
                && route.resolve(plain.others, letter.cost() as usize) != Route::Direct
                && (!self.has_gone_plain || self.unconfirmed + letter.cost() >= WINDOW || !plain.has_backlog(node))
        })
    }
}

pub(super) struct Stream {
    whole: Whole,
    pub members: Indices,
    queue: Queue,
    pool: Rc<RefCell<Pool>>,
    state: RefCell<State>,
}

impl Stream {
    pub fn new(own: Rank, whole: Whole, members: Indices, pool: Rc<RefCell<Pool>>) -> Rc<Self> {
        let plain = match &whole {
            Whole::Group(actor, group) => Some(Plain::new(own, (*actor, group), &members)),
            Whole::Array(_) => None,
        };
        let queue = Queue::Section(whole.actor(), fingerprint(&members));
        Rc::new(Self { whole, members, queue, pool, state: RefCell::new(State { plain, ..State::default() }) })
    }

    /// Comes before each multicast. It is an error if the array has been closed.
    pub fn pass_gate(self: &Rc<Self>, node: &Rc<Node>) -> Result<()> {
        if let Whole::Array(layout) = &self.whole {
            layout.check_open()?;
        }
        let mut bridge = node.bridge();
        if bridge.must_hold(self.queue, Sender::current) {
            let (stream, node, is_open) = (self.clone(), node.clone(), Rc::new(Cell::new(false)));
            self.state.borrow_mut().queue.push_back(Item::Gate(is_open.clone()));
            bridge.hold(
                self.queue,
                Box::new(move |bridge| {
                    is_open.set(true);
                    bridge.when_free(Box::new(move || stream.go_on(&node)));
                }),
            );
        }
        Ok(())
    }

    /// As `Flow::is_abandoned`.
    pub fn is_abandoned(&self) -> bool {
        let queue = &self.state.borrow().queue;
        let mut sample = queue.range(queue.len() / 2..).filter_map(|item| match item {
            Item::Letter(_, _, waiting) => Some(waiting),
            _ => None,
        });
        sample.next().is_some_and(Waiting::has_left)
    }

    pub fn has_queue(&self) -> bool {
        !self.state.borrow().queue.is_empty()
    }

    /// Has all that it has sent confirmed.
    pub fn ask(self: &Rc<Self>, node: &Rc<Node>) {
        self.probe(node, &mut self.state.borrow_mut());
    }

    pub fn send(
        self: &Rc<Self>,
        node: &Rc<Node>,
        letter: Parcel,
        route: Route,
        waiting: Waiting,
        type_name: &str,
    ) -> Result<()> {
        let (mut pool, limit) = (self.pool.borrow_mut(), node.home.job.settings.queue_limit);
        if let Waiting::Nobody = waiting {
            // A section that keeps up is not refused for another's sake.
            if pool.unwatched > limit && (pool.unconfirmed >= POOL || self.has_queue()) {
                return Err(error!(
                    Limit,
                    "`multicast` has queued more than {} of `{type_name}` and other messages for a section whose members \
                     do not keep up; use `feed`, which waits, or raise RANKTOR_QUEUE_LIMIT",
                    ByteSize(limit)
                ));
            }
            pool.unwatched += letter.cost();
        } else if pool.awaited > limit && (self.is_abandoned() || !self.has_queue() && pool.has_abandoned_stream()) {
            return Err(error!(
                Limit,
                "this `{type_name}` was not sent: more than {} is queued for sections whose members do not keep up, by \
                 callers that have timed out or dropped their futures; send less, or raise RANKTOR_QUEUE_LIMIT",
                ByteSize(limit)
            ));
        } else {
            pool.awaited += awaited_bytes(&letter);
        }
        drop(pool);
        self.state.borrow_mut().queue.push_back(Item::Letter(letter, route, waiting));
        self.go_on(node);
        Ok(())
    }

    /// Most reductions over a group find nothing before them, and need not pass the queue. Any other comes back.
    pub fn ask_at_once(self: &Rc<Self>, node: &Rc<Node>, letter: Parcel, route: Route) -> Result<Vec<Awaited>, Parcel> {
        let mut state = self.state.borrow_mut();
        let has_room = state.unconfirmed < WINDOW && self.pool.borrow().unconfirmed < POOL;
        if state.plain.is_none()
            || !state.queue.is_empty()
            || state.is_closing
            || !has_room
            || state.turns_to_relays(node, route, &letter)
        {
            return Err(letter);
        }
        let is_time_to_ask = self.spend(&mut state, letter.cost() + COST_A_MEMBER);
        let awaited = state.plain.as_ref().expect("it is plain").ask(node, letter);
        if is_time_to_ask {
            self.probe(node, &mut state);
        }
        drop(state);
        self.go_on(node);
        Ok(awaited)
    }

    /// Whether it is time to ask for progress.
    fn spend(&self, state: &mut State, cost: u64) -> bool {
        // A member may be waiting for a later multicast to another section, so no one multicast fills the pool.
        let (cost, mut pool) = (cost.min(POOL / 2), self.pool.borrow_mut());
        (state.unconfirmed, state.unasked) = (state.unconfirmed + cost, state.unasked + cost);
        (pool.unconfirmed, pool.unasked) = (pool.unconfirmed + cost, pool.unasked + cost);
        state.has_gone_plain = state.plain.is_some();
        state.unasked >= WINDOW / 4
    }

    /// `None` if it is closed already.
    pub fn close(self: &Rc<Self>, node: &Rc<Node>) -> Option<oneshot::Receiver<()>> {
        let (mut state, (tell, told)) = (self.state.borrow_mut(), oneshot::channel());
        if state.opened.is_none() && !state.has_gone_plain && !state.is_closing && state.queue.is_empty() {
            return None;
        }
        state.queue.push_back(Item::Close(tell));
        state.closes += 1;
        drop(state);
        self.pump(node);
        Some(told)
    }

    fn go_on(self: &Rc<Self>, node: &Rc<Node>) {
        self.pump(node);
        if self.pool.borrow().unasked >= POOL / 4 {
            Sources::of(node).ask_all(node);
        }
    }

    fn pump(self: &Rc<Self>, node: &Rc<Node>) {
        let state = &mut *self.state.borrow_mut();
        while !state.is_closing && !state.queue.is_empty() && (state.unconfirmed < WINDOW || state.closes > 0) {
            if state.closes == 0 && self.pool.borrow().unconfirmed >= POOL {
                if !std::mem::replace(&mut state.is_waiting_for_pool, true) {
                    self.pool.borrow_mut().waiting.push_back(Rc::downgrade(self));
                }
                return;
            }
            match state.queue.pop_front().expect("it is not empty") {
                Item::Letter(letter, route, waiting) if state.turns_to_relays(node, route, &letter) => {
                    state.queue.push_front(Item::Letter(letter, route, waiting));
                    self.settle(node, state, None);
                    state.plain = None;
                }
                Item::Letter(letter, route, waiting) => self.cast(node, state, letter, route, waiting),
                Item::Gate(is_open) if !is_open.get() => return state.queue.push_front(Item::Gate(is_open)),
                Item::Gate(_) => {}
                Item::Close(tell) => {
                    state.closes -= 1;
                    self.settle(node, state, Some(tell));
                }
            }
        }
    }

    fn cast(self: &Rc<Self>, node: &Rc<Node>, state: &mut State, letter: Parcel, route: Route, waiting: Waiting) {
        let is_new = !state.has_gone_plain && state.opened.is_none();
        let (most, others) = match &state.plain {
            Some(_) => (1, 0),
            None => {
                let opened = state.opened.get_or_insert_with(|| self.open(node));
                (opened.most, opened.others)
            }
        };
        let opening = if is_new { COST_A_RANK * (1 + others as u64) + self.members.bytes() } else { 0 };
        let cost = letter.cost() + COST_A_MEMBER * most as u64 + opening.min(WINDOW / 2);
        let (mut asker, is_time_to_ask) = (None, self.spend(state, cost));
        if !matches!(waiting, Waiting::Nobody) {
            self.pool.borrow_mut().awaited -= awaited_bytes(&letter);
        }
        match waiting {
            Waiting::Nobody => self.pool.borrow_mut().unwatched -= letter.cost(),
            Waiting::ToLeave(tell) => drop(tell.send(())),
            Waiting::ForReplies(tell) => asker = Some(tell),
        }
        let wish = match asker {
            Some(_) => Wish::Replies,
            None if is_time_to_ask => Wish::Progress,
            None => Wish::Nothing,
        };
        match (&state.plain, asker) {
            (Some(plain), Some(tell)) => drop(tell.send(Replies::Each(plain.ask(node, letter)))),
            (Some(plain), None) => plain.send(node, letter),
            (None, asker) => match (state.opened.as_mut().expect("it is open").relay(node, letter, route, wish), asker)
            {
                (Some(replies), Some(tell)) => drop(tell.send(Replies::Combined(replies))),
                (Some(progress), None) => self.confirm(node, state, progress),
                (None, _) => {}
            },
        }
        if is_time_to_ask {
            self.probe(node, state);
        }
    }

    fn probe(self: &Rc<Self>, node: &Rc<Node>, state: &mut State) {
        let progress = match (&state.plain, &mut state.opened) {
            _ if state.unasked == 0 => None,
            (Some(plain), _) => Some(plain.left(node)),
            (None, opened) => {
                opened.as_mut().and_then(|opened| opened.relay(node, probe(), Route::Auto, Wish::Progress))
            }
        };
        progress.into_iter().for_each(|progress| self.confirm(node, state, progress));
    }

    /// All that has left so far is confirmed when the members have made this progress.
    fn confirm(self: &Rc<Self>, node: &Rc<Node>, state: &mut State, progress: Outcome) {
        let (stream, node, confirmed) = (self.clone(), node.clone(), std::mem::take(&mut state.unasked));
        self.pool.borrow_mut().unasked -= confirmed;
        actix::spawn(async move {
            let _the_job_has_ended = progress.await;
            stream.state.borrow_mut().unconfirmed -= confirmed;
            stream.pool.borrow_mut().unconfirmed -= confirmed;
            let next = || {
                let pool = &mut *stream.pool.borrow_mut();
                pool.waiting.pop_front_if(|_| pool.unconfirmed < POOL)
            };
            for waiting in std::iter::from_fn(next).filter_map(|waiting| waiting.upgrade()) {
                waiting.state.borrow_mut().is_waiting_for_pool = false;
                waiting.go_on(&node);
            }
            stream.go_on(&node);
        });
    }

    /// Nothing more leaves until the members have all that was sent, since what follows has an order of its own.
    fn settle(self: &Rc<Self>, node: &Rc<Node>, state: &mut State, tell: Option<oneshot::Sender<()>>) {
        self.probe(node, state);
        let arrival = match state.plain.as_ref().filter(|_| std::mem::take(&mut state.has_gone_plain)) {
            Some(plain) => Some(plain.arrived(node)),
            None => (state.opened.take()).and_then(|mut opened| {
                Router::of(node).relay(opened.number(Route::Tree, Wish::Arrival, Body::Close), false)
            }),
        };
        let Some(outcome) = arrival else {
            let _may_have_left = tell.map(|tell| tell.send(()));
            return;
        };
        let (stream, node) = (self.clone(), node.clone());
        state.is_closing = true;
        actix::spawn(async move {
            let _the_job_has_ended = outcome.await;
            stream.state.borrow_mut().is_closing = false;
            let _may_have_left = tell.map(|tell| tell.send(()));
            stream.go_on(&node);
        });
    }

    /// Tells each member rank its part.
    fn open(&self, node: &Rc<Node>) -> Opened {
        let mut by_rank = BTreeMap::<Rank, Indices>::new();
        for index in self.members.iter() {
            let rank = match &self.whole {
                Whole::Group(_, members) => members.in_job(index),
                Whole::Array(layout) => {
                    let address = layout.address(index);
                    node.bridge().locate(address)
                }
            };
            by_rank.entry(rank).or_default().push(index);
        }
        let (id, router) = ((node.home.rank, Sources::of(node).next_number()), Router::of(node));
        let all = Hops::of_all(&Vec::from_iter(by_rank.keys().copied()), node.home.rank);
        let opened =
            Opened { id, next: 0, others: all.len() - 1, most: by_rank.values().map(Indices::len).max().unwrap_or(0) };
        for (rank, hops) in all {
            let locals = match (by_rank.remove(&rank), &self.whole) {
                (None, _) => Locals::None,
                (Some(_), Whole::Group(..)) => Locals::OfGroup,
                (Some(indices), Whole::Array(_)) => Locals::Elements(indices),
            };
            router.open(rank, Open { stream: id, actor: self.whole.actor(), locals, hops });
        }
        opened
    }
}
