//! Creates an array.

use std::any::{Any, type_name};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use actix::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::actor::ArrayActor;
use super::closing::KnownArrays;
use super::element::{ArrayElement, UnstartedActor};
use super::handle::Array;
use super::inbox::ArrayShared;
use super::layout::{ArrayLayout, Placement, block, check_rank};
use super::local_elements::LocalElements;
use super::moving::{ArrayState, Restart, StateCodec};
use crate::base::{Place, Result, ensure, error, fingerprint};
use crate::bridge::{ActorId, Parcel};
use crate::rank::World;
use crate::remote::{ActorTask, Mailbox, Remote, RunQueue, actor_type, instance, register_named};

/// An element takes at least this many bytes beside its state.
const OVERHEAD: usize = 512;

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

    /// Returns a builder, for elements that need another initial placement, supervision, or the array's handle.
    pub fn builder(world: &World, name: &str, length: usize) -> ArrayBuilder<A> {
        ArrayBuilder {
            world: world.clone(),
            name: name.into(),
            label: format!("array {name:?}"),
            length,
            placement: None,
            moves_timers: false,
            restart: None,
            actor: PhantomData,
        }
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
    moves_timers: bool,
    restart: Option<Restart>,
    actor: PhantomData<fn() -> A>,
}

impl<A: Remote<Context = Context<A>>> ArrayBuilder<A> {
    /// Starts each element on its home rank, which `rank_of` returns for its index. The function must return the same
    /// result on every rank and in every call.
    pub fn placed(self, rank_of: impl Fn(usize) -> usize + 'static) -> Self {
        Self { placement: Some(Box::new(rank_of)), ..self }
    }

    /// Lets an element migrate although it has timers or other futures in its context. Those are dropped on its old
    /// rank, so its `started` has to set them again from its state.
    pub fn moves_with_timers(self) -> Self {
        Self { moves_timers: true, ..self }
    }

    /// Replaces an element that panics with what `make` returns for its index, as [`World::supervise`] does. The new
    /// element is on the same rank, and gets the queued messages.
    pub fn supervised(self, make: impl Fn(&Array<A>, usize) -> A + 'static) -> Self {
        let make = Rc::new(make);
        let restart: Restart = Box::new(move |inner, index| {
            let make = make.clone();
            let array = Array { inner, actor: PhantomData };
            Box::new(move |inbox| instance(make(&array, index), Context::new(), inbox))
        });
        Self { restart: Some(restart), ..self }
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
        let Self { world, name, label, length, placement, moves_timers, restart, .. } = self;
        let kind = if codec.is_some() { "movable" } else { "fixed" };
        let elements = format!("{length} {kind} actors of type `{}`", type_name::<A>());
        let claim = world.claim(label.clone(), vec![elements, placed])?;
        let rank_state = world.rank_state().clone();
        let actor = ActorId::named(claim.fingerprint);
        let members = world.communicator().membership.members.clone();
        let layout = ArrayLayout { actor, name, label, length, members, placement, is_closed: false.into() };
        let common = Rc::new(ArrayShared::new::<A>(&rank_state, layout, codec.is_some()));
        let run_queue = Arc::new(RunQueue::new(rank_state.handle.rng("elements")));
        let world = world.own_scope(fingerprint((claim.fingerprint, "moves")));
        let claim = Some(claim).into();
        let local_elements = Rc::new(LocalElements { common, run_queue, elements: RefCell::default(), claim });
        let state = ArrayState {
            world,
            local_elements: local_elements.clone(),
            codec,
            moves_timers,
            restart,
            has_warned: false.into(),
            round_lock: Default::default(),
        };
        let array = Array { inner: Rc::new(state), actor: PhantomData };
        rank_state.service(Rc::<KnownArrays>::default).open.borrow_mut().insert(actor, Rc::downgrade(&array.inner));

        let element = |index| {
            let mut element = ArrayElement::vacant(&local_elements.common, &local_elements.run_queue, index);
            element.start(|inbox| instance(make(&array, index), Context::new(), inbox), array.inner.factory(index));
            (index, element)
        };
        local_elements.elements.replace(own.into_iter().map(element).collect());
        register_named::<A>(&rank_state, actor, local_elements.common.layout.label.clone());
        let reported = Rc::downgrade(&local_elements);
        rank_state.bridge().inbound.add_reporter(actor, move |blocking| {
            reported.upgrade().map_or(Vec::new(), |local_elements| local_elements.waits(blocking))
        });
        let mailbox = Mailbox::new(&rank_state, actor, actor_type::<ArrayActor>(), "");
        let mailbox = mailbox.with_urgent(&rank_state, actor_type::<A>().has_urgent());
        ActorTask::start_in(&rank_state, mailbox, ArrayActor(local_elements), Context::new());
        Ok(array)
    }
}
