//! Values that only improve, and that spread to all ranks.
//!
//! An improvement spreads along the tree of the collectives, and stops at any rank that knows a value at least as good.
//! Each step is a request whose reply says that all ranks behind it have such a value. So when every rank has the
//! replies to its own offers, all have the best.

use std::any::type_name;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::panic::Location;
use std::rc::Rc;

use actix::{Actor, Context, Handler, Message, ResponseFuture};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::base::{Portable, Rank, Result, fingerprint};
use crate::bridge::{ActorId, Address, Claim, Parcel};
use crate::rank::{RankState, World};
use crate::remote::{ActorTask, BuiltIn, RemoteAddr, Reply};

/// A rank has at most this many of its offers for one value under way. Later ones are sent as one.
const UNDER_WAY: usize = 4;
/// A rank passes on the improvements of a value that it has dropped, until it has made this many more of that name.
const GENERATIONS: usize = 64;

/// A value that only improves, such as the best cost of a search so far. Each rank reads its own copy, at no cost.
///
/// An improvement spreads to the other ranks at once, and does not wait behind their messages or tasks. Clones are
/// cheap, and stay on the rank's thread.
///
/// ```
/// use ranktor::prelude::*;
///
/// ranktor::run(async |world| {
///     let best = Shared::min(&world, "best", usize::MAX)?;
///     best.offer(100 - world.rank());
///     assert_eq!(best.settled().await?, 101 - world.size());
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive_where::derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("Shared<{}>", type_name::<T>())]
pub struct Shared<T> {
    copy: Rc<LocalCopy<T>>,
    /// The value's world, in the value's own scope.
    world: World,
    _claim: Rc<Claim>,
}

struct LocalCopy<T> {
    id: u64,
    value: RefCell<T>,
    is_better: fn(&T, &T) -> bool,
    /// This rank's neighbours in the tree, as ranks of the job.
    neighbours: Vec<Rank>,
    under_way: Cell<usize>,
    /// Whether this rank has made an offer that it has not sent.
    is_unsent: Cell<bool>,
}

impl<T: Clone + PartialOrd + Serialize + DeserializeOwned + 'static> Shared<T> {
    /// Creates a value for which smaller is better. Every rank must do so with the same name and first value, and none
    /// waits for another.
    pub fn min(world: &World, name: &str, first: T) -> Result<Self> {
        Self::new(world, name, first, "a minimum", T::lt)
    }

    /// Like [`Self::min`], for a value for which larger is better.
    pub fn max(world: &World, name: &str, first: T) -> Result<Self> {
        Self::new(world, name, first, "a maximum", T::gt)
    }

    fn new(world: &World, name: &str, first: T, kind: &str, is_better: fn(&T, &T) -> bool) -> Result<Self> {
        let start = format!("a first value with the checksum {:x}", fingerprint(Parcel::of(&first)?.record));
        let claim =
            world.claim(format!("shared value {name:?}"), vec![format!("{kind} of `{}`", type_name::<T>()), start])?;
        let id = claim.fingerprint;
        let membership = &world.communicator().membership;
        let neighbours = membership.neighbours();
        let copy = Rc::new(LocalCopy {
            id,
            value: first.into(),
            is_better,
            neighbours,
            under_way: 0.into(),
            is_unsent: false.into(),
        });
        let early = Values::of(world.rank_state()).add(fingerprint((membership.communicator, name)), id, copy.clone());
        let shared = Self { copy, world: world.own_scope(id), _claim: claim };
        for value in early {
            shared.offer(value.decode()?);
        }
        Ok(shared)
    }

    /// Returns the best value that this rank knows.
    #[inline]
    pub fn get(&self) -> T {
        self.copy.value.borrow().clone()
    }

    /// Takes the value if it is better than the best that this rank knows, and returns whether it was. A NaN never is.
    #[inline]
    pub fn offer(&self, value: T) -> bool {
        let is_better = self.copy.improve(value);
        if is_better {
            self.copy.clone().spread(self.world.rank_state());
        }
        is_better
    }

    /// A collective that returns the best value, once all that the ranks have offered before their calls has spread.
    #[track_caller]
    pub fn settled(&self) -> impl Future<Output = Result<T>> + use<T> {
        let call = self.world.reserve_call("waits for a shared value".into(), Location::caller());
        let spread = own_offers_spread(self.world.rank_state());
        let copy = self.copy.clone();
        async move {
            spread.await;
            call.merge(Ok(()), |(), ()| ()).await?;
            Ok(copy.value.borrow().clone())
        }
    }
}

