//! What one rank sends to one section: its queue, its window, and the routes that it has opened.
//!
//! Credit goes from end to end. Now and then a multicast asks to be told when all members have caught up with it, and
//! the source stops while a window's worth is unconfirmed.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use bytesize::ByteSize;
use tokio::sync::oneshot;

use super::array::Layout;
use super::chunks::CHUNK;
use super::members::Indices;
use super::route::Hops;
use super::router::{Body, Cast, Locals, Open, Router, StreamId};
use super::{Route, Wish};
use crate::TransportKind;
use crate::bridge::{ActorId, Parcel, fingerprint};
use crate::error::{Result, error};
use crate::rank::{Members, Rank};
use crate::runtime::Node;

const WINDOW: u64 = 2 << 20;
/// What a multicast costs beside its bytes, for each member on the rank that has the most.
const COST_A_MEMBER: u64 = 64;
/// With more streams than this, those that no section holds are closed.
const KEPT: usize = 1024;

/// A group or an array.
#[derive(Clone)]
pub(crate) enum Whole {
    Group(ActorId, Members),
    Array(Rc<Layout>),
}

impl Whole {
    fn actor(&self) -> ActorId {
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
    ToLeave(oneshot::Sender<Result<Option<Parcel>>>),
    ForReplies(oneshot::Sender<Result<Option<Parcel>>>),
}

enum Item {
    Letter(Parcel, Route, Waiting),
    /// What is before it leaves whatever the window says. Told when all that has arrived.
    Close(oneshot::Sender<()>),
}

struct Opened {
    id: StreamId,
    next: u64,
    /// How many ranks beside this one have members, and the most members of one.
    others: usize,
    most: usize,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Item>,
    /// The bytes in the queue that nobody waits for, and the closes.
    unwatched: u64,
    closes: usize,
    opened: Option<Opened>,
    is_closing: bool,
    /// The cost of what has left and is not confirmed, and the part of it since the last multicast that asked.
    unconfirmed: u64,
    unasked: u64,
}

pub(super) struct Stream {
    whole: Whole,
    pub members: Indices,
    state: RefCell<State>,
}

/// This rank's streams. Sections with the same members share one, and so its order.
#[derive(Default)]
pub(super) struct Sources {
    streams: RefCell<BTreeMap<(ActorId, u64), Rc<Stream>>>,
    opened: Cell<u64>,
    made: Cell<usize>,
}

impl Sources {
    pub fn of(node: &Node) -> Rc<Self> {
        node.service(Rc::default)
    }

    pub fn stream(&self, node: &Rc<Node>, whole: Whole, members: Indices) -> Rc<Stream> {
        let streams = &mut *self.streams.borrow_mut();
        if self.made.get() > KEPT.max(streams.len() / 2) {
            self.made.set(0);
            // The order of a closed stream is settled, so a new one can take its place.
            streams.retain(|_, stream| Rc::strong_count(stream) > 1 || stream.close(node).is_some());
        }
        let new = || {
            self.made.set(self.made.get() + 1);
            Rc::new(Stream { whole: whole.clone(), members: members.clone(), state: RefCell::default() })
        };
        streams.entry((whole.actor(), fingerprint(&members))).or_insert_with(new).clone()
    }

    /// Has all multicasts so far arrive at an array. Later ones find its elements anew.
    pub fn close_all(&self, node: &Rc<Node>, array: ActorId) -> Vec<oneshot::Receiver<()>> {
        let streams = Vec::from_iter(
            self.streams.borrow().range((array, 0)..=(array, u64::MAX)).map(|(_, stream)| stream.clone()),
        );
        streams.iter().filter_map(|stream| stream.close(node)).collect()
    }
}

impl Stream {
    pub fn send(
        self: &Rc<Self>,
        node: &Rc<Node>,
        letter: Parcel,
        route: Route,
        waiting: Waiting,
        type_name: &str,
    ) -> Result<()> {
        let (mut state, limit) = (self.state.borrow_mut(), node.home.job.settings.queue_limit);
        if let Waiting::Nobody = waiting {
            if state.unwatched > limit {
                return Err(error!(
                    Limit,
                    "`multicast` has queued more than {} of `{type_name}` and other messages for a section whose members \
                     do not keep up; use `feed`, which waits, or raise RANKTOR_QUEUE_LIMIT",
                    ByteSize(limit)
                ));
            }
            state.unwatched += letter.cost();
        }
        state.queue.push_back(Item::Letter(letter, route, waiting));
        drop(state);
        self.pump(node);
        Ok(())
    }

