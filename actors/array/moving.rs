//! Migrates elements to other ranks. All ranks of the array take part, and the elements that stay keep running.
//!
//! 1. *Freeze.* An element that moves takes no more messages. Its state goes to its new rank, and is frozen there too.
//! 2. *Agree.* Every rank learns of all moves, and so knows that each element has an inbox on its new rank. If any
//!    rank has failed to encode or decode a state, no element moves.
//! 3. *Drain.* Each rank sends to the new ranks from now on, and waits until all that it sent before has arrived.
//! 4. *Resume.* Once all ranks have drained, the old rank hands over the messages that have queued there. They are
//!    handled before those queued on the new rank.
//!
//! Step 3 also covers the messages that an element sent before it froze, so its later messages to the array cannot
//! overtake them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::iproduct;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::actor::{ArrayActor, Flush};
use super::balance;
use super::element::{ArrayElement, UnstartedActor};
use super::inbox::{ElementInbox, QueuedMessage, SharedMessage};
use super::layout::{ArrayLayout, check_rank};
use super::local_elements::LocalElements;
use crate::actors::multicast::{ElementAddresses, Sources};
use crate::base::{Error, Portable, Rank, Result, Site, error, line_of, warn};
use crate::bridge::{Address, Bridge, OrderedQueue, Parcel, RequestId};
use crate::rank::{TransportKind, World};
use crate::remote::{Combine, Encode, Factory, RemoteAddr};

/// Measured loads that differ by less than this many nanoseconds count as equal.
const NOISE: u64 = 1_000_000;
/// This many states or messages are encoded together. All of them at once might exceed the size limit of one value.
const BUNDLE: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) struct StateCodec {
    pub encode: Encode,
    pub decode: fn(Parcel) -> Result<UnstartedActor>,
}

/// Returns the factory that replaces the element with this index after a panic.
pub(crate) type Restart = Box<dyn Fn(Rc<ArrayState>, usize) -> Factory<ElementInbox>>;

/// What the handles of an array share. Its collective operations are balancing, placing and closing.
pub(crate) struct ArrayState {
    /// The array's world, in the array's own scope.
    pub world: World,
    pub local_elements: Rc<LocalElements>,
    /// `None` unless the array is movable.
    pub codec: Option<StateCodec>,
    /// Whether elements migrate although they have timers or futures.
    pub moves_timers: bool,
    /// `None` unless the array is supervised.
    pub restart: Option<Restart>,
    /// Whether this rank has warned of elements that could not be placed.
    pub has_warned: Cell<bool>,
    /// Allows only one collective operation at a time.
    pub round_lock: tokio::sync::Mutex<()>,
}

/// What an element's old rank hands to its new one, in the order of its queue.
///
/// The `SharedMessage`s from one old rank are numbered from 0, and `QueuedMessage::post` holds that number.
#[derive(Serialize, Deserialize)]
enum Handover {
    SharedMessage { sender: Rank, parcel: Parcel, is_multicast: bool, is_urgent: bool },
    QueuedMessage { index: usize, post: usize, request: Option<RequestId> },
    Watcher { index: usize, rank: Rank, request: RequestId },
}

impl ArrayState {
    pub fn layout(&self) -> &Rc<ArrayLayout> {
        &self.local_elements.common.layout
    }

    pub fn factory(self: &Rc<Self>, index: usize) -> Option<Factory<ElementInbox>> {
        self.restart.as_ref().map(|restart| restart(self.clone(), index))
    }

    fn codec(&self) -> Result<StateCodec> {
        let label = &self.layout().label;
        self.codec.ok_or_else(|| error!(Invalid, "{label} cannot move its elements; create it with `movable`"))
    }

