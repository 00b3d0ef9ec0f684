//! An exchange on a GPU: for each field one launch packs all messages, and one unpacks them.
//!
//! If the transport takes a GPU's memory, they go straight from there. Otherwise one copy takes all that is sent to
//! pinned memory, and one brings back all that was received.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{OnceCell, oneshot};

use crate::actors::device::{Block, BoxCopies, BufferId, CudaStream, Fence, Gpu, Lane, Lease, LocalDevice};
use crate::actors::geometry::{BoxCopy, Cells};
use crate::actors::grid::actor::Leases;
use crate::actors::grid::pattern::Pattern;
use crate::actors::grid::plan::Message;
use crate::actors::grid::wiring::{ByPattern, Wiring};
use crate::base::{Error, Result, Site};
use crate::rank::RankState;

/// A rank's routes, each made on first use.
pub(crate) struct GpuRoutes {
    rank_state: Rc<RankState>,
    pub(crate) gpu: Arc<Gpu>,
    is_direct: bool,
    routes: RefCell<ByPattern<Rc<OnceCell<Rc<Route>>>>>,
}

pub(crate) struct Route {
    rank_state: Rc<RankState>,
    gpu: Arc<Gpu>,
    launches: Vec<Launches>,
    wiring: Wiring,
    staging: Arc<Block>,
    /// The same on the host, unless messages go direct.
    pinned: Option<Arc<Block>>,
}

/// Those of one field. Additions into the same cell take one launch for each layer.
struct Launches {
    from: BufferId,
    to: BufferId,
    fixed: Arc<Block>,
    fills: BoxCopies,
    own_pieces: Vec<BoxCopies>,
    pack: BoxCopies,
    unpack: Vec<BoxCopies>,
}

/// The blocks that each field's launches read and write.
pub(crate) type Fronts = Vec<[Arc<Block>; 2]>;

/// Each copy comes with its layer.
async fn in_layers(gpu: &Gpu, mut copies: Vec<(usize, (BoxCopy, [usize; 2]))>, cells: Cells) -> Result<Vec<BoxCopies>> {
    copies.sort_by_key(|&(layer, _)| layer);
    let mut launches = Vec::new();
    for layer in copies.chunk_by(|one, other| one.0 == other.0) {
        launches.push(BoxCopies::new(gpu, &Vec::from_iter(layer.iter().map(|&(_, copy)| copy)), cells).await?);
    }
    Ok(launches)
}

impl GpuRoutes {
    pub fn new(rank_state: &Rc<RankState>, local_device: &LocalDevice) -> Option<Rc<Self>> {
        let (rank_state, gpu, is_direct) = (rank_state.clone(), local_device.gpu.clone()?, local_device.info.is_direct);
        Some(Rc::new(Self { rank_state, gpu, is_direct, routes: RefCell::default() }))
    }

    pub async fn get(&self, pattern: &Pattern) -> Result<Rc<Route>> {
        let route = self.routes.borrow_mut().get(pattern, || Ok(Rc::default()))?;
        route.get_or_try_init(|| self.new_route(pattern)).await.cloned()
    }

    pub fn forget(&self, field: BufferId) {
        self.routes.borrow_mut().forget(field);
    }

    async fn new_route(&self, pattern: &Pattern) -> Result<Rc<Route>> {
        let (gpu, (shares, packing), mut launches) = (&self.gpu, pattern.shares(true), Vec::new());
        for (field, share) in shares.into_iter().enumerate() {
            let (plan, copied) = (share.plan, Cells::Copied(share.cells.size()));
            let own_pieces = plan.own_pieces.iter().map(|piece| (piece.layer, (piece.copy, [0; 2])));
            let packs = Vec::from_iter(packing.packs[field].iter().map(|pack| (pack.copy, [0, pack.start])));
            let unpacks = packing.unpacks[field].iter().map(|unpack| (unpack.layer, (unpack.copy, [unpack.start, 0])));
            launches.push(Launches {
                from: share.from,
                to: share.to,
                fixed: gpu.holding(&pattern.0[field].to.fixed).await?,
                fills: BoxCopies::new(gpu, &Vec::from_iter(plan.fills.iter().map(|&fill| (fill, [0; 2]))), copied)
                    .await?,
                own_pieces: in_layers(gpu, own_pieces.collect(), share.cells).await?,
                pack: BoxCopies::new(gpu, &packs, copied).await?,
                unpack: in_layers(gpu, unpacks.collect(), share.cells).await?,
            });
        }
        Ok(Rc::new(Route {
            rank_state: self.rank_state.clone(),
            gpu: gpu.clone(),
            launches,
            staging: gpu.scratch(packing.staging).await?,
            pinned: if self.is_direct { None } else { Some(gpu.pinned(packing.staging).await?) },
            wiring: Wiring::new(&self.rank_state, pattern, packing)?,
        }))
    }
}