    /// `None` if it is closed already.
    fn close(self: &Rc<Self>, node: &Rc<Node>) -> Option<oneshot::Receiver<()>> {
        let (mut state, (tell, told)) = (self.state.borrow_mut(), oneshot::channel());
        if state.opened.is_none() && !state.is_closing && state.queue.is_empty() {
            return None;
        }
        state.queue.push_back(Item::Close(tell));
        state.closes += 1;
        drop(state);
        self.pump(node);
        Some(told)
    }

    fn pump(self: &Rc<Self>, node: &Rc<Node>) {
        let state = &mut *self.state.borrow_mut();
        while !state.is_closing
            && (state.unconfirmed < WINDOW || state.closes > 0)
            && let Some(item) = state.queue.pop_front()
        {
            match item {
                Item::Letter(letter, route, waiting) => self.cast(node, state, letter, route, waiting),
                Item::Close(tell) => self.end(node, state, tell),
            }
        }
    }

    fn cast(self: &Rc<Self>, node: &Rc<Node>, state: &mut State, letter: Parcel, route: Route, waiting: Waiting) {
        let opened = state.opened.get_or_insert_with(|| self.open(node));
        let (cost, route) =
            (letter.cost() + COST_A_MEMBER * opened.most as u64, route.resolve(opened.others, letter.cost() as usize));
        // Between threads a payload only changes hands.
        let has_relays =
            route != Route::Direct && opened.others > 1 && node.home.job.transport != TransportKind::Threads;
        let in_chunks = has_relays && letter.attachments.size() > CHUNK as u64;
        (state.unconfirmed, state.unasked) = (state.unconfirmed + cost, state.unasked + cost);
        let mut asker = None;
        match waiting {
            Waiting::Nobody => state.unwatched -= letter.cost(),
            Waiting::ToLeave(tell) => drop(tell.send(Ok(None))),
            Waiting::ForReplies(tell) => asker = Some(tell),
        }
        let wish = match asker {
            Some(_) => Wish::Replies,
            None if state.unasked >= WINDOW / 4 => Wish::Progress,
            None => Wish::Nothing,
        };
        let cast = Cast { stream: opened.id, number: opened.next, route, wish, body: Body::Letter(letter) };
        opened.next += 1;
        let Some(outcome) = Router::of(node).relay(cast, in_chunks) else { return };
        let (stream, node, confirmed) = (self.clone(), node.clone(), std::mem::take(&mut state.unasked));
        actix::spawn(async move {
            let outcome = outcome.await;
            let _may_have_left = asker.map(|tell| tell.send(outcome));
            stream.state.borrow_mut().unconfirmed -= confirmed;
            stream.pump(&node);
        });
    }

    /// Nothing more leaves until the members have all that was sent, since the next stream has an order of its own.
    fn end(self: &Rc<Self>, node: &Rc<Node>, state: &mut State, tell: oneshot::Sender<()>) {
        state.closes -= 1;
        let Some(Opened { id, next, .. }) = state.opened.take() else {
            let _may_have_left = tell.send(());
            return;
        };
        let cast = Cast { stream: id, number: next, route: Route::Tree, wish: Wish::Arrival, body: Body::Close };
        let (outcome, stream, node) =
            (Router::of(node).relay(cast, false).expect("it has a wish"), self.clone(), node.clone());
        state.is_closing = true;
        actix::spawn(async move {
            let _the_job_has_ended = outcome.await;
            stream.state.borrow_mut().is_closing = false;
            let _may_have_left = tell.send(());
            stream.pump(&node);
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
        let (sources, router) = (Sources::of(node), Router::of(node));
        let id = (node.home.rank, sources.opened.replace(sources.opened.get() + 1));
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