    /// Concatenates the lists of all ranks, or returns the first error of any rank.
    pub async fn share<T: Portable + 'static>(&self, verb: &str, site: Site, own: Result<Vec<T>>) -> Result<Vec<T>> {
        self.world.reserve_call(format!("{verb} {}", self.layout().label), site).merge(own, Vec::combine).await
    }

    /// Like [`World::exchange`], for any amount of data.
    async fn send<T: Portable>(&self, items: BTreeMap<usize, Vec<T>>) -> Result<Vec<(usize, T)>> {
        let bundles =
            items.iter().flat_map(|(&to, items)| items.chunks(BUNDLE).map(move |part| (to, Parcel::of_own(part))));
        let arriving = self.world.exchange(bundles);
        drop(items);
        let opened =
            |(from, bundle): (usize, Parcel)| bundle.decode_own::<Vec<T>>().into_iter().map(move |item| (from, item));
        Ok(arriving.await?.into_iter().flat_map(opened).collect())
    }

    pub async fn balance(self: &Rc<Self>, site: Site) -> Result<usize> {
        let codec = self.codec()?;
        let take_load = |(&index, element): (_, &mut ArrayElement)| (std::mem::take(&mut element.load), index);
        let mut measured = Vec::from_iter(self.local_elements.elements.borrow_mut().iter_mut().map(take_load));
        measured.retain(|&(load, _)| load > 0);
        let own = measured.iter().map(|&(load, _)| load).sum::<u64>();
        let call = || self.world.reserve_call(format!("balances {}", self.layout().label), site);
        let loads = call().merge(Ok(balance::Loads::of(own)), balance::Loads::join).await?;
        let noise = if self.world.transport() == TransportKind::Sim { 0 } else { NOISE };
        let Some(aim) = loads.threshold(noise) else { return Ok(0) };
        measured.retain(|&(_, index)| own > aim && self.is_idle(index));
        let offers = self.world.gather(0, (own, measured)).await?;
        let moves = offers.map_or(Vec::new(), |offers| balance::moves(aim, offers));
        let own_moves = call().exchange(Ok(moves)).await?.into_iter().map(|(_, step)| step);
        self.migrate(site, codec, own_moves.collect()).await
    }

    pub async fn place(self: &Rc<Self>, site: Site, rank_of: impl Fn(usize) -> usize) -> Result<usize> {
        let codec = self.codec()?;
        let own = Vec::from_iter(self.local_elements.elements.borrow().keys().copied());
        let moves = Vec::from_iter(own.into_iter().map(|index| (index, rank_of(index))));
        let label = &self.layout().label;
        let checked = moves.iter().try_for_each(|&(index, rank)| check_rank(&self.world, label, index, rank));
        self.share::<()>("places", site, checked.map(|()| Vec::new())).await?;
        let leaving = Vec::from_iter(moves.into_iter().filter(|&(_, rank)| rank != self.world.rank()));
        let count = self.migrate(site, codec, leaving.clone()).await?;
        let elements = self.local_elements.elements.borrow();
        let mut stayed = leaving.iter().filter(|(index, _)| elements.get(index).is_some_and(ArrayElement::is_alive));
        if let Some((first, _)) = stayed.next().filter(|_| !self.has_warned.replace(true)) {
            let causes = match self.moves_timers {
                true => "an unfinished handler, a `ctx.wait` or an actix `Addr`",
                false => {
                    "an unfinished handler, an actix `Addr`, a future or a timer; see `ArrayBuilder::moves_with_timers`"
                }
            };
            warn(format_args!(
                "`place` at {} has left element {first} of {label} and {} more on rank {}, since each has {causes}",
                line_of(site),
                stayed.count(),
                self.local_elements.common.rank_state.handle.rank
            ));
        }
        Ok(count)
    }

    fn is_idle(&self, index: usize) -> bool {
        let LocalElements { common, elements, .. } = &*self.local_elements;
        elements.borrow_mut().get_mut(&index).is_some_and(|element| element.is_idle(common, self.moves_timers))
    }

    /// Migrates the wanted elements that are on this rank and idle. Returns the number of moves on all ranks.
    async fn migrate(self: &Rc<Self>, site: Site, codec: StateCodec, wanted: Vec<(usize, usize)>) -> Result<usize> {
        let LocalElements { common, run_queue, elements, .. } = &*self.local_elements;
        let mut failure = Ok(());
        let mut leaving = BTreeMap::new();
        let mut states = BTreeMap::<_, Vec<_>>::new();
        let mut arrived = BTreeMap::new();
        for (index, to) in wanted.into_iter().filter(|&(index, to)| to != self.world.rank() && self.is_idle(index)) {
            let frozen = elements.borrow_mut().get_mut(&index).expect("it is here").freeze(common, codec.encode);
            let Some(state) = frozen else { continue };
            leaving.insert(index, to);
            match state {
                Ok(state) => states.entry(to).or_default().push((index, state)),
                Err(error) => failure = failure.and(Err(error)),
            }
        }
        for (_, (index, state)) in self.send(states).await? {
            match (codec.decode)(state) {
                Ok(actor) => {
                    elements.borrow_mut().insert(index, ArrayElement::vacant(common, run_queue, index));
                    arrived.insert(index, actor);
                }
                Err(error) => failure = failure.and(Err(error)),
            }
        }
        let moves = arrived.keys().map(|&index| (common.layout.address(index), common.rank_state.handle.rank));
        match self.share("moves elements of", site, failure.map(|()| moves.collect())).await {
            Ok(moves) if moves.is_empty() => Ok(0),
            Ok(moves) => {
                self.drain(&moves).await?;
                self.resume(leaving, arrived).await.map(|()| moves.len())
            }
            Err(error) => {
                self.undo(leaving, arrived);
                Err(error)
            }
        }
    }

    /// Performs step 3 of the protocol. `moves` lists each migrating element with its new rank.
    pub async fn drain(&self, moves: &[(Address, Rank)]) -> Result<()> {
        let rank_state = &self.local_elements.common.rank_state;
        let actor = self.layout().actor;
        let contacted = {
            let Bridge { drain, outbound, .. } = &mut *rank_state.bridge();
            drain
                .gate
                .release_where(outbound, |queue| matches!(queue, OrderedQueue::To(to) if to.actor.plain() == actor));
            outbound.note_moves(actor, moves)
        };
        let flows = [Some(actor), self.local_elements.common.element_type.has_urgent().then(|| actor.urgent())];
        let flush =
            |(rank, flow)| RemoteAddr::<ArrayActor>::new(Address::new(rank, flow)).recipient().forward_request(Flush);
        let flushed = Vec::from_iter(iproduct!(contacted, flows.into_iter().flatten()).map(flush));
        let closed = Sources::of(rank_state).close_all(rank_state, actor);
        for flushed in flushed {
            flushed.await?;
        }
        for closed in closed {
            closed.await.map_err(|_| Error::ended())?;
        }
        self.world.barrier().await
    }

    async fn resume(
        self: &Rc<Self>,
        leaving: BTreeMap<usize, usize>,
        arrived: BTreeMap<usize, UnstartedActor>,
    ) -> Result<()> {
        let handovers = self.send(self.hand_over(leaving)).await?;
        let mut shared_messages = BTreeMap::<_, Vec<_>>::new();
        let mut entries = Vec::new();
        let elements = &mut *self.local_elements.elements.borrow_mut();
        for (from, handover) in handovers {
            let shared_messages = shared_messages.entry(from).or_default();
            match handover {
                Handover::SharedMessage { sender, parcel, is_multicast, is_urgent } => shared_messages
                    .push(Rc::new(SharedMessage { sender, parcel, is_multicast, is_urgent, _taken: None })),
                Handover::QueuedMessage { index, post, request } => {
                    entries.push((index, QueuedMessage { post: shared_messages[post].clone(), request }))
                }
                Handover::Watcher { index, rank, request } => {
                    elements[&index].inbox().with_extras(|extras| extras.watchers.push((rank, request)))
                }
            }
        }
        entries.into_iter().rev().for_each(|(index, entry)| elements[&index].inbox().push_older(entry));
        for (index, actor) in arrived {
            elements.get_mut(&index).expect("it is here").start(actor, self.factory(index));
        }
        Ok(())
    }

    /// Removes the leaving elements, and returns their queues by new rank. A multicast goes to a rank only once,
    /// however many of the elements have it queued.
    fn hand_over(&self, leaving: BTreeMap<usize, usize>) -> BTreeMap<usize, Vec<Handover>> {
        let mut handovers = BTreeMap::<_, Vec<_>>::new();
        let mut numbers = BTreeMap::<_, FxHashMap<_, _>>::new();
        for (index, to) in leaving {
            let element = self.remove(index);
            let inbox = element.inbox();
            let handovers = handovers.entry(to).or_default();
            let numbers = numbers.entry(to).or_default();
            for QueuedMessage { post, request } in inbox.take_all() {
                let next = numbers.len();
                // The map keeps the message alive, so that no other allocation reuses the pointer that is its key.
                let &mut (post, _) = numbers.entry(Rc::as_ptr(&post)).or_insert_with(|| {
                    let SharedMessage { sender, is_multicast, is_urgent, .. } = *post;
                    handovers.push(Handover::SharedMessage {
                        sender,
                        parcel: post.parcel.clone(),
                        is_multicast,
                        is_urgent,
                    });
                    (next, post)
                });
                handovers.push(Handover::QueuedMessage { index, post, request });
            }
            let watchers = inbox.with_extras(|extras| std::mem::take(&mut extras.watchers));
            handovers.extend(watchers.into_iter().map(|(rank, request)| Handover::Watcher { index, rank, request }));
        }
        handovers
    }

    /// Cancels a failed migration. Only ranks outside the array's world can have sent messages to the new inboxes.
    fn undo(&self, leaving: BTreeMap<usize, usize>, arrived: BTreeMap<usize, UnstartedActor>) {
        for index in leaving.keys() {
            self.local_elements.elements.borrow_mut().get_mut(index).expect("it is frozen here").thaw();
        }
        for index in arrived.into_keys() {
            let element = self.remove(index);
            element.inbox().take_all().into_iter().for_each(|entry| self.local_elements.sort(index, entry, None));
        }
    }

    fn remove(&self, index: usize) -> ArrayElement {
        self.local_elements.elements.borrow_mut().remove(&index).expect("it is frozen here")
    }
}
