//! The device actor's state: buffers allocated within the rank's limit, and the schedule of the operations on them.

use std::sync::Arc;

use bytesize::ByteSize;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::backend::{Backend, Fence, Memory, passed};
use super::checked::{DeviceContext, Grant, Operation, Release};
use super::schedule::{Access, OperationId, Schedule};
use super::store::{Store, Use};
use crate::actors::geometry::Parts;
use crate::actors::kernel::BufferId;
use crate::base::{Error, ErrorKind, Result, Site, error};
use crate::rank::Hold;

/// An out-of-memory error lists this many of the largest buffers.
const LISTED: usize = 8;

struct Allocation {
    label: String,
    /// The front, and the back once an operation has needed one.
    copies: Vec<Memory>,
    /// The bytes that count against the limit, although another part of ranktor has allocated them.
    reserved: u64,
    /// The fences of GPU work on this allocation that may not have finished.
    fences: Vec<(Fence, Access)>,
}

impl Allocation {
    fn new(store: &Store) -> Self {
        Self { label: store.label.clone(), copies: Vec::new(), reserved: 0, fences: Vec::new() }
    }

    fn bytes(&self) -> u64 {
        self.reserved + self.copies.iter().map(|copy| copy.len() as u64).sum::<u64>()
    }

    fn note(&mut self, fence: &Fence, access: Access) {
        self.fences.retain(|(old, theirs)| !(old.has_passed() || fence.follows(old) && access.covers(*theirs)));
        self.fences.push((fence.clone(), access));
    }
}

struct Freed {
    bytes: u64,
    fences: Vec<(Fence, Access)>,
}

pub(super) struct DeviceState {
    backend: Arc<dyn Backend>,
    schedule: Schedule,
    waiting: FxHashMap<usize, Submit>,
    allocations: FxHashMap<BufferId, Allocation>,
    /// Allocations that are freed, but that work on a GPU may still use. They count towards `held`.
    freed: Vec<Freed>,
    held: u64,
    limit: u64,
}

pub(super) struct Submit {
    pub uses: Vec<Use>,
    pub view: Option<Site>,
    pub hold: Option<Hold>,
    pub device: Arc<DeviceContext>,
    /// Is called when the operation starts, or with an error if it conflicts with a view.
    pub work: Box<dyn FnOnce(Result<Operation>) + Send>,
}

impl DeviceState {
    pub fn new(backend: Arc<dyn Backend>, limit: u64) -> Self {
        let schedule = Schedule::default();
        let waiting = FxHashMap::default();
        Self { backend, schedule, waiting, allocations: FxHashMap::default(), freed: Vec::new(), held: 0, limit }
    }

