//! The device actor: it allocates buffers within the rank's limit, and grants leases as the schedule allows.

use std::sync::Arc;

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, WrapFuture};
use bytesize::ByteSize;
use rustc_hash::FxHashMap;

use super::backend::{Fence, Gpu, HostMemory, passed};
use super::lease::{Grant, Lease, Memory};
use super::schedule::{Access, OperationId, Parts, Schedule};
use super::store::{BufferId, Use};
use crate::base::{Error, ErrorKind, Result, Site, error};
use crate::rank::Hold;

/// An out-of-memory error lists this many of the largest buffers.
const LISTED: usize = 8;

struct Allocation {
    label: String,
    bytes: u64,
    /// The front, and the back once an operation has needed one.
    copies: Vec<Memory>,
    /// The work on it that a GPU has been given, and may not have finished.
    fences: Vec<(Fence, Access)>,
}

impl Allocation {
    fn bytes(&self) -> u64 {
        self.bytes * self.copies.len() as u64
    }

    fn note(&mut self, fence: &Fence, access: Access) {
        self.fences.retain(|(old, theirs)| !(old.has_passed() || fence.follows(old) && access.covers(*theirs)));
        self.fences.push((fence.clone(), access));
    }
}

struct Leaving {
    bytes: u64,
    fences: Vec<(Fence, Access)>,
}

pub(super) struct DeviceActor {
    gpu: Option<Arc<Gpu>>,
    schedule: Schedule,
    waiting: FxHashMap<usize, Acquire>,
    allocations: FxHashMap<BufferId, Allocation>,
    /// Those that are freed, and that work on a GPU may still use. They count as held.
    leaving: Vec<Leaving>,
    held: u64,
    limit: u64,
    made: usize,
}

impl Actor for DeviceActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.gpu.iter().for_each(|gpu| drop(gpu.actor.set(context.address().downgrade())));
    }
}

/// Asks for the end of an error's sentence.
#[derive(Message)]
#[rtype(result = "String")]
pub(super) struct Holdings;

impl Handler<Holdings> for DeviceActor {
    type Result = String;

    fn handle(&mut self, _: Holdings, _: &mut Context<Self>) -> String {
        self.holdings()
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Acquire {
    pub uses: Vec<Use>,
    pub view: Option<Site>,
    pub hold: Option<Hold>,
    /// Where the lease is given back.
    pub actor: Arc<Addr<DeviceActor>>,
    /// Called when it is this operation's turn, or a view is in its way.
    pub then: Box<dyn FnOnce(Result<Arc<Lease>>) + Send>,
}

#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Release {
    pub id: OperationId,
    /// Each with whether its two copies have changed places. Those for which nothing has changed may be missing.
    pub uses: Vec<(BufferId, Access, bool)>,
    pub fences: Vec<Fence>,
}

#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Free(pub BufferId);

impl DeviceActor {
    pub fn new(gpu: Option<Arc<Gpu>>, limit: u64) -> Self {
        let (waiting, allocations, leaving) = Default::default();
        Self { gpu, schedule: Schedule::default(), waiting, allocations, leaving, held: 0, limit, made: 0 }
    }

    /// A GPU's memory may be only on its way back. So an operation that finds none waits for that, and tries once more.
    fn start(&mut self, id: OperationId, acquire: Acquire, context: &mut Context<Self>) {
        let allocated = self.allocate_all(&acquire);
        match self.gpu.clone().filter(|_| allocated.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::Memory)) {
            None => self.grant(id, acquire, allocated),
            Some(gpu) => {
                let fences =
                    self.leaving.iter().flat_map(|gone| gone.fences.iter().map(|(fence, _)| fence.clone())).collect();
                let returned = async move {
                    let _the_operation_meets_a_fault_too = passed(fences).await;
                    gpu.free_spare().await;
                };
                context.spawn(returned.into_actor(self).map(move |(), actor, _| {
                    let allocated = actor.allocate_all(&acquire);
                    actor.grant(id, acquire, allocated);
                }));
            }
        }
    }

    fn allocate_all(&mut self, acquire: &Acquire) -> Result<()> {
        acquire.uses.iter().try_for_each(|used| self.allocate(used))
    }

    fn grant(&self, id: OperationId, acquire: Acquire, granted: Result<()>) {
        let (mut grants, mut earlier) = (Vec::new(), Vec::new());
        // An earlier operation on these stores has probably failed for the same cause, and is awaited through this one.
        let granted = granted.or_else(|refusal| Use::check_inputs(&acquire.uses).and(Err(refusal)));
        for used in acquire.uses.into_iter().filter(|_| granted.is_ok()) {
            let Allocation { copies, fences, .. } = &self.allocations[&used.store.id];
            let conflicting = fences.iter().filter(|(_, theirs)| theirs.conflicts(used.access));
            earlier.extend(conflicting.map(|(fence, _)| fence.clone()));
            grants.push(Grant { first: copies[0].clone(), second: used.doubled.then(|| copies[1].clone()), used });
        }
        let ((own, flipped), actor) = (Default::default(), acquire.actor);
        let lease = Lease { id, grants, refusal: granted.err(), earlier, own, flipped, actor, _hold: acquire.hold };
        (acquire.then)(Ok(Arc::new(lease)));
    }

