//! An array's handle, and its builder.

use std::any::{Any, type_name};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

use actix::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::actor::{ArrayActor, LocalElements};
use super::closing::KnownArrays;
use super::element::{ArrayElement, RunQueue, UnstartedActor};
use super::inbox::ArrayShared;
use super::layout::{ArrayLayout, Placement, block, check_rank};
use super::moving::{ArrayState, StateCodec};
use crate::actors::multicast::{Collection, ElementAddresses, Homes, Recipients, SealedCollection};
use crate::base::{Error, Place, Result, Site, ensure, error, fingerprint};
use crate::bridge::{ActorId, Parcel};
use crate::rank::World;
use crate::remote::{ActorTask, Remote, RemoteAddr, instance, register_named};

/// An element takes at least this many bytes beside its state.
const OVERHEAD: usize = 512;

/// Many actors of one type under one name, spread over the ranks and reached by their index. Clones are cheap.
///
/// Every rank creates the array with the same arguments, and none waits for another. An element is an ordinary actix
/// actor, which lives until it stops itself, the array is [closed](Self::close) or the job ends. The handle implements
/// serde's traits, so that a movable element can keep it.
///
/// ```
/// # use ranktor::prelude::*;
/// # use serde::{Deserialize, Serialize};
/// #[derive(Serialize, Deserialize)]
/// struct Counter(u64);
/// # impl Actor for Counter { type Context = Context<Self>; }
/// # #[derive(Message, Serialize, Deserialize)]
/// # #[rtype(result = "u64")]
/// # struct Add(u64);
/// # impl Handler<Add> for Counter {
/// #     type Result = u64;
/// #     fn handle(&mut self, Add(n): Add, _: &mut Context<Self>) -> u64 { self.0 += n; self.0 }
/// # }
/// remote!(Counter: Add);
///
/// ranktor::run(async |world| {
///     let counters = Array::movable(&world, "counters", 1000, |index| Counter(index as u64))?;
///     let last = counters.at(999);
///     last.do_send(Add(1));
///     counters.place(|_| 0).await?;
///     assert_eq!((last.send(Add(0)).await?, last.rank()), (999 + world.size() as u64, 0));
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive_where::derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("{} of {} `{}`s", self.layout().label, self.len(), type_name::<A>())]
pub struct Array<A> {
    pub(crate) inner: Rc<ArrayState>,
    pub(crate) actor: PhantomData<fn() -> A>,
}

impl<A: Remote<Context = Context<A>>> Array<A> {
    /// Creates an array whose elements are distributed in even blocks, and never migrate. `make` is called with the
    /// index of each element of this rank.
    pub fn new(world: &World, name: &str, length: usize, mut make: impl FnMut(usize) -> A) -> Result<Self> {
        Self::builder(world, name, length).fixed(|_, index| make(index))
    }

    /// Like [`Self::new`], for elements that can [migrate](Self::balance).
    pub fn movable(world: &World, name: &str, length: usize, mut make: impl FnMut(usize) -> A) -> Result<Self>
    where
        A: Serialize + DeserializeOwned,
    {
        Self::builder(world, name, length).movable(|_, index| make(index))
    }

    /// Returns a builder, for elements that need another initial placement or the array's handle.
    pub fn builder(world: &World, name: &str, length: usize) -> ArrayBuilder<A> {
        let label = format!("array {name:?}");
        ArrayBuilder { world: world.clone(), name: name.into(), label, length, placement: None, actor: PhantomData }
    }
}

impl<A> Array<A> {
    pub(crate) fn layout(&self) -> &Rc<ArrayLayout> {
        self.inner.layout()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout().length
    }

    /// Whether the array has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns an element's address, which stays valid when the element migrates. If there is no such element, sending
    /// to it is an error.
    pub fn at(&self, index: usize) -> RemoteAddr<A> {
        RemoteAddr::new(self.layout().address(index))
    }

    /// Migrates elements from busy ranks to idle ones, and returns the number of moves. Every rank must call it.
    ///
    /// An element's load is the time that it has run since the last call, or in the simulator the number of its
    /// messages. Nothing moves unless a rank's load exceeds the mean by more than a tenth. An element does not migrate
    /// while it has an unfinished handler or future, or while an actix `Addr` of it exists. A migrating element is
    /// stopped on its old rank and started on its new one, with actix's usual calls.
    #[track_caller]
    pub fn balance(&self) -> impl Future<Output = Result<usize>> + use<A> {
        self.round(ArrayState::balance)
    }

    /// Migrates each element to the rank that `rank_of` returns for its index, and returns the number of moves. Every
    /// rank must call it. Elements that [`Self::balance`] could not migrate stay where they are.
    #[track_caller]
    pub fn place<F: Fn(usize) -> usize + 'static>(
        &self,
        rank_of: F,
    ) -> impl Future<Output = Result<usize>> + use<A, F> {
        self.round(async |array, site| array.place(site, rank_of).await)
    }

    /// Stops all elements, and frees the array and its name. Every rank must call it.
    ///
    /// The elements first handle what the array's ranks have sent them, and what they send each other meanwhile. Then
    /// each gets actix's `stopped`. Later messages are treated as for any actor that has stopped.
    #[track_caller]
    pub fn close(self) -> impl Future<Output = Result<()>> + use<A> {
        self.round(ArrayState::close)
    }

    /// Runs `work` in a task of its own, so that no element is left frozen if the future is dropped.
    #[track_caller]
    fn round<T: 'static, F: AsyncFnOnce(&ArrayState, Site) -> Result<T> + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<A, T, F> {
        let inner = self.inner.clone();
        let site = Location::caller();
        let task = actix::spawn(async move {
            let _guard = inner.round_lock.lock().await;
            inner.layout().check_open()?;
            work(&inner, site).await
        });
        async { task.await.map_err(|_| Error::ended())? }
    }
}

