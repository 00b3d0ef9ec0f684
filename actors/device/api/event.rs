//! The outcome of an operation.

use std::fmt;
use std::pin::Pin;
use std::rc::Rc;

use actix::Message;
use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;

use super::client::{Control, RemoteDevice, RemoteId, ServerMessage};
use crate::actors::device::backend::{Fence, passed};
use crate::base::{Error, Result, SourceLine};
use crate::rank::RankState;

/// The completion of an operation on a [`Device`](crate::Device). Clones are cheap, and the operation goes on if all
/// are dropped. If the operation fails, and neither it nor anything that depends on it is awaited, the job fails.
///
/// Awaiting the event waits until it is [finished](Self::finished).
#[derive(Clone)]
pub struct Event(Rc<[Rc<Single>]>);

/// Is set once the operation is enqueued, to the fences that end it.
pub(crate) type Enqueued = SetOnce<Result<Vec<Fence>>>;

enum Single {
    Here(Rc<Enqueued>),
    There(RemoteDevice, RemoteId),
}

impl Drop for Single {
    fn drop(&mut self) {
        if let Self::There(server, key) = *self {
            server.send(Control::Forget(key));
        }
    }
}

impl Single {
    async fn enqueued(&self) -> Result<Vec<Fence>> {
        match self {
            Self::Here(enqueued) => enqueued.wait().await.clone(),
            Self::There(server, event) => {
                server.request(Await { event: *event, finished: false }).await?.map(|()| Vec::new())
            }
        }
    }

    async fn finished(&self) -> Result<()> {
        match self {
            Self::Here(_) => passed(self.enqueued().await?).await,
            Self::There(server, event) => server.request(Await { event: *event, finished: true }).await?,
        }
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
        for single in self.0.iter() {
            single.enqueued().await.map_err(|error| self.hand_over(error))?;
        }
        Ok(())
    }

    /// Waits until the operation has ended.
    pub async fn finished(&self) -> Result<()> {
        for single in self.0.iter() {
            single.finished().await.map_err(|error| self.hand_over(error))?;
        }
        Ok(())
    }

    /// Hands the first error to the program. The other operations of the event then count as awaited too.
    fn hand_over(&self, error: Error) -> Error {
        if self.0.len() > 1 && RankState::current().is_some() {
            let singles = self.0.clone();
            actix::spawn(async move {
                for single in singles.iter() {
                    drop(single.finished().await.map_err(Error::awaited));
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

    pub(crate) fn on_server(server: RemoteDevice, key: RemoteId) -> Self {
        Self(Rc::new([Rc::new(Single::There(server, key))]))
    }

    /// Waits until a local operation can follow this event by waiting for fences alone, and returns those fences.
    pub(crate) async fn fences(&self) -> Result<Vec<Fence>> {
        let mut fences = Vec::new();
        let mut failures = Vec::new();
        for single in self.0.iter() {
            let outcome = match **single {
                Single::Here(_) => single.enqueued().await.map(|own| fences.extend(own)),
                Single::There(..) => single.finished().await,
            };
            failures.extend(outcome.err());
        }
        failures.into_iter().reduce(Error::combine).map_or(Ok(fences), Err)
    }

    /// Returns the ids by which another rank's server knows this event. Each part that is not that server's own gets a
    /// gate there, which this rank opens. The ids are valid while the returned event lives.
    pub(crate) fn keys(&self, rank_state: &RankState, server: RemoteDevice) -> (Vec<RemoteId>, Self) {
        let as_known = |single: &Rc<Single>| match **single {
            Single::There(theirs, key) if theirs == server => (key, single.clone()),
            _ => {
                let key = RemoteId::new(rank_state);
                let single = single.clone();
                let gate = Rc::new(Single::There(server, key));
                let kept = gate.clone();
                server.send(Control::Gate(key));
                actix::spawn(async move {
                    server.send(Control::Open(key, single.finished().await.map_err(Error::awaited)));
                    drop(kept);
                });
                (key, gate)
            }
        };
        let (keys, singles): (Vec<_>, Vec<_>) = self.0.iter().map(as_known).unzip();
        (keys, Self(singles.into()))
    }
}

impl IntoFuture for Event {
    type Output = Result<()>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<()>>>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.finished().await })
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event of {} operations", self.0.len())
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Result<()>")]
pub(crate) struct Await {
    pub event: RemoteId,
    pub finished: bool,
}

impl ServerMessage for Await {
    const METHOD: u16 = 1;
}
