//! One collective call: a sweep up the tree of ranks, and one down.
//!
//! Every kind of collective takes the same path, whatever its root. So ranks that make different calls do not deadlock:
//! a parent sees that its child's signature differs, and the error travels in place of the value, up and then down to
//! all ranks. The ranks stay in step, and can continue.

use std::any::type_name;
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures_util::future::LocalBoxFuture;
use serde::Deserialize;
use tokio::task::JoinHandle;

use super::partials::{Partial, join};
use crate::base::{Error, Portable, Rank, Result, Site, ensure, fingerprint};
use crate::bridge::{Bridge, Caller, CollectiveKey, CollectiveMessages, CommunicatorId, Parcel, Phase, Signature};
use crate::observe::Stopwatch;
use crate::rank::{CLOSURE_SCOPE, Communicator, Membership, RankState, World};

/// The future result of a collective. The collective proceeds whether or not this is awaited.
#[must_use = "await it to learn the result"]
pub struct Collective<T> {
    task: JoinHandle<Result<T>>,
    stopwatch: Stopwatch,
}

impl<T> Future for Collective<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let poll = Pin::new(&mut self.task).poll(cx);
        self.stopwatch.time(poll).map(|joined| joined.map_err(|_| Error::ended())?)
    }
}

/// A [`Signature`] that has been checked, and is only skipped.
#[derive(Deserialize)]
#[expect(dead_code)]
struct Checked {
    action: String,
    site: Option<(String, u32)>,
}

/// One rank's part in a collective. Its methods take ranks of the communicator, and translate them to ranks of the job
/// for the bridge and for errors.
#[derive(Clone)]
pub(super) struct Call {
    pub rank_state: Rc<RankState>,
    /// Equal on all ranks of this call, and different from that of any other call.
    pub id: u64,
    pub membership: Membership,
    caller: Rc<Caller>,
    /// Keeps the rank from leaving its communicator in the middle of the call.
    communicator: Option<Rc<Communicator>>,
}

/// Returns the `action` of a collective over values of type `T`.
pub(super) fn calls<T>(name: impl std::fmt::Display) -> String {
    format!("calls `{name}` on a `{}`", type_name::<T>())
}

impl Call {
    /// Takes the next position in the scope's order of calls.
    #[track_caller]
    pub fn new(world: &World, action: String) -> Self {
        Self::at(world, action, Location::caller())
    }

    pub fn at(world: &World, action: String, site: Site) -> Self {
        let rank_state = world.rank_state().clone();
        let membership = world.communicator().membership.clone();
        // In the closure's scope a rank that leaves makes a last call, which is matched against this one.
        let communicator = (world.scope_id() != CLOSURE_SCOPE).then_some(membership.communicator);
        let stamp = Some(rank_state.handle.clock.stamp(site));
        let caller = Rc::new(Caller { rank: rank_state.handle.rank, action, stamp, communicator });
        let id = world.next_call();
        Self { id, rank_state, membership, caller, communicator: Some(world.communicator().clone()) }
    }

    /// The call that a closure makes by returning.
    pub fn last(rank_state: Rc<RankState>) -> Self {
        let action = "has returned from its closure".into();
        let caller = Rc::new(Caller { rank: rank_state.handle.rank, action, stamp: None, communicator: None });
        let membership = Membership::in_whole_job(&rank_state.handle);
        Self { id: rank_state.calls.next(CLOSURE_SCOPE), rank_state, membership, caller, communicator: None }
    }