impl Route {
    pub(crate) fn fronts(&self, source: &Lease, target: &Lease) -> Fronts {
        let fronts = |field: &Launches| [source.front(field.from).gpu().clone(), target.front(field.to).gpu().clone()];
        self.launches.iter().map(fronts).collect()
    }

    /// All of it. Returns when its last launch is enqueued, with the fences that end it.
    pub async fn exchange(
        self: Rc<Self>,
        leases: Leases,
        site: Site,
        posted: Option<oneshot::Sender<()>>,
    ) -> Result<Vec<Fence>> {
        leases.source().settled().await?;
        leases.target.settled().await?;
        let (fronts, Leases { target, source, .. }) = (self.fronts(leases.source(), &leases.target), leases);
        let copied = self.gpu.run(&target, Lane::Halo, &[], |stream| self.copy_locally(stream, &fronts))?;
        let packed = self.pack(&target, &fronts, &[])?;
        // The source's turn leaves no fence, so it lasts until the reading has ended.
        if source.is_some() || packed.is_some() {
            packed.unwrap_or(copied).passed().await?;
        }
        drop(source);
        let unpacked = self.post(&target, fronts, site);
        let _may_have_left = posted.map(|posted| posted.send(()));
        unpacked.await.map(|_| target.fences())
    }

    /// The parts that need no other rank.
    pub(crate) fn copy_locally(&self, stream: &mut CudaStream, fronts: &Fronts) -> Result<()> {
        self.launches.iter().zip(fronts).try_for_each(|(field, [from, to])| {
            field.fills.run(stream, &field.fixed, to)?;
            field.own_pieces.iter().try_for_each(|layer| layer.run(stream, from, to))
        })
    }

    /// The last unpacking is earlier in the lane, so after this the receives' memory is free too.
    pub(crate) fn pack(&self, lease: &Lease, fronts: &Fronts, after: &[Fence]) -> Result<Option<Fence>> {
        let packing = &self.wiring.packing;
        let pack = |stream: &mut CudaStream| {
            let mut fields = self.launches.iter().zip(fronts);
            fields.try_for_each(|(field, [from, _])| field.pack.run(stream, from, &self.staging))?;
            self.pinned.iter().try_for_each(|pinned| stream.copy(&self.staging, 0..packing.sent, pinned, 0))
        };
        (packing.staging > 0).then(|| self.gpu.run(lease, Lane::Halo, after, pack)).transpose()
    }

    /// Sends what is packed, at once. The future ends when the unpacking is enqueued, with its fence.
    pub(crate) fn post(
        self: Rc<Self>,
        lease: &Arc<Lease>,
        fronts: Fronts,
        site: Site,
    ) -> impl Future<Output = Result<Option<Fence>>> {
        let region = |message: &Message| match &self.pinned {
            Some(pinned) => pinned.on_host().region(message.staged.clone(), lease.clone()),
            None => self.gpu.region(&self.staging, message.staged.clone(), lease.clone()),
        };
        let (packing, (tell, done), kept) = (&self.wiring.packing, oneshot::channel(), self.clone());
        let received = packing.sent..packing.staging;
        let is_needed = packing.staging > 0;
        if is_needed {
            self.wiring.post(&self.rank_state, site, (region, region), Box::new(move || drop(tell.send(kept))));
        }
        async move {
            if !is_needed {
                return Ok(None);
            }
            done.await.map_err(|_| Error::ended())?;
            let unpacked = self.gpu.run(lease, Lane::Halo, &[], |stream| {
                let mut pinned = self.pinned.iter();
                pinned.try_for_each(|pinned| stream.copy(pinned, received.clone(), &self.staging, received.start))?;
                self.launches.iter().zip(&fronts).try_for_each(|(field, [_, to])| {
                    field.unpack.iter().try_for_each(|layer| layer.run(stream, &self.staging, to))
                })
            });
            unpacked.map(Some)
        }
    }
}
