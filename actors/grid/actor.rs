//! The grid actor: it keeps the plans and channels of each field on the host, and carries out their exchanges.

use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;

use actix::{Actor, Addr, Context, Handler, Message};
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

use super::field::Description;
use super::plan;
use super::wiring::Wiring;
use crate::World;
use crate::actors::device::host::{Memory, copy};
use crate::actors::device::{BufferId, Lease};
use crate::error::{Result, error};
use crate::observe::{Activity, Site};
use crate::runtime::{Home, Node};
use crate::transport::Region;

pub(super) struct GridActor {
    node: Rc<Node>,
    /// By field, and whether corners are included.
    routes: FxHashMap<(BufferId, bool), Rc<Route>>,
}

impl Actor for GridActor {
    type Context = Context<Self>;
}

impl GridActor {
    pub fn local(world: &World) -> Addr<Self> {
        world.node().service(|| Self { node: world.node().clone(), routes: FxHashMap::default() }.start())
    }
}

/// Fills the halo of a field's front. The lease allows that, which also keeps two exchanges of one field apart.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Start {
    pub field: Arc<Description>,
    pub corners: bool,
    pub site: Site,
    pub lease: Result<Arc<Lease>>,
    /// Told when the local halos are made and the messages posted.
    pub posted: Option<Outcome>,
    pub arrived: Outcome,
}

pub(super) type Outcome = oneshot::Sender<Result<()>>;

/// A field is gone.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Forget(pub BufferId);

/// A plan with its channels and memory, made once and run many times.
struct Route {
    home: Arc<Home>,
    label: String,
    wiring: Wiring,
    element_size: usize,
    fixed: Memory,
    staging: Memory,
}

impl Route {
    fn new(node: &Rc<Node>, field: &Description, corners: bool) -> Result<Self> {
        let plan = field.plan(corners, false);
        let no_memory = |cause| error!(Memory, "out of memory for the halo messages of {}: {cause}", field.store.label);
        Ok(Self {
            home: node.home.clone(),
            label: field.store.label.clone(),
            element_size: field.element_size,
            fixed: Memory::holding(&field.fixed).map_err(no_memory)?,
            staging: Memory::new(plan.staging * field.element_size).map_err(no_memory)?,
            wiring: Wiring::new(node, field, corners, plan)?,
        })
    }

    fn post(self: Rc<Self>, node: &Node, buffer: BufferId, site: Site, lease: Arc<Lease>, arrived: Outcome) {
        let (cells, packing) = (lease.front(buffer).host(), self.home.start_span());
        let (plan, size) = (&self.wiring.plan, self.element_size);
        plan.wraps.iter().for_each(|wrap| copy(cells, cells, size, wrap));
        plan.fills.iter().for_each(|fill| copy(&self.fixed, cells, size, fill));
        plan.own_pieces.iter().for_each(|piece| copy(cells, cells, size, piece));
        plan.sends.iter().flat_map(|message| &message.copies).for_each(|pack| copy(cells, &self.staging, size, pack));
        self.home.end_span(packing, Activity::Pack, &self.label);
        let region = |message: &plan::Message| -> Region {
            let memory = if message.copies.is_empty() { cells } else { &self.staging };
            memory.region(message.elements.start * size..message.elements.end * size, lease.clone())
        };
        let (route, turn) = (self.clone(), lease.clone());
        let done = Box::new(move || {
            let unpacking = route.home.start_span();
            let copies = route.wiring.plan.receives.iter().flat_map(|message| &message.copies);
            copies.for_each(|unpack| copy(&route.staging, turn.front(buffer).host(), size, unpack));
            route.home.end_span(unpacking, Activity::Unpack, &route.label);
            // The waiting task runs only after the lease is released here. Waking it first lets the device take that
            // release and the task's next request in one go.
            let _may_have_left = arrived.send(Ok(()));
        });
        self.wiring.post(node, site, region, done);
    }
}

impl GridActor {
    fn route(&mut self, field: &Description, corners: bool) -> Result<Rc<Route>> {
        Ok(match self.routes.entry((field.store.id, corners)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(Rc::new(Route::new(&self.node, field, corners)?)).clone(),
        })
    }
}

impl Handler<Start> for GridActor {
    type Result = ();

    fn handle(&mut self, Start { field, corners, site, lease, posted, arrived }: Start, _: &mut Context<Self>) {
        match lease.and_then(|lease| Ok((self.route(&field, corners)?, lease))) {
            Ok((route, lease)) => {
                route.post(&self.node, field.store.id, site, lease, arrived);
                let _may_have_left = posted.map(|posted| posted.send(Ok(())));
            }
            Err(error) => drop(posted.unwrap_or(arrived).send(Err(error))),
        }
    }
}

impl Handler<Forget> for GridActor {
    type Result = ();

    fn handle(&mut self, Forget(buffer): Forget, _: &mut Context<Self>) {
        for corners in [false, true] {
            self.routes.remove(&(buffer, corners));
        }
    }
}
