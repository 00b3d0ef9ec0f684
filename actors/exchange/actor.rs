//! The exchange actor, which keeps the rank's plans and channels and runs every exchange.
//!
//! A run waits for earlier operations on its memory, enqueues the local copies and the packing, and posts its messages
//! once those are complete. When the last send and receive have ended, a callback enqueues the unpacking.

use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use actix::{Actor, Addr, Context, Handler, Message};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::{OnceCell, oneshot};

use super::plan::{CommPlan, Planner};
use super::prepared::{Permission, PlanChannels, PreparedPlan};
use crate::actors::device::{Fence, LocalDevice, Scratch};
use crate::base::{Error, Result, Site};
use crate::rank::{Hold, RankState};

pub(crate) enum PlanSource {
    /// The plan is made on first use, and kept with its staging buffer.
    Kept(Box<dyn Planner>),
    /// The plan serves one run. The channels of its key are kept until the owner is forgotten.
    Once { key: u64, owner: u64, plan: Box<CommPlan>, staging: Arc<Scratch> },
}

/// Asks the actor to run a plan. The run continues even if the receivers of `started` and `arrived` are dropped.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct RunPlan {
    pub plan: PlanSource,
    pub site: Site,
    /// The operations under which the plan runs, or the reason why they could not start. `None` means that the plan has
    /// no copies, because the caller packs and unpacks on the host.
    pub permission: Result<Option<Permission>>,
    /// Signalled when the messages are posted, or for a stencil as soon as the packing is enqueued. After a failure the
    /// sender is dropped without a signal, and `arrived` carries the error.
    pub started: Option<oneshot::Sender<()>>,
    /// Receives the fences that end the run, once the unpacking is enqueued.
    pub arrived: oneshot::Sender<Result<Vec<Fence>>>,
}

#[derive(Message)]
#[rtype(result = "()")]
struct Forget(u64);

struct PlanEntry {
    channels: PlanChannels,
    prepared: OnceCell<Rc<PreparedPlan>>,
    owners: Vec<u64>,
}

struct ExchangeActor {
    rank_state: Rc<RankState>,
    entries: FxHashMap<u64, Rc<PlanEntry>>,
    keys_by_owner: FxHashMap<u64, FxHashSet<u64>>,
}

impl Actor for ExchangeActor {
    type Context = Context<Self>;
}

/// The address of this rank's exchange actor. Cloning a bare `Addr` would allocate twice, hence the `Arc`.
#[derive(Clone)]
pub(crate) struct ExchangeHandle(Arc<Addr<ExchangeActor>>);

impl ExchangeHandle {
    pub fn of(rank_state: &Rc<RankState>) -> Self {
        rank_state.service(|| {
            let entries = FxHashMap::default();
            let keys_by_owner = FxHashMap::default();
            Self(Arc::new(ExchangeActor { rank_state: rank_state.clone(), entries, keys_by_owner }.start()))
        })
    }

    pub fn run(&self, run: RunPlan) {
        self.0.do_send(run);
    }

    /// Runs a plan, and waits until its unpacking is enqueued.
    pub async fn run_and_wait(&self, plan: PlanSource, permission: Option<Permission>, site: Site) -> Result<()> {
        let (arrived, arrival) = oneshot::channel();
        self.run(RunPlan { plan, site, permission: Ok(permission), started: None, arrived });
        arrival.await.map_err(|_| Error::ended())?.map(drop)
    }

    /// Drops the plans and channels of a field or another owner, once their runs have ended.
    pub fn forget(&self, owner: u64) {
        self.0.do_send(Forget(owner));
    }
}

impl Handler<RunPlan> for ExchangeActor {
    type Result = ();

    fn handle(&mut self, run: RunPlan, _: &mut Context<Self>) {
        let key = match &run.plan {
            PlanSource::Kept(planner) => planner.key(),
            PlanSource::Once { key, .. } => *key,
        };
        let entry = self.entries.entry(key).or_insert_with(|| {
            let owners = match &run.plan {
                PlanSource::Kept(planner) => planner.owners(),
                PlanSource::Once { owner, .. } => vec![*owner],
            };
            for &owner in &owners {
                self.keys_by_owner.entry(owner).or_default().insert(key);
            }
            Rc::new(PlanEntry { channels: PlanChannels::new(&self.rank_state, key), prepared: OnceCell::new(), owners })
        });
        // Unless the back end has to compile or to wait, the messages are posted before this handler returns.
        let mut started = Box::pin(start(entry.clone(), run));
        if started.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())).is_pending() {
            actix::spawn(started);
        }
    }
}

impl Handler<Forget> for ExchangeActor {
    type Result = ();

    fn handle(&mut self, Forget(owner): Forget, _: &mut Context<Self>) {
        for key in self.keys_by_owner.remove(&owner).into_iter().flatten() {
            for other in self.entries.remove(&key).iter().flat_map(|entry| &entry.owners) {
                self.keys_by_owner.get_mut(other).map(|keys| keys.remove(&key));
            }
        }
    }
}

async fn prepare(PlanEntry { channels, prepared, .. }: &PlanEntry, source: PlanSource) -> Result<Rc<PreparedPlan>> {
    let planner = match source {
        PlanSource::Kept(planner) => planner,
        PlanSource::Once { plan, staging, .. } => return PreparedPlan::new(channels, *plan, staging).await,
    };
    let first = async || {
        let device = LocalDevice::of(&channels.rank_state)?;
        let plan = planner.plan(device.backend().properties());
        let staging = device.staging(plan.staging_bytes).await?;
        PreparedPlan::new(channels, plan, staging).await
    };
    prepared.get_or_try_init(first).await.cloned()
}

async fn start(entry: Rc<PlanEntry>, run: RunPlan) {
    let RunPlan { plan, site, permission, mut started, arrived } = run;
    let packed = async {
        let permission = permission?;
        let prepared = match entry.prepared.get() {
            Some(prepared) => prepared.clone(),
            None => Box::pin(prepare(&entry, plan)).await?,
        };
        let Some(permission) = permission else { return Ok((prepared, None, false)) };
        if let Some(source) = &permission.source {
            source.settled().await?;
        }
        permission.target.settled().await?;
        let fence = prepared.pack(&permission)?;
        if let Some(fence) = fence.filter(|_| prepared.has_messages() || permission.source.is_some()) {
            let _may_have_left = started.take_if(|_| permission.stencil.is_some()).map(|started| started.send(()));
            fence.passed().await?;
        }
        Ok((prepared, Some(permission.target), permission.source.is_none()))
    };
    let (prepared, operation, sends_in_place) = match packed.await {
        Ok(packed) => packed,
        Err(error) => return drop(arrived.send(Err(error))),
    };
    let finish = {
        let prepared = prepared.clone();
        let operation = operation.clone();
        let hold = operation.is_none().then(|| Hold::new(&entry.channels.rank_state.handle));
        // The waiting task runs only after the operation is released here. Waking it first lets the device actor handle
        // that release and the task's next request in one batch.
        move || {
            let _may_have_left = arrived.send(operation.as_ref().map_or(Ok(Vec::new()), |it| prepared.unpack(it)));
            drop(hold);
        }
    };
    if prepared.has_messages() {
        prepared.post(operation.as_ref(), sends_in_place, site, Box::new(finish));
    } else {
        finish();
    }
    let _may_have_left = started.map(|started| started.send(()));
}
