//! The device actor: it allocates buffers within the rank's limit, and grants leases as the schedule allows.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use actix::{Actor, AsyncContext, Context, Handler, Message};
use bytesize::ByteSize;
use rustc_hash::FxHashMap;

use super::host::Memory;
use super::lease::Grant;
use super::schedule::{OperationId, Schedule};
use super::{BufferId, Lease, Use};
use crate::error::{Error, Result, error};
use crate::observe::Site;
use crate::runtime::Hold;

/// An out-of-memory error lists this many of the largest buffers.
const LISTED: usize = 8;

struct Allocation {
    label: String,
    /// The front, and the back once an operation has needed one.
    copies: Vec<Memory>,
}

impl Allocation {
    fn bytes(&self) -> u64 {
        self.copies.iter().map(|memory| memory.len() as u64).sum()
    }
}

pub(super) struct DeviceActor {
    schedule: Schedule,
    waiting: FxHashMap<usize, Acquire>,
    allocations: FxHashMap<BufferId, Allocation>,
    held: u64,
    limit: u64,
    made: usize,
}

impl Actor for DeviceActor {
    type Context = Context<Self>;
}

#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Acquire {
    pub uses: Vec<Use>,
    pub view: Option<Site>,
    pub hold: Option<Hold>,
    /// Called when it is this operation's turn, or it has failed.
    pub then: Box<dyn FnOnce(Result<Arc<Lease>>) + Send>,
}

#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Release {
    pub id: OperationId,
    pub flipped: Vec<BufferId>,
}

#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Free(pub BufferId);

impl DeviceActor {
    pub fn new(limit: u64) -> Self {
        let (waiting, allocations) = Default::default();
        Self { schedule: Schedule::default(), waiting, allocations, held: 0, limit, made: 0 }
    }

    fn start(&mut self, id: OperationId, acquire: Acquire, context: &Context<Self>) {
        let (flipped, actor) = (AtomicBool::new(false), context.address());
        // If allocating fails, dropping this finishes the operation.
        let mut lease = Lease { id, grants: Vec::new(), flipped, actor, _hold: acquire.hold };
        let granted =
            acquire.uses.into_iter().try_for_each(|used| self.grant(used).map(|grant| lease.grants.push(grant)));
        (acquire.then)(granted.map(|()| Arc::new(lease)));
    }

    fn grant(&mut self, Use { buffer, doubled, .. }: Use) -> Result<Grant> {
        let have = self.allocations.get(&buffer.id).map_or(0, |allocation| allocation.copies.len());
        let missing = (1 + usize::from(doubled)).saturating_sub(have);
        let bytes = (buffer.bytes as u64).saturating_mul(missing as u64);
        if self.held.saturating_add(bytes) > self.limit {
            let cause = format!("this rank may hold {} (RANKTOR_MEMORY_LIMIT)", ByteSize(self.limit));
            return Err(self.out_of_memory(&buffer.label, bytes, &cause));
        }
        for _ in 0..missing {
            self.made += 1;
            let memory = Memory::resident(buffer.bytes, self.made)
                .map_err(|cause| self.out_of_memory(&buffer.label, bytes, &format!("the system says: {cause}")))?;
            self.held += buffer.bytes as u64;
            let fresh = || Allocation { label: buffer.label.clone(), copies: Vec::new() };
            self.allocations.entry(buffer.id).or_insert_with(fresh).copies.push(memory);
        }
        let copies = &self.allocations[&buffer.id].copies;
        Ok(Grant { first: copies[0].clone(), second: doubled.then(|| copies[1].clone()), buffer })
    }

    fn out_of_memory(&self, label: &str, bytes: u64, cause: &str) -> Error {
        let mut holders: Vec<_> = self.allocations.values().map(|held| (held.bytes(), &held.label)).collect();
        holders.sort_unstable_by(|one, other| other.cmp(one));
        let listed: Vec<_> =
            holders.iter().take(LISTED).map(|&(bytes, label)| format!("{label} {}", ByteSize(bytes))).collect();
        let held = if listed.is_empty() {
            String::new()
        } else {
            format!("; it holds {}: {}", ByteSize(self.held), listed.join(", "))
        };
        error!(
            Memory,
            "out of memory: {label} needs {}, and {cause}{held}; use a smaller grid or more hosts",
            ByteSize(bytes)
        )
    }
}

impl Handler<Acquire> for DeviceActor {
    type Result = ();

    fn handle(&mut self, acquire: Acquire, context: &mut Context<Self>) {
        let uses = acquire.uses.iter().map(|used| (used.buffer.id, used.access)).collect();
        match self.schedule.submit(uses, acquire.view) {
            Ok((id, true)) => self.start(id, acquire, context),
            Ok((id, false)) => drop(self.waiting.insert(id.0, acquire)),
            Err((buffer, site)) => {
                let label =
                    acquire.uses.iter().find(|used| used.buffer.id == buffer).map_or("", |used| &used.buffer.label);
                let error = error!(Conflict, "{label} is in use by the view taken at {site}; drop that view first");
                (acquire.then)(Err(error));
            }
        }
    }
}

impl Handler<Release> for DeviceActor {
    type Result = ();

    fn handle(&mut self, Release { id, flipped }: Release, context: &mut Context<Self>) {
        for buffer in flipped {
            self.allocations.entry(buffer).and_modify(|allocation| allocation.copies.swap(0, 1));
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
        self.held -= self.allocations.remove(&buffer).map_or(0, |allocation| allocation.bytes());
    }
}