    /// Freed memory may still be in use on a GPU, or in the back end's pool. Returns a future for its return.
    pub fn when_spare_is_returned(&self) -> impl Future<Output = ()> + use<> {
        let fences = Vec::from_iter(self.freed.iter().flat_map(|gone| &gone.fences).map(|(fence, _)| fence.clone()));
        let backend = self.backend.clone();
        async move {
            let _the_operation_meets_a_fault_too = passed(fences).await;
            if let Some(emptied) = backend.free_spare() {
                let _the_job_has_ended = emptied.await;
            }
        }
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    #[allow(unsafe_code)]
    pub fn grant(&self, id: OperationId, submit: Submit, allocated: Result<()>) {
        // An earlier operation on these stores has probably failed for the same cause. Reporting its error here counts
        // as awaiting it.
        let allocated = allocated.or_else(|refusal| Use::check_inputs(&submit.uses).and(Err(refusal)));
        let mut earlier = Vec::new();
        let grant = |used: Use| {
            let Allocation { copies, fences, .. } = &self.allocations[&used.store.id];
            let conflicting = fences.iter().filter(|(_, theirs)| theirs.conflicts(used.access));
            earlier.extend(conflicting.map(|(fence, _)| fence.clone()));
            Grant { first: copies[0].clone(), second: used.doubled.then(|| copies[1].clone()), used }
        };
        let grants = allocated.map(|()| submit.uses.into_iter().map(grant).collect());
        // SAFETY: the schedule holds back what conflicts with the uses, and `earlier` has the fences that conflict.
        (submit.work)(Ok(unsafe { Operation::new(id, submit.device, grants, earlier, submit.hold) }));
    }

    /// Allocates what an operation lacks, and blocks the thread meanwhile.
    pub fn allocate_all(&mut self, submit: &Submit) -> Result<()> {
        for used in &submit.uses {
            while self.may_allocate(used)? {
                self.add_copy(used, self.backend.allocate(used.store.bytes))?;
            }
        }
        Ok(())
    }

    pub fn backend(&self) -> &Arc<dyn Backend> {
        &self.backend
    }

    pub fn has_memory(&self, submit: &Submit) -> bool {
        submit.uses.iter().all(|used| self.missing_copies(used) == 0)
    }

    fn missing_copies(&self, Use { store, doubled, .. }: &Use) -> usize {
        let have = self.allocations.get(&store.id).map_or(0, |allocation| allocation.copies.len());
        (1 + usize::from(*doubled)).saturating_sub(have)
    }

    /// Returns whether a use lacks a copy of its store. Fails if the missing copies would exceed the limit.
    pub fn may_allocate(&mut self, used: &Use) -> Result<bool> {
        match self.missing_copies(used) {
            0 => Ok(false),
            _ => self.check_limit(&used.store.label, self.missing_bytes(used)).map(|()| true),
        }
    }

    fn missing_bytes(&self, used: &Use) -> u64 {
        (used.store.bytes as u64).saturating_mul(self.missing_copies(used) as u64)
    }

    /// Takes memory from the back end as a copy of the use's store, unless another operation has added that meanwhile.
    pub fn add_copy(&mut self, used: &Use, allocated: Result<(Memory, Option<Fence>)>) -> Result<()> {
        let store = &used.store;
        let (memory, cleared) = allocated.map_err(|cause| match cause.kind() {
            ErrorKind::Memory => self.out_of_memory(&store.label, self.missing_bytes(used), &cause.to_string()),
            _ => cause,
        })?;
        if self.may_allocate(used)? {
            self.held += store.bytes as u64;
            let allocation = self.allocations.entry(store.id).or_insert_with(|| Allocation::new(store));
            allocation.copies.push(memory);
            cleared.inspect(|fence| allocation.note(fence, Access::to_parts(Parts::NONE, Parts::ALL)));
        }
        Ok(())
    }

    /// Counts a store that no operation uses against the limit, until it is freed.
    pub fn reserve(&mut self, store: &Store) -> Result<()> {
        let reserved = store.bytes as u64;
        self.check_limit(&store.label, reserved)?;
        self.held += reserved;
        self.allocations.insert(store.id, Allocation { reserved, ..Allocation::new(store) });
        Ok(())
    }

    fn check_limit(&mut self, label: &str, bytes: u64) -> Result<()> {
        self.count_returned();
        if self.held.saturating_add(bytes) <= self.limit {
            return Ok(());
        }
        let cause = format!("this rank may hold {} (RANKTOR_MEMORY_LIMIT)", ByteSize(self.limit));
        Err(self.out_of_memory(label, bytes, &cause))
    }

    fn count_returned(&mut self) {
        let returned = self.freed.extract_if(.., |gone| gone.fences.iter().all(|(fence, _)| fence.has_passed()));
        self.held -= returned.map(|gone| gone.bytes).sum::<u64>();
    }

    fn out_of_memory(&self, label: &str, bytes: u64, cause: &str) -> Error {
        let held = self.holdings();
        error!(Memory, "out of memory: {label} needs {}, and {cause}{held}; use less, or more hosts", ByteSize(bytes))
    }

    pub fn holdings(&self) -> String {
        if self.allocations.is_empty() {
            return String::new();
        }
        let mut holders: Vec<_> = self.allocations.values().map(|held| (held.bytes(), &held.label)).collect();
        holders.sort_unstable_by(|one, other| other.cmp(one));
        let mut listed = holders.iter().take(LISTED).map(|&(bytes, label)| format!("{label} {}", ByteSize(bytes)));
        format!("; it holds {}: {}", ByteSize(self.held), listed.join(", "))
    }

    /// Enters an operation in the schedule, and returns it if it may start now.
    pub fn enter(&mut self, submit: Submit) -> Option<(OperationId, Submit)> {
        let uses = submit.uses.iter().map(|used| (used.store.id, used.access)).collect();
        match self.schedule.submit(uses, submit.view) {
            Ok((id, true)) => return Some((id, submit)),
            Ok((id, false)) => drop(self.waiting.insert(id.0, submit)),
            Err((buffer, site)) => {
                let label =
                    submit.uses.iter().find(|used| used.store.id == buffer).map_or("", |used| &used.store.label);
                let error = error!(Conflict, "{label} is in use by the view taken at {site}; drop that view first");
                (submit.work)(Err(error));
            }
        }
        None
    }

    /// Ends an operation, and returns those that may start now.
    pub fn finish(&mut self, Release { id, uses, fences }: Release) -> Vec<(OperationId, Submit)> {
        for (buffer, access, flipped) in uses {
            self.allocations.entry(buffer).and_modify(|allocation| {
                allocation.copies.rotate_left(flipped.into());
                fences.iter().for_each(|fence| allocation.note(fence, access));
            });
        }
        let started = self.schedule.finish(id).into_iter();
        started.map(|next| (next, self.waiting.remove(&next.0).expect("an operation that waited"))).collect()
    }

    pub fn free(&mut self, buffer: BufferId) {
        self.schedule.forget(buffer);
        self.freed
            .extend(self.allocations.remove(&buffer).map(|gone| Freed { bytes: gone.bytes(), fences: gone.fences }));
        self.count_returned();
    }
}
