//! The outcome of an operation.

use std::pin::Pin;
use std::rc::Rc;

use actix::Message;
use derive_more::Debug;
use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;

use super::client::{Control, RemoteDevice, RemoteHandle, RemoteId, ServerMessage};
use crate::actors::device::backend::{Fence, passed};
use crate::base::{Error, Result, SourceLine};
use crate::rank::RankState;

/// The completion of an operation on a [`Device`](crate::Device). Clones are cheap, and the operation goes on if all
/// are dropped. If the operation fails, and neither it nor anything that depends on it is awaited, the job fails.
///
/// Awaiting the event waits until it is [finished](Self::finished).
#[derive(Clone, Debug)]
#[debug("Event of {} operations", _0.len())]
pub struct Event(Rc<[Rc<Single>]>);

/// Is set once the operation is enqueued, to the fences that end it.
pub(crate) type Enqueued = SetOnce<Result<Vec<Fence>>>;

enum Single {
    Here(Rc<Enqueued>),
    There(RemoteHandle),
}

/// How far an operation has got.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Stage {
    Enqueued,
    Finished,
}

impl Single {
    async fn reached(&self, stage: Stage) -> Result<()> {
        match (self, stage) {
            (Self::Here(enqueued), Stage::Enqueued) => enqueued.wait().await.clone().map(drop),
            (Self::Here(enqueued), Stage::Finished) => passed(enqueued.wait().await.clone()?).await,
            (Self::There(remote), _) => remote.server.request(Await { event: remote.id, stage }).await?,
        }
    }

    /// Returns the id by which a server knows this event, and a value that keeps the id valid. An event that is not
    /// that server's own gets a gate there, which this rank opens.
    fn known_to(self: &Rc<Self>, rank_state: &RankState, server: RemoteDevice) -> (RemoteId, Rc<Self>) {
        if let Self::There(event) = &**self
            && event.server == server
        {
            return (event.id, self.clone());
        }
        let gate = server.create(rank_state, Control::Gate);
        let id = gate.id;
        let gate = Rc::new(Self::There(gate));
        let kept = gate.clone();
        let single = self.clone();
        actix::spawn(async move {
            server.send(Control::Open(id, single.reached(Stage::Finished).await.map_err(Error::awaited)));
            drop(kept);
        });
        (id, gate)
    }
}

impl Event {
    /// Joins events, which may be of several devices. The result has the error of the first of them that fails.
    pub fn all<'a>(events: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut seen = rustc_hash::FxHashSet::default();
        let singles = events.into_iter().flat_map(|event| event.0.iter());
        Self(singles.filter(|single| seen.insert(Rc::as_ptr(single))).cloned().collect())
    }

    /// Waits until the device has the operation in its queue, so that only the device's own work is left. On the host
    /// the operation has then finished.
    pub async fn enqueued(&self) -> Result<()> {
        self.reached(Stage::Enqueued).await
    }

    /// Waits until the operation has ended.
    pub async fn finished(&self) -> Result<()> {
        self.reached(Stage::Finished).await
    }

    pub(super) async fn reached(&self, stage: Stage) -> Result<()> {
        for single in self.0.iter() {
            single.reached(stage).await.map_err(|error| self.hand_over(error))?;
        }
        Ok(())
    }

    /// Hands the first error to the program. The other operations of the event then count as awaited too.
    fn hand_over(&self, error: Error) -> Error {
        if self.0.len() > 1 && RankState::current().is_some() {
            let singles = self.0.clone();
            actix::spawn(async move {
                for single in singles.iter() {
                    drop(single.reached(Stage::Finished).await.map_err(Error::awaited));
                }
            });
        }
        error.awaited()
    }

    pub(crate) fn pending() -> (Self, Rc<Enqueued>) {
        let enqueued = Rc::new(SetOnce::new());
        (Self(Rc::new([Rc::new(Single::Here(enqueued.clone()))])), enqueued)
    }

    /// Returns the event of an operation that could not be made.
    pub(crate) fn failed(rank_state: &RankState, error: Error, line: &SourceLine) -> Self {
        let error = rank_state.handle.must_be_awaited(error, line);
        Self(Rc::new([Rc::new(Single::Here(Rc::new(SetOnce::new_with(Some(Err(error))))))]))
    }

    /// Waits until a local operation can follow this event by waiting for fences alone, and returns those fences.
    pub(crate) async fn fences(&self) -> Result<Vec<Fence>> {
        let mut fences = Vec::new();
        let mut failures = Vec::new();
        for single in self.0.iter() {
            let outcome = match &**single {
                Single::Here(enqueued) => enqueued.wait().await.clone().map(|own| fences.extend(own)),
                Single::There(..) => single.reached(Stage::Finished).await,
            };
            failures.extend(outcome.err());
        }
        failures.into_iter().reduce(Error::combine).map_or(Ok(fences), Err)
    }

    /// Sends an operation that follows this event to another rank's device, and returns its event there.
    pub(crate) fn order<W>(&self, rank_state: &RankState, server: RemoteDevice, work: W, line: SourceLine) -> Self
    where
        Order<W>: ServerMessage,
    {
        let (after, _kept): (_, Vec<_>) = self.0.iter().map(|single| single.known_to(rank_state, server)).unzip();
        let event = server.create(rank_state, |event| Order { event, after, work, line });
        Self(Rc::new([Rc::new(Single::There(event))]))
    }
}

impl IntoFuture for Event {
    type Output = Result<()>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<()>>>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.finished().await })
    }
}

/// Submits `work` after some events, and names its own event.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub(crate) struct Order<W> {
    pub event: RemoteId,
    pub after: Vec<RemoteId>,
    pub work: W,
    pub line: SourceLine,
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Result<()>")]
pub(crate) struct Await {
    pub event: RemoteId,
    pub stage: Stage,
}

impl ServerMessage for Await {
    const METHOD: u16 = 1;
}