/// Describes an [`Array`].
#[must_use]
pub struct ArrayBuilder<A> {
    world: World,
    name: String,
    label: String,
    length: usize,
    placement: Option<Placement>,
    actor: PhantomData<fn() -> A>,
}

impl<A: Remote<Context = Context<A>>> ArrayBuilder<A> {
    /// Starts each element on its home rank, which `rank_of` returns for its index. The function must return the same
    /// result on every rank and in every call.
    pub fn placed(self, rank_of: impl Fn(usize) -> usize + 'static) -> Self {
        Self { placement: Some(Box::new(rank_of)), ..self }
    }

    /// Creates the array as [`Array::new`] does, and also passes its handle to `make`.
    pub fn fixed(self, make: impl FnMut(&Array<A>, usize) -> A) -> Result<Array<A>> {
        self.build(None, make)
    }

    /// Creates the array as [`Array::movable`] does, and also passes its handle to `make`.
    pub fn movable(self, make: impl FnMut(&Array<A>, usize) -> A) -> Result<Array<A>>
    where
        A: Serialize + DeserializeOwned,
    {
        let encode = |actor: &dyn Any| Parcel::of(actor.downcast_ref::<A>().expect("an array has one type"));
        let decode = |state: Parcel| -> Result<UnstartedActor> {
            let actor: A = state.decode()?;
            Ok(Box::new(|inbox| instance(actor, Context::new(), inbox)))
        };
        self.build(Some(StateCodec { encode, decode }), make)
    }

    /// Returns the indices of this rank's elements, and a description of the placement for the ranks to compare.
    fn own(&self) -> Result<(Vec<usize>, String)> {
        let Self { world, label, length, .. } = self;
        let ranks = world.size();
        if *length > Place::MAX_ELEMENTS || world.rank_state().handle.size > Place::MAX_HOME_RANKS {
            let most = format!("{}, on {} ranks", Place::MAX_ELEMENTS, Place::MAX_HOME_RANKS);
            return Err(error!(Limit, "{label} has {length} elements; the most is {most}"));
        }
        let fits = (length / ranks).saturating_mul(size_of::<A>() + OVERHEAD) as u64 <= world.host().memory;
        ensure!(fits, Memory, "the {length} elements of {label} do not fit in the memory of {ranks} ranks");
        let Some(placement) = &self.placement else {
            return Ok((block(*length, ranks, world.rank()).collect(), "even blocks".into()));
        };
        let mut own = Vec::new();
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        for (index, rank) in (0..*length).map(|index| (index, placement(index))) {
            check_rank(world, label, index, rank)?;
            hasher.update(&rank.to_le_bytes());
            own.extend((rank == world.rank()).then_some(index));
        }
        Ok((own, format!("a placement with the checksum {:x}", hasher.digest())))
    }

    fn build(self, codec: Option<StateCodec>, mut make: impl FnMut(&Array<A>, usize) -> A) -> Result<Array<A>> {
        let (own, placed) = self.own()?;
        let Self { world, name, label, length, placement, .. } = self;
        let kind = if codec.is_some() { "movable" } else { "fixed" };
        let elements = format!("{length} {kind} actors of type `{}`", type_name::<A>());
        let claim = world.claim(label.clone(), vec![elements, placed])?;
        let rank_state = world.rank_state().clone();
        let actor = ActorId::named(claim.fingerprint);
        let members = world.communicator().membership.members.clone();
        let layout = ArrayLayout { actor, name, label, length, members, placement, is_closed: false.into() };
        let common = Rc::new(ArrayShared::new::<A>(&rank_state, layout));
        let run_queue = Arc::new(RunQueue::new(rank_state.handle.rng("elements")));
        let world = world.own_scope(fingerprint((claim.fingerprint, "moves")));
        let claim = Some(claim).into();
        let local_elements = Rc::new(LocalElements { common, run_queue, elements: RefCell::default(), claim });
        let state = ArrayState { world, local_elements: local_elements.clone(), codec, round_lock: Default::default() };
        let array = Array { inner: Rc::new(state), actor: PhantomData };
        rank_state.service(Rc::<KnownArrays>::default).open.borrow_mut().insert(actor, Rc::downgrade(&array.inner));

        let element = |index| {
            let mut element = ArrayElement::vacant(&local_elements.common, &local_elements.run_queue, index);
            element.start(|inbox| instance(make(&array, index), Context::new(), inbox));
            (index, element)
        };
        local_elements.elements.replace(own.into_iter().map(element).collect());
        register_named::<A>(&rank_state, actor, local_elements.common.layout.label.clone());
        let reported = Rc::downgrade(&local_elements);
        rank_state.bridge().inbound.add_reporter(actor, move |blocking| {
            reported.upgrade().map_or(Vec::new(), |local_elements| local_elements.waits(blocking))
        });
        ActorTask::start(&rank_state, actor, ArrayActor(local_elements));
        Ok(array)
    }
}

impl<A> Collection<A> for Array<A> {}

impl<A> SealedCollection for Array<A> {
    fn recipients(&self) -> Recipients {
        Recipients { actor: self.layout().actor, length: self.len(), homes: Homes::Array(self.layout().clone()) }
    }
}