impl<T: Portable + 'static> LocalCopy<T> {
    #[inline]
    fn improve(&self, value: T) -> bool {
        let is_better = (self.is_better)(&value, &self.value.borrow());
        if is_better {
            self.value.replace(value);
        }
        is_better
    }

    /// Sends the value to the neighbours, except to the one that it came from.
    fn send(&self, rank_state: &RankState, source: Option<Rank>) -> Vec<Reply<()>> {
        let handle = &rank_state.handle;
        let Ok(value) = Parcel::of(&*self.value.borrow()).map_err(|error| handle.fail(error)) else {
            return Vec::new();
        };
        let send = |&rank: &Rank| {
            let improvement = Improvement { id: self.id, from: handle.rank, value: value.clone() };
            RemoteAddr::<Values>::new(Address::new(rank, ActorId::SHARED)).recipient().forward_request(improvement)
        };
        let replies = self.neighbours.iter().filter(|&&rank| Some(rank) != source).map(send).collect();
        rank_state.bridge().flush();
        replies
    }

    #[cold]
    fn spread(self: Rc<Self>, rank_state: &Rc<RankState>) {
        if self.under_way.get() == UNDER_WAY {
            return self.is_unsent.set(true);
        }
        self.under_way.update(|count| count + 1);
        let mut replies = self.send(rank_state, None);
        let unfinished = Values::of(rank_state).0.borrow().offers.0.clone();
        let rank_state = rank_state.clone();
        actix::spawn(async move {
            while !replies.is_empty() {
                all(replies).await;
                replies = if self.is_unsent.take() { self.send(&rank_state, None) } else { Vec::new() };
            }
            self.under_way.update(|count| count - 1);
            drop(unfinished);
        });
    }
}

async fn all(replies: Vec<Reply<()>>) {
    for reply in replies {
        let _fails_only_as_the_job_ends = reply.await;
    }
}

/// A [`LocalCopy`] with its type erased.
trait AnyCopy {
    fn receive(&self, rank_state: &RankState, from: Rank, value: Parcel) -> Result<Vec<Reply<()>>>;
}

impl<T: Portable + 'static> AnyCopy for LocalCopy<T> {
    fn receive(&self, rank_state: &RankState, from: Rank, value: Parcel) -> Result<Vec<Reply<()>>> {
        Ok(if self.improve(value.decode()?) { self.send(rank_state, Some(from)) } else { Vec::new() })
    }
}

/// Completes when all that this rank has offered so far has spread.
pub(super) fn own_offers_spread(rank_state: &RankState) -> impl Future<Output = ()> + use<> {
    let (sender, receiver) = mpsc::channel(1);
    let (_, mut earlier) =
        std::mem::replace(&mut Values::of(rank_state).0.borrow_mut().offers, (sender.clone(), receiver));
    // A later call waits for this task, and so for these offers too.
    let task = actix::spawn(async move {
        earlier.recv().await;
        drop(sender);
    });
    async { drop(task.await) }
}

/// The shared values of a rank, and the actor that takes their improvements.
#[derive(Clone)]
struct Values(Rc<RefCell<Registry>>);

struct Registry {
    copies: FxHashMap<u64, Rc<dyn AnyCopy>>,
    /// The ids of the last values of each name.
    generations: FxHashMap<u64, VecDeque<u64>>,
    /// The last improvement from each neighbour, of the values that this rank has not created yet.
    early: FxHashMap<u64, Vec<(Rank, Parcel)>>,
    /// Nothing is sent on this channel. Each offer that is under way has a sender.
    offers: (mpsc::Sender<()>, mpsc::Receiver<()>),
}

impl Values {
    fn of(rank_state: &RankState) -> Self {
        let new = || Registry {
            copies: FxHashMap::default(),
            generations: FxHashMap::default(),
            early: FxHashMap::default(),
            offers: mpsc::channel(1),
        };
        rank_state.service(|| Self(Rc::new(new().into())))
    }

    /// Returns the improvements that have come early.
    fn add(&self, name: u64, id: u64, copy: Rc<dyn AnyCopy>) -> impl Iterator<Item = Parcel> + use<> {
        let Registry { copies, generations, early, .. } = &mut *self.0.borrow_mut();
        copies.insert(id, copy);
        let ids = generations.entry(name).or_default();
        ids.push_back(id);
        if ids.len() > GENERATIONS {
            ids.pop_front().inspect(|oldest| drop(copies.remove(oldest)));
        }
        early.remove(&id).into_iter().flatten().map(|(_, value)| value)
    }
}

impl Actor for Values {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Improvement {
    id: u64,
    from: Rank,
    value: Parcel,
}

impl Handler<Improvement> for Values {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, Improvement { id, from, value }: Improvement, _: &mut Context<Self>) -> Self::Result {
        let rank_state = RankState::current().expect("a built-in actor runs on its rank");
        let copy = self.0.borrow().copies.get(&id).cloned();
        let Some(copy) = copy else {
            let registry = &mut *self.0.borrow_mut();
            let early = registry.early.entry(id).or_default();
            early.retain(|(rank, _)| *rank != from);
            early.push((from, value));
            return Box::pin(async {});
        };
        let replies = copy.receive(&rank_state, from, value).map_err(|error| rank_state.handle.fail(error));
        Box::pin(all(replies.unwrap_or_default()))
    }
}

crate::remote!(Values: Improvement);

inventory::submit! {
    BuiltIn {
        actor: ActorId::SHARED,
        start: |rank_state| ActorTask::start(rank_state, ActorId::SHARED, Values::of(rank_state)),
    }
}
