//! This rank's device: its back end, and the way to its actor.

use std::ops::Range;
use std::sync::Arc;

use actix::{Actor, Addr};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::actor::{Acquire, DeviceActor};
use super::backend::{Block, BoxCopies, Gpu, HostCells, Lane, choose, passed};
use super::lease::Lease;
use super::schedule::Parts;
use super::store::{BufferId, Store, Use};
use crate::actors::geometry::{BoxCopy, Cells, Strided};
use crate::base::{Error, Result, Site};
use crate::rank::{DeviceKind, Hold, RankHandle, RankState};

/// What a device is, from [`Device::info`](crate::Device::info).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its back end.
    pub kind: DeviceKind,
    /// For a GPU its number, its model and the versions of CUDA. For the host, why no GPU is used.
    pub description: String,
    /// How many bytes its rank may hold there.
    pub memory: u64,
    /// Whether halos go straight from this GPU to the transport.
    pub is_direct: bool,
}

#[derive(Clone)]
pub(crate) struct LocalDevice {
    /// Each lease has a clone, and that of an `Addr` allocates twice.
    actor: Arc<Addr<DeviceActor>>,
    handle: Arc<RankHandle>,
    pub gpu: Option<Arc<Gpu>>,
    pub info: Arc<DeviceInfo>,
}

impl LocalDevice {
    /// Starts it on first use.
    pub fn of(rank_state: &RankState) -> Result<Self> {
        rank_state.service(|| Self::start(rank_state))
    }

    fn start(rank_state: &RankState) -> Result<Self> {
        let (handle, job) = (rank_state.handle.clone(), &rank_state.handle.job);
        let gpu = choose(rank_state)?;
        // Who else uses a GPU cannot be known: a launcher may show each rank another one under the same number.
        let (kind, description, share) = match &gpu {
            Ok(gpu) => (DeviceKind::Cuda, gpu.description(), gpu.memory()),
            Err(cause) => (DeviceKind::Host, cause.clone(), job.host.memory / job.host.ranks as u64),
        };
        let (gpu, memory) = (gpu.ok(), job.settings.memory_limit.unwrap_or(share));
        gpu.iter().for_each(|gpu| drop(rank_state.progress.poller.set(gpu.clone())));
        let direct = job.settings.gpu_direct;
        let is_direct = gpu.is_some()
            && direct != Some(false)
            && rank_state.bridge().port().links.transport().takes_gpu_memory(direct.is_some());
        let info = Arc::new(DeviceInfo { kind, description, memory, is_direct });
        Ok(Self { actor: Arc::new(DeviceActor::new(gpu.clone(), memory).start()), handle, gpu, info })
    }

    pub fn store(&self, label: String, bytes: usize) -> Arc<Store> {
        Store::new(label, bytes, Addr::clone(&self.actor))
    }

    /// Takes the next place in the order, and calls `then` in its turn. The rank is not quiet until the lease is
    /// dropped.
    pub fn enqueue(&self, uses: Vec<Use>, then: impl FnOnce(Result<Arc<Lease>>) + Send + 'static) {
        self.acquire(uses, None, |lease| then(checked(lease)));
    }

    fn acquire(&self, uses: Vec<Use>, view: Option<Site>, then: impl FnOnce(Result<Arc<Lease>>) + Send + 'static) {
        let hold = view.is_none().then(|| Hold::new(&self.handle));
        // actix's `send` could be overtaken by a later `do_send`.
        self.actor.do_send(Acquire { uses, view, hold, actor: self.actor.clone(), then: Box::new(then) });
    }

    /// The same for an operation that the caller carries out. Later operations do not wait for a `view`: they fail,
    /// and name its line.
    pub fn operate(&self, uses: Vec<Use>, view: Option<Site>) -> impl Future<Output = Result<Arc<Lease>>> + use<> {
        let turn = self.turn(uses, view);
        async { checked(turn.await) }
    }

    /// The lease may lack its memory, and is a turn all the same.
    pub(crate) fn turn(&self, uses: Vec<Use>, view: Option<Site>) -> impl Future<Output = Result<Arc<Lease>>> + use<> {
        let (grant, lease) = oneshot::channel();
        self.acquire(uses, view, |lease| drop(grant.send(lease)));
        async { lease.await.map_err(|_| Error::ended())? }
    }

    /// Gives the host a box of the store's elements. From a GPU it is a copy, which goes back if it may be written.
    pub async fn show(
        &self,
        used: Use,
        view: Option<Site>,
        cells: (Strided, [usize; 3]),
        element_size: usize,
    ) -> Result<HostCells> {
        let ((place, shape), buffer, writes) = (cells, used.store.id, used.access.writes != Parts::NONE);
        let lease = self.operate(vec![used], view).await.map_err(Error::awaited)?;
        let Some(gpu) = &self.gpu else {
            return Ok(HostCells { memory: lease.front(buffer).host().clone(), place, shape, turn: lease });
        };
        let elements = if shape.contains(&0) { 0..0 } else { place.span(shape) };
        let bytes = elements.start * element_size..elements.end * element_size;
        let copy = gpu.download(&lease, lease.front(buffer).gpu(), bytes.clone()).await.map_err(Error::awaited)?;
        passed(lease.fences()).await.map_err(Error::awaited)?;
        let (memory, own) = (copy.on_host(), Strided { first: place.first - elements.start, ..place });
        // What lies between the rows belongs to others, who may write it meanwhile.
        let rows = (writes && elements.len() > shape.iter().product())
            .then_some((BoxCopy { from: own, to: place, shape }, [0; 2]));
        let rows = match rows {
            Some(rows) => Some(BoxCopies::new(gpu, &[rows], Cells::Copied(element_size)).await?),
            None => None,
        };
        let back = writes.then(|| (gpu.clone(), self.handle.clone()));
        Ok(HostCells { memory, place: own, shape, turn: Arc::new(Mirror { lease, buffer, bytes, copy, rows, back }) })
    }
}

/// Fails unless the operation has its memory and sound inputs. What it writes without reading is sound from now on.
fn checked(lease: Result<Arc<Lease>>) -> Result<Arc<Lease>> {
    let lease = lease?;
    let uses = || lease.grants.iter().map(|grant| &grant.used);
    lease.check().and_then(|()| Use::check_inputs(uses()))?;
    uses().filter(|used| used.access.reads == Parts::NONE).for_each(|used| used.record(None));
    Ok(lease)
}

/// The host's copy of some of a GPU's bytes.
struct Mirror {
    lease: Arc<Lease>,
    buffer: BufferId,
    bytes: Range<usize>,
    copy: Arc<Block>,
    /// If there are gaps, a kernel reads the pinned copy in place.
    rows: Option<BoxCopies>,
    back: Option<(Arc<Gpu>, Arc<RankHandle>)>,
}

impl Drop for Mirror {
    fn drop(&mut self) {
        let Some((gpu, handle)) = &self.back else { return };
        let cells = self.lease.front(self.buffer).gpu();
        let sent = gpu.run(&self.lease, Lane::Upload, &[], |stream| match &self.rows {
            Some(rows) => rows.run(stream, &self.copy, cells),
            None => stream.copy(&self.copy, 0..self.bytes.len(), cells, self.bytes.start),
        });
        if let Err(lost) = sent {
            handle.fail(lost);
        }
    }
}
