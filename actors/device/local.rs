//! This rank's device: its back end, and the only way to reach its actor.

use std::fmt::Display;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::actor::DeviceAddress;
use super::api::{Event, warn_once_on_host};
use super::backend::{Backend, DeviceInfo, choose_backend};
use super::checked::{DeviceContext, HostCells, Operation, Release, Scratch, Selection};
use super::state::Submit;
use super::store::{FieldShape, Store, Use};
use crate::actors::geometry::Parts;
use crate::actors::kernel::BufferId;
use crate::base::{Error, ErrorKind, Result, Site, SourceLine, error};
use crate::rank::{Hold, RankState, yield_once};

/// Memory that counts against the rank's limit until this value is dropped.
pub(crate) struct Reservation(#[expect(dead_code, reason = "dropping it frees the memory")] Arc<Store>);

#[derive(Clone)]
pub(crate) struct LocalDevice {
    actor: Arc<DeviceAddress>,
    context: Arc<DeviceContext>,
    pub info: Arc<DeviceInfo>,
}

impl LocalDevice {
    /// Starts the device on first use.
    pub fn of(rank_state: &RankState) -> Result<Self> {
        rank_state.service(|| {
            let handle = rank_state.handle.clone();
            let (backend, info) = choose_backend(rank_state, |warning| warn_once_on_host(&handle, warning))?;
            let actor = Arc::new(DeviceAddress::start(handle.clone(), backend.clone(), info.memory));
            let receiver = actor.clone();
            let release = Box::new(move |release: Release| receiver.release(release));
            Ok(Self { actor, context: Arc::new(DeviceContext { handle, backend, release }), info: Arc::new(info) })
        })
    }

    pub fn backend(&self) -> &Arc<dyn Backend> {
        &self.context.backend
    }

    pub fn store(&self, label: String, bytes: usize, shape: Option<FieldShape>) -> Arc<Store> {
        let actor = self.actor.clone();
        let free = Box::new(move |buffer| actor.free(buffer));
        Arc::new(Store {
            id: BufferId::new(),
            label,
            bytes,
            poisoned: Default::default(),
            has_failed: false.into(),
            shape,
            free,
        })
    }

    pub async fn staging(&self, bytes: usize) -> Result<Arc<Scratch>> {
        self.naming_holders(Scratch::staging(self.backend(), bytes, self.info.is_direct)).await
    }

    /// If `work` fails for lack of memory, adds to its error which buffers hold the memory.
    pub async fn naming_holders<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match work.await {
            Err(cause) if cause.kind() == ErrorKind::Memory => Err(cause.and(self.actor.holdings())),
            outcome => outcome,
        }
    }

    /// Appends an operation to the device's order. The actor calls `work` when no earlier operation conflicts with the
    /// uses, and the operation can access only what they declare. `work` has to [admit](Operation::admit) it first.
    ///
    /// The rank is not quiescent until the operation ends, unless it is a `view`. Later operations that conflict with a
    /// view do not wait for it: they fail, and name its source line.
    pub fn submit(&self, uses: Vec<Use>, view: Option<Site>, work: impl FnOnce(Result<Operation>) + Send + 'static) {
        let hold = view.is_none().then(|| Hold::new(&self.context.handle));
        self.actor.submit(Submit { uses, view, hold, device: self.context.clone(), work: Box::new(work) });
    }

    fn started(&self, uses: Vec<Use>, view: Option<Site>) -> impl Future<Output = Result<Operation>> + use<> {
        let (sender, receiver) = oneshot::channel();
        self.submit(uses, view, |operation| drop(sender.send(operation)));
        async {
            // An operation that starts at once still lets the rank's actors run, or a loop of such would starve them.
            if !receiver.is_empty() {
                yield_once().await;
            }
            receiver.await.map_err(|_| Error::ended())?
        }
    }

    /// [Submits](Self::submit) an operation whose work the caller does, and which also waits for `after`.
    pub fn acquire(&self, uses: Vec<Use>, after: Option<Event>) -> impl Future<Output = Result<Operation>> + use<> {
        let started = self.started(uses, None);
        async move {
            let mut operation = started.await?;
            let after = if let Some(after) = after { after.fences().await } else { Ok(Vec::new()) };
            operation.admit(after).map(|()| operation)
        }
    }

    /// Like [`Self::acquire`], but fails instead of waiting, with an error that names the `subject`.
    pub fn acquire_now(&self, uses: Vec<Use>, view: Option<Site>, subject: &dyn Display) -> Result<Operation> {
        let (sender, mut receiver) = oneshot::channel();
        let hold = view.is_none().then(|| Hold::new(&self.context.handle));
        let work = Box::new(|operation| drop(sender.send(operation)));
        self.actor.now(|state| {
            if let Some((id, submit)) = state.enter(Submit { uses, view, hold, device: self.context.clone(), work }) {
                let allocated = state.allocate_all(&submit);
                state.grant(id, submit, allocated);
            }
        })?;
        let is_busy = |_| error!(Conflict, "{subject} is in use by an operation that has not ended");
        let mut operation = receiver.try_recv().map_err(is_busy)??;
        operation.admit(Ok(Vec::new())).map_err(Error::awaited).map(|()| operation)
    }

    /// Counts memory of the host against the rank's limit, if that is a limit on the host's memory.
    pub fn reserve(&self, label: &str, bytes: usize) -> Result<Reservation> {
        let store = self.store(label.into(), if self.backend().properties().is_on_host { bytes } else { 0 }, None);
        self.actor.now(|state| state.reserve(&store))?.map(|()| Reservation(store))
    }

    /// [Submits](Self::submit) an operation whose work is a task of its own. If that fails, what it should have written
    /// is poisoned, and the job fails unless the event or something that depends on it is awaited.
    pub fn spawn(
        &self,
        uses: Vec<Use>,
        after: Event,
        line: SourceLine,
        work: impl AsyncFnOnce(&Operation) -> Result<()> + 'static,
    ) -> Event {
        let started = self.started(uses.clone(), None);
        let (event, enqueued) = Event::pending();
        let device = self.clone();
        actix::spawn(async move {
            let handle = &device.context.handle;
            let outcome = async {
                let mut operation = started.await?;
                let outcome = match operation.admit(after.fences().await) {
                    Ok(()) => work(&operation).await,
                    refused => refused,
                };
                let outcome = outcome.map_err(|error| handle.must_be_awaited(error.on_rank(handle.rank.0), &line));
                operation.set_line(&line);
                for used in &uses {
                    used.record(outcome.as_ref().err());
                }
                outcome.map(|()| operation.fences())
            };
            let _set_only_here = enqueued.set(outcome.await.map_err(|error| handle.must_be_awaited(error, &line)));
        });
        event
    }

    /// [Submits](Self::submit) an operation that lets the host access some elements of a store.
    pub async fn host_cells(&self, used: Use, view: Option<Site>, selection: Selection) -> Result<HostCells> {
        let buffer = used.store.id;
        let is_writable = used.access.writes != Parts::NONE;
        let cells = async {
            let mut operation = self.started(vec![used], view).await?;
            operation.admit(Ok(Vec::new()))?;
            operation.into_host_cells(buffer, selection, is_writable).await
        };
        cells.await.map_err(Error::awaited)
    }
}