    fn allocate(&mut self, Use { store, doubled, .. }: &Use) -> Result<()> {
        let have = self.allocations.get(&store.id).map_or(0, |allocation| allocation.copies.len());
        let missing = (1 + usize::from(*doubled)).saturating_sub(have);
        if missing == 0 {
            return Ok(());
        }
        self.count_returned();
        let bytes = (store.bytes as u64).saturating_mul(missing as u64);
        if self.held.saturating_add(bytes) > self.limit {
            let cause = format!("this rank may hold {} (RANKTOR_MEMORY_LIMIT)", ByteSize(self.limit));
            return Err(self.out_of_memory(&store.label, bytes, &cause));
        }
        for _ in 0..missing {
            let (memory, cleared) = self.zeroed(store.bytes).map_err(|cause| match cause.kind() {
                ErrorKind::Memory => self.out_of_memory(&store.label, bytes, &cause.to_string()),
                _ => cause,
            })?;
            self.held += store.bytes as u64;
            let (label, bytes, (copies, fences)) = (store.label.clone(), store.bytes as u64, Default::default());
            let allocation = self.allocations.entry(store.id).or_insert(Allocation { label, bytes, copies, fences });
            allocation.copies.push(memory);
            cleared.inspect(|fence| allocation.note(fence, Access::to_parts(Parts::NONE, Parts::ALL)));
        }
        Ok(())
    }

    fn count_returned(&mut self) {
        let returned = self.leaving.extract_if(.., |gone| gone.fences.iter().all(|(fence, _)| fence.has_passed()));
        self.held -= returned.map(|gone| gone.bytes).sum::<u64>();
    }

    fn zeroed(&mut self, bytes: usize) -> Result<(Memory, Option<Fence>)> {
        self.made += 1;
        match &self.gpu {
            Some(gpu) => gpu.zeroed(bytes).map(|(block, fence)| (Memory::Gpu(block), Some(fence))),
            None => match HostMemory::resident(bytes, self.made) {
                Ok(memory) => Ok((Memory::Host(memory), None)),
                Err(cause) => Err(error!(Memory, "the system says: {cause}")),
            },
        }
    }

    fn out_of_memory(&self, label: &str, bytes: u64, cause: &str) -> Error {
        let held = self.holdings();
        error!(Memory, "out of memory: {label} needs {}, and {cause}{held}; use less, or more hosts", ByteSize(bytes))
    }

    fn holdings(&self) -> String {
        let mut holders: Vec<_> = self.allocations.values().map(|held| (held.bytes(), &held.label)).collect();
        holders.sort_unstable_by(|one, other| other.cmp(one));
        let listed: Vec<_> =
            holders.iter().take(LISTED).map(|&(bytes, label)| format!("{label} {}", ByteSize(bytes))).collect();
        if listed.is_empty() {
            String::new()
        } else {
            format!("; it holds {}: {}", ByteSize(self.held), listed.join(", "))
        }
    }
}

impl Handler<Acquire> for DeviceActor {
    type Result = ();

    fn handle(&mut self, acquire: Acquire, context: &mut Context<Self>) {
        let uses = acquire.uses.iter().map(|used| (used.store.id, used.access)).collect();
        match self.schedule.submit(uses, acquire.view) {
            Ok((id, true)) => self.start(id, acquire, context),
            Ok((id, false)) => drop(self.waiting.insert(id.0, acquire)),
            Err((buffer, site)) => {
                let label =
                    acquire.uses.iter().find(|used| used.store.id == buffer).map_or("", |used| &used.store.label);
                let error = error!(Conflict, "{label} is in use by the view taken at {site}; drop that view first");
                (acquire.then)(Err(error));
            }
        }
    }
}

impl Handler<Release> for DeviceActor {
    type Result = ();

    fn handle(&mut self, Release { id, uses, fences }: Release, context: &mut Context<Self>) {
        for (buffer, access, flipped) in uses {
            self.allocations.entry(buffer).and_modify(|allocation| {
                allocation.copies.rotate_left(flipped.into());
                fences.iter().for_each(|fence| allocation.note(fence, access));
            });
        }
        for next in self.schedule.finish(id) {
            let acquire = self.waiting.remove(&next.0).expect("an operation that waited");
            self.start(next, acquire, context);
        }
    }
}

impl Handler<Free> for DeviceActor {
    type Result = ();

    fn handle(&mut self, Free(buffer): Free, _: &mut Context<Self>) {
        self.schedule.forget(buffer);
        self.leaving
            .extend(self.allocations.remove(&buffer).map(|gone| Leaving { bytes: gone.bytes(), fences: gone.fences }));
        self.count_returned();
    }
}
