//! A halo's way on a GPU: one launch packs all messages, and one unpacks them.
//!
//! If the transport takes a GPU's memory, they go straight from there. Otherwise one copy takes all that is sent to
//! pinned memory, and one brings back all that was received.

use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{OnceCell, oneshot};

use crate::actors::device::cuda::{Block, BoxCopies, Fence, Gpu, Lane, Stream, passed};
use crate::actors::device::{BoxCopy, Lease};
use crate::actors::grid::actor::Outcome;
use crate::actors::grid::field::Description;
use crate::actors::grid::handle;
use crate::actors::grid::plan::Message;
use crate::actors::grid::wiring::Wiring;
use crate::error::{Error, Result};
use crate::observe::Site;
use crate::runtime::Node;

/// A field's routes, each made on first use.
pub(in crate::actors::grid) struct GpuHalo {
    node: Rc<Node>,
    gpu: Arc<Gpu>,
    is_direct: bool,
    field: Arc<Description>,
    /// Without corners, and with them.
    routes: [OnceCell<Rc<Route>>; 2],
}

pub(super) struct Route {
    node: Rc<Node>,
    gpu: Arc<Gpu>,
    element_size: usize,
    wiring: Wiring,
    fixed: Arc<Block>,
    staging: Arc<Block>,
    /// The same on the host, unless messages go direct.
    pinned: Option<Arc<Block>>,
    fills: BoxCopies,
    own_pieces: BoxCopies,
    pack: BoxCopies,
    unpack: BoxCopies,
}

impl GpuHalo {
    pub fn new(grid: &handle::Core, field: &Arc<Description>) -> Option<Rc<Self>> {
        let (node, gpu, is_direct) = (grid.world.node().clone(), grid.engine.gpu.clone()?, grid.engine.info.is_direct);
        Some(Rc::new(Self { node, gpu, is_direct, field: field.clone(), routes: Default::default() }))
    }

    pub(super) async fn route(&self, corners: bool) -> Result<Rc<Route>> {
        self.routes[usize::from(corners)].get_or_try_init(|| self.new_route(corners)).await.cloned()
    }

    async fn new_route(&self, corners: bool) -> Result<Rc<Route>> {
        let (gpu, size, plan) = (&self.gpu, self.field.element_size, self.field.plan(corners, true));
        let bytes = plan.staging * size;
        let copies = |messages: &[Message]| -> Vec<BoxCopy> {
            messages.iter().flat_map(|message| message.copies.clone()).collect()
        };
        Ok(Rc::new(Route {
            node: self.node.clone(),
            gpu: gpu.clone(),
            element_size: size,
            fixed: gpu.holding(&self.field.fixed).await?,
            staging: gpu.scratch(bytes).await?,
            pinned: if self.is_direct { None } else { Some(gpu.pinned(bytes).await?) },
            fills: BoxCopies::new(gpu, &plan.fills, size).await?,
            own_pieces: BoxCopies::new(gpu, &plan.own_pieces, size).await?,
            pack: BoxCopies::new(gpu, &copies(&plan.sends), size).await?,
            unpack: BoxCopies::new(gpu, &copies(&plan.receives), size).await?,
            wiring: Wiring::new(&self.node, &self.field, corners, plan)?,
        }))
    }

    /// A whole exchange of the field's front.
    pub async fn exchange(
        &self,
        lease: Result<Arc<Lease>>,
        corners: bool,
        site: Site,
        mut posted: Option<Outcome>,
        arrived: Outcome,
    ) {
        let outcome = async {
            let (lease, route) = (lease?, self.route(corners).await?);
            lease.settled().await?;
            let cells = lease.front(self.field.store.id).gpu().clone();
            self.gpu.run(&lease, Lane::Halo, &[], |stream| route.copy_locally(stream, &cells))?;
            route.exchange(&lease, &cells, &[], site, &mut posted).await?;
            posted.take().map(|posted| posted.send(Ok(())));
            passed(lease.fences()).await
        };
        let outcome = outcome.await;
        let _may_have_left = posted.unwrap_or(arrived).send(outcome);
    }
}

impl Route {
    /// The parts of the halo that need no other rank.
    pub fn copy_locally(&self, stream: &mut Stream, cells: &Arc<Block>) -> Result<()> {
        self.fills.run(stream, &self.fixed, cells)?;
        self.own_pieces.run(stream, cells, cells)
    }

    /// The other parts, packed once `after` is passed. Returns when their unpacking is enqueued, with its fence.
    pub async fn exchange(
        self: Rc<Self>,
        lease: &Arc<Lease>,
        cells: &Arc<Block>,
        after: &[Fence],
        site: Site,
        posted: &mut Option<Outcome>,
    ) -> Result<Option<Fence>> {
        let (plan, size) = (&self.wiring.plan, self.element_size);
        if plan.staging == 0 {
            return Ok(None);
        }
        let (sent, received) = (0..plan.sent * size, plan.sent * size..plan.staging * size);
        // The last unpacking is earlier in the lane, so after this the receives' memory is free too.
        let packed = self.gpu.run(lease, Lane::Halo, after, |stream| {
            self.pack.run(stream, cells, &self.staging)?;
            self.pinned.iter().try_for_each(|pinned| stream.copy(&self.staging, sent.clone(), pinned, 0))
        });
        packed?.passed().await?;

        let region = |message: &Message| {
            let bytes = message.elements.start * size..message.elements.end * size;
            match &self.pinned {
                Some(pinned) => pinned.on_host().region(bytes, lease.clone()),
                None => self.gpu.region(&self.staging, bytes, lease.clone()),
            }
        };
        let ((tell, done), kept) = (oneshot::channel(), self.clone());
        self.wiring.post(&self.node, site, region, Box::new(move || drop(tell.send(kept))));
        posted.take().map(|posted| posted.send(Ok(())));
        done.await.map_err(|_| Error::ended())?;

        let unpacked = self.gpu.run(lease, Lane::Halo, &[], |stream| {
            self.pinned
                .iter()
                .try_for_each(|pinned| stream.copy(pinned, received.clone(), &self.staging, received.start))?;
            self.unpack.run(stream, &self.staging, cells)
        });
        unpacked.map(Some)
    }
}