    /// Runs the call in a task of its own, so that the other ranks are not left waiting if this one drops the future.
    pub fn start<T: 'static>(self, steps: impl AsyncFnOnce(&Self) -> Result<T> + 'static) -> Collective<T> {
        let name = self.caller.stamp.map_or("the other ranks to finish", |_| &self.caller.action);
        let stopwatch = Stopwatch::new(self.rank_state.handle.recorder(), name.trim_start_matches("calls "));
        // Behind a box, tokio's task is compiled once for each type of result, and not for each call in a program.
        let task = actix::spawn::<LocalBoxFuture<'_, _>>(Box::pin(async move {
            let has_left = self.communicator.as_ref().is_some_and(|communicator| communicator.has_left());
            let advice = "keep a `World` from the closure for as long as an actor calls collectives";
            ensure!(!has_left, Invalid, "this rank {} after it has finished; {advice}", self.caller.signature());
            steps(&self).await
        }));
        Collective { task, stopwatch }
    }

    pub fn rank(&self) -> Rank {
        self.membership.number
    }

    /// Fails on a split world. The error names the call as `subject`, and says to `verb` it on every rank.
    pub fn check_whole_job(&self, subject: &str, verb: &str) -> Result<()> {
        let is_whole = self.membership.communicator == CommunicatorId::JOB;
        let advice = "on every rank, on a `World` that is not split";
        ensure!(is_whole, Invalid, "{subject} concerns the whole job; {verb} it {advice}");
        Ok(())
    }

    pub fn check_rank(&self, rank: usize) -> Result<Rank> {
        self.membership.members.place(rank).checked(self.rank_state.handle.size).map(|_| Rank(rank))
    }

    fn in_job(&self, rank: Rank) -> Rank {
        self.membership.members.in_job(rank.0)
    }

    pub fn parent(&self) -> Option<Rank> {
        self.membership.topology.parent(self.rank())
    }

    pub fn children(&self) -> impl DoubleEndedIterator<Item = Rank> {
        self.membership.topology.children(self.rank())
    }

    /// Returns the call that carries the chunk with this number, since a call has only one message in each phase.
    pub fn for_chunk(&self, number: usize) -> Self {
        Self { id: fingerprint((self.id, number)), ..self.clone() }
    }

    pub fn post(&self, phase: Phase, peer: Rank, parcel: Parcel) {
        let key = CollectiveKey { call: self.id, phase, peer: self.in_job(peer) };
        CollectiveMessages::post(self.rank_state.bridge().port(), key, parcel);
    }

    /// Receives the peer's message of this phase. Fails if the peer will never send it.
    pub async fn parcel(&self, phase: Phase, peer: Rank) -> Result<Parcel> {
        let key = CollectiveKey { call: self.id, phase, peer: self.in_job(peer) };
        let parcel = self.rank_state.bridge().collectives.expect_parcel(key, &self.caller);
        parcel.await.map_err(|_| Error::ended())?
    }

    pub async fn when_quiet(&self) -> Result<()> {
        let join = |bridge: &mut Bridge| bridge.quiescence.join(&mut bridge.outbound.port, self.caller.clone());
        self.rank_state.with_bridge(join).await.map_err(|_| Error::ended())
    }

    /// Merges the values of all ranks in rank order. Rank 0 gets the total, or the first error in rank order. The
    /// results of the other ranks have no meaning, and are for [`Self::down`].
    pub async fn up<U: Portable>(&self, own: Result<U>, mut merge: impl FnMut(U, U) -> U) -> Result<Option<U>> {
        self.up_watched(own, |_| {}, |lower, higher| merge(lower.value, higher.value)).await
    }

    /// Like [`Self::up`]. `watch` sees what each child has sent.
    pub async fn up_watched<U: Portable>(
        &self,
        own: Result<U>,
        mut watch: impl FnMut(&[Partial<U>]),
        mut merge: impl FnMut(Partial<U>, Partial<U>) -> U,
    ) -> Result<Option<U>> {
        let mut total = own.map(|own| vec![Partial::of(self.rank().0, own)]).map_err(|error| (self.rank(), error));
        for child in self.children() {
            let opened = self.parcel(Phase::Up, child).await.and_then(|parcel| self.open(child, parcel));
            let theirs: Result<Vec<_>, (Rank, Error)> = opened.unwrap_or_else(|error| Err((child, error)));
            total = match (total, theirs) {
                (Ok(total), Ok(theirs)) => {
                    watch(&theirs);
                    Ok(join(total, theirs, self.membership.members.len(), &mut merge))
                }
                (Err(one), Err(other)) => Err(if one.0 < other.0 { one } else { other }),
                (Err(failure), Ok(_)) | (Ok(_), Err(failure)) => Err(failure),
            };
        }
        match self.parent() {
            Some(parent) => self.post(Phase::Up, parent, self.signed(&Ok(total))),
            None => return total.map(|mut all| all.pop().map(|all| all.value)).map_err(|(_, error)| error),
        }
        Ok(None)
    }

    /// Encodes a value with this call's signature, for [`Self::open`].
    pub fn signed<U: Portable>(&self, value: &Result<U>) -> Parcel {
        let failed = |error| Parcel::of_own(&(self.caller.signature(), Err::<(), _>(error)));
        Parcel::read_as::<(Checked, Result<U>)>(&(self.caller.signature(), value)).unwrap_or_else(failed)
    }

    /// Decodes a signed value. Fails if `writer` has made a different call from this rank's.
    pub fn open<U: Portable>(&self, writer: Rank, parcel: Parcel) -> Result<U> {
        let theirs = parcel.peek::<Signature>();
        if theirs.action != self.caller.action {
            return Err(self.caller.mismatch(self.in_job(writer), theirs));
        }
        parcel.decode::<(Checked, Result<U>)>()?.1
    }

    /// Returns the root's value on every rank. The root must have one.
    pub async fn down<D: Portable>(&self, at_root: Result<Option<D>>) -> Result<D> {
        let parcel = match self.parent() {
            Some(parent) => self.parcel(Phase::Down, parent).await.unwrap_or_else(|error| seal::<()>(&Err(error))),
            None => seal(&at_root.map(|value| value.expect("the root has the value"))),
        };
        self.children().rev().for_each(|child| self.post(Phase::Down, child, parcel.clone()));
        // The root decodes too, so that a type that cannot be carried fails alike on all ranks.
        parcel.decode()?
    }

    /// Like [`Self::merge`], but only rank 0 gets the value.
    pub async fn reduce<T: Portable>(&self, own: Result<T>, merge: impl FnMut(T, T) -> T) -> Result<Option<T>> {
        let total = self.up(own, merge).await;
        self.down(total.as_ref().map(|_| Some(())).map_err(Clone::clone)).await?;
        total
    }

    /// Runs both sweeps: every rank gets the merged value, or the first error in rank order.
    pub async fn merge<T: Portable>(&self, own: Result<T>, merge: impl FnMut(T, T) -> T) -> Result<T> {
        let total = self.up(own, merge).await;
        self.down(total).await
    }

    /// Runs a barrier, after which every rank has the first error of any rank.
    pub async fn barrier(&self, own: Result<()>) -> Result<()> {
        self.merge(own, |(), ()| ()).await
    }
}

/// Encodes a result. If its value cannot be encoded, the encoding error is sent instead.
pub(super) fn seal<T: Portable>(result: &Result<T>) -> Parcel {
    Parcel::of(result).unwrap_or_else(|error| Parcel::of_own(&Err::<(), _>(error)))
}
