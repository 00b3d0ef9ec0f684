//! The grid actor: it keeps the plans and channels of the rank's exchanges, and carries them out.

use std::rc::Rc;
use std::sync::Arc;

use actix::{Actor, Addr, Context, Handler, Message};
use tokio::sync::oneshot;

use super::gpu::GpuRoutes;
use super::pattern::Pattern;
use super::route::Route;
use super::wiring::ByPattern;
use crate::actors::device::{BufferId, Fence, Lease, LocalDevice};
use crate::base::{Result, Site};
use crate::rank::RankState;

pub(crate) struct GridActor {
    rank_state: Rc<RankState>,
    routes: ByPattern<Rc<Route>>,
    on_gpu: Option<Rc<GpuRoutes>>,
}

impl Actor for GridActor {
    type Context = Context<Self>;
}

impl GridActor {
    /// A run of steps on a GPU uses the actor's routes too.
    pub fn local(rank_state: &Rc<RankState>, local_device: &LocalDevice) -> (Addr<Self>, Option<Rc<GpuRoutes>>) {
        rank_state.service(|| {
            let on_gpu = GpuRoutes::new(rank_state, local_device);
            (
                Self { rank_state: rank_state.clone(), routes: ByPattern::default(), on_gpu: on_gpu.clone() }.start(),
                on_gpu,
            )
        })
    }
}

/// The turn of an exchange.
pub(crate) struct Leases {
    /// It keeps two exchanges of one pattern apart.
    pub target: Arc<Lease>,
    /// Given up once all is packed. Without it `target` allows the reading too, and a face may be sent as it lies.
    pub source: Option<Arc<Lease>>,
    /// Their holder has already filled the halo along a last axis that is not split, as far as it will read it.
    pub has_row_ends: bool,
}

impl Leases {
    pub fn one(lease: Arc<Lease>) -> Self {
        Self { target: lease, source: None, has_row_ends: false }
    }

    pub fn source(&self) -> &Arc<Lease> {
        self.source.as_ref().unwrap_or(&self.target)
    }
}

/// Moves the cells of the fields' fronts.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Start {
    pub pattern: Pattern,
    pub site: Site,
    pub leases: Result<Leases>,
    /// Told when the local copies are made and the messages posted. After a failure it is only dropped.
    pub posted: Option<oneshot::Sender<()>>,
    pub arrived: Arrived,
}

/// Told what a GPU still has to pass.
pub(crate) type Arrived = oneshot::Sender<Result<Vec<Fence>>>;

/// A field is gone.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Forget(pub BufferId);

impl Handler<Start> for GridActor {
    type Result = ();

    fn handle(&mut self, Start { pattern, site, leases, posted, arrived }: Start, _: &mut Context<Self>) {
        if let Some(routes) = self.on_gpu.clone() {
            let outcome = async move {
                let leases = leases?;
                routes.get(&pattern).await?.exchange(leases, site, posted).await
            };
            return drop(actix::spawn(async { drop(arrived.send(outcome.await)) }));
        }
        let make = || Route::new(&self.rank_state, &pattern).map(Rc::new);
        match leases.and_then(|leases| Ok((self.routes.get(&pattern, make)?, leases))) {
            Ok((route, leases)) => {
                route.post(&self.rank_state, site, leases, arrived);
                let _may_have_left = posted.map(|posted| posted.send(()));
            }
            Err(error) => drop(arrived.send(Err(error))),
        }
    }
}

impl Handler<Forget> for GridActor {
    type Result = ();

    fn handle(&mut self, Forget(buffer): Forget, _: &mut Context<Self>) {
        self.routes.forget(buffer);
        self.on_gpu.iter().for_each(|routes| routes.forget(buffer));
    }
}
