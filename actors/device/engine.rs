//! This rank's device: its back end, and the way to its actor.

use std::ops::Range;
use std::sync::Arc;

use actix::{Actor, Addr};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::actor::{Acquire, DeviceActor};
use super::choice::choose;
use super::cuda::{BoxCopies, Gpu};
use super::host::Shown;
use super::{BoxCopy, BufferId, Cells, Lease, Store, Strided, Use};
use crate::DeviceKind;
use crate::error::{Error, Result};
use crate::observe::Site;
use crate::runtime::{Hold, Home, Node};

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
pub(crate) struct Engine {
    /// Each lease has a clone, and that of an `Addr` allocates twice.
    actor: Arc<Addr<DeviceActor>>,
    home: Arc<Home>,
    pub gpu: Option<Arc<Gpu>>,
    pub info: Arc<DeviceInfo>,
}

impl Engine {
    /// Starts it on first use.
    pub fn of(node: &Node) -> Result<Self> {
        node.service(|| Self::start(node))
    }

    fn start(node: &Node) -> Result<Self> {
        let (home, job) = (node.home.clone(), &node.home.job);
        let gpu = choose(node)?;
        // Who else uses a GPU cannot be known: a launcher may show each rank another one under the same number.
        let (kind, description, share) = match &gpu {
            Ok(gpu) => (DeviceKind::Cuda, gpu.description(), gpu.memory()),
            Err(cause) => (DeviceKind::Host, cause.clone(), job.host.memory / job.host.ranks as u64),
        };
        let (gpu, memory) = (gpu.ok(), job.settings.memory_limit.unwrap_or(share));
        gpu.iter().for_each(|gpu| drop(node.poller.set(gpu.clone())));
        let direct = job.settings.gpu_direct;
        let is_direct = gpu.is_some() && direct != Some(false) && node.bridge().takes_gpu_memory(direct.is_some());
        let info = Arc::new(DeviceInfo { kind, description, memory, is_direct });
        Ok(Self { actor: Arc::new(DeviceActor::new(gpu.clone(), memory).start()), home, gpu, info })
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
        let hold = view.is_none().then(|| Hold::new(&self.home));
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
    pub(super) fn turn(&self, uses: Vec<Use>, view: Option<Site>) -> impl Future<Output = Result<Arc<Lease>>> + use<> {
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
    ) -> Result<Shown> {
        let ((place, shape), buffer, writes) = (cells, used.store.id, used.access.writes != super::Parts::NONE);
        let lease = self.operate(vec![used], view).await.map_err(Error::awaited)?;
        let Some(gpu) = &self.gpu else {
            return Ok(Shown { memory: lease.front(buffer).host().clone(), place, shape, turn: lease });
        };
        let elements = if shape.contains(&0) { 0..0 } else { place.span(shape) };
        let bytes = elements.start * element_size..elements.end * element_size;
        let copy = gpu.download(&lease, lease.front(buffer).gpu(), bytes.clone()).await.map_err(Error::awaited)?;
        super::cuda::passed(lease.fences()).await.map_err(Error::awaited)?;
        let (memory, own) = (copy.on_host(), Strided { first: place.first - elements.start, ..place });
        // What lies between the rows belongs to others, who may write it meanwhile.
        let rows = (writes && elements.len() > shape.iter().product())
            .then_some((BoxCopy { from: own, to: place, shape }, [0; 2]));
        let rows = match rows {
            Some(rows) => Some(BoxCopies::new(gpu, &[rows], Cells::Copied(element_size)).await?),
            None => None,
        };
        let back = writes.then(|| (gpu.clone(), self.home.clone()));
        Ok(Shown { memory, place: own, shape, turn: Arc::new(Mirror { lease, buffer, bytes, copy, rows, back }) })
    }
}

/// Fails unless the operation has its memory and sound inputs. What it writes without reading is sound from now on.
fn checked(lease: Result<Arc<Lease>>) -> Result<Arc<Lease>> {
    let lease = lease?;
    let uses = || lease.grants.iter().map(|grant| &grant.used);
    lease.check().and_then(|()| Use::check_inputs(uses()))?;
    uses().filter(|used| used.access.reads == super::Parts::NONE).for_each(|used| used.record(None));
    Ok(lease)
}

/// The host's copy of some of a GPU's bytes.
struct Mirror {
    lease: Arc<Lease>,
    buffer: BufferId,
    bytes: Range<usize>,
    copy: Arc<super::cuda::Block>,
    /// If there are gaps, a kernel reads the pinned copy in place.
    rows: Option<BoxCopies>,
    back: Option<(Arc<Gpu>, Arc<Home>)>,
}

impl Drop for Mirror {
    fn drop(&mut self) {
        let Some((gpu, home)) = &self.back else { return };
        let cells = self.lease.front(self.buffer).gpu();
        let sent = gpu.run(&self.lease, super::cuda::Lane::Upload, &[], |stream| match &self.rows {
            Some(rows) => rows.run(stream, &self.copy, cells),
            None => stream.copy(&self.copy, 0..self.bytes.len(), cells, self.bytes.start),
        });
        if let Err(lost) = sent {
            home.fail(lost);
        }
    }
}
