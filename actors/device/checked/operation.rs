//! An operation that has started: the memory that it may touch, and the fences that order its work.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use futures_util::future::OptionFuture;

use crate::actors::device::backend::{Backend, Fence, Memory, Queue, Stream, passed};
use crate::actors::device::schedule::{Access, OperationId};
use crate::actors::device::store::{FieldShape, Store, Use};
use crate::actors::geometry::{HALO, OWNED, Parts};
use crate::actors::kernel::BufferId;
use crate::base::{Error, Result, SourceLine, lock};
use crate::rank::{Hold, RankHandle};
use crate::transport::Region;

/// One use of an operation, with its memory.
pub(crate) struct Grant {
    pub used: Use,
    pub first: Memory,
    pub second: Option<Memory>,
}

/// What the device actor has to know when an operation ends.
pub(crate) struct Release {
    pub id: OperationId,
    /// Each use, with whether its two copies were swapped. Uses with no swap are left out if there are no fences.
    pub uses: Vec<(BufferId, Access, bool)>,
    pub fences: Vec<Fence>,
}

/// What the operations of one device share.
pub(crate) struct DeviceContext {
    pub handle: Arc<RankHandle>,
    pub backend: Arc<dyn Backend>,
    pub release: Box<dyn Fn(Release) + Send + Sync>,
}

/// Bytes that a transport is using.
struct Loan {
    /// The address of the memory that has the bytes.
    memory: usize,
    bytes: Range<usize>,
    is_received: bool,
}

/// Loans that last until the last clone of `batch` is dropped.
struct Loans {
    batch: Weak<Arc<Operation>>,
    loans: Vec<Loan>,
}

/// A started operation, which ends when this value is dropped. A transfer keeps the operation alive, so it outlasts a
/// future that is dropped while bytes are still in flight.
///
/// On a back end with fences, the work is only enqueued by then. That work waits for the fences that earlier operations
/// have left, and leaves its own.
pub(crate) struct Operation {
    id: OperationId,
    pub(super) device: Arc<DeviceContext>,
    pub(super) grants: Vec<Grant>,
    /// Why some memory could not be granted.
    refusal: Option<Error>,
    /// The stores whose poison [`Self::admit`] has cleared.
    cleared: Vec<BufferId>,
    earlier: Vec<Fence>,
    own: Mutex<Vec<Fence>>,
    /// Spares the lock of `own` while that is empty, as it always is on the host.
    has_fences: AtomicBool,
    loans: Mutex<Vec<Loans>>,
    has_lent: AtomicBool,
    is_flipped: AtomicBool,
    /// The backs of the stores that stream in place, which count only while `is_streaming` is set.
    shared_backs: Vec<(BufferId, Memory)>,
    is_streaming: AtomicBool,
    _hold: Option<Hold>,
}

impl Operation {
    /// # Safety
    ///
    /// No operation that conflicts with the grants starts before this one is released. The work of earlier ones that
    /// conflict has ended once the fences are passed.
    pub unsafe fn new(
        id: OperationId,
        device: Arc<DeviceContext>,
        grants: Result<Vec<Grant>>,
        earlier: Vec<Fence>,
        hold: Option<Hold>,
    ) -> Self {
        Self {
            id,
            device,
            refusal: grants.as_ref().err().cloned(),
            grants: grants.unwrap_or_default(),
            cleared: Vec::new(),
            earlier,
            own: Mutex::default(),
            has_fences: AtomicBool::new(false),
            loans: Mutex::default(),
            has_lent: AtomicBool::new(false),
            is_flipped: AtomicBool::new(false),
            shared_backs: Vec::new(),
            is_streaming: AtomicBool::new(false),
            _hold: hold,
        }
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.device.backend
    }

    /// Fails if the operation got no memory, if an event that it waits for has failed, or if it reads poisoned bytes.
    /// `after` has the fences of those events. On success, what it writes without reading is no longer poisoned.
    pub fn admit(&mut self, after: Result<Vec<Fence>>) -> Result<()> {
        let uses = || self.grants.iter().map(|grant| &grant.used);
        match (after, self.refusal.clone().map_or_else(|| Use::check_inputs(uses()), Err)) {
            (Err(of_events), Err(of_inputs)) => return Err(of_events.combine(of_inputs)),
            (after, inputs) => self.earlier.extend(inputs.and(after)?),
        }
        let cleared = uses().filter(|used| used.access.reads == Parts::NONE && used.record(None));
        self.cleared.extend(cleared.map(|used| used.store.id));
        Ok(())
    }

    pub fn has_cleared_poison(&self, buffer: BufferId) -> bool {
        self.cleared.contains(&buffer)
    }

    /// Makes later operations that read what this one writes to a store fail with `cause`.
    pub fn poison(&self, buffer: BufferId, cause: &Error) {
        self.grant(buffer).expect("a buffer outside the operation").used.record(Some(cause));
    }

    /// Swaps the front and the back of every doubled store.
    pub fn flip(&self) {
        self.is_flipped.fetch_not(Ordering::Relaxed);
    }

    /// Makes the back of a store lie in the front of its partner, this many bytes further on, until
    /// [`Self::end_streaming`].
    pub fn stream_into(&mut self, buffer: BufferId, partner: BufferId, displacement: isize) {
        let is_exclusive = |buffer| self.allowed(buffer, &(0..self.store(buffer).bytes), true) == Parts::ALL;
        assert!(is_exclusive(buffer) && is_exclusive(partner) && !self.has_loans());
        assert!(self.backend().properties().allows_aliasing);
        let back = self.memories(partner)[0].displaced(displacement);
        self.shared_backs.push((buffer, back));
        *self.is_streaming.get_mut() = true;
    }

    /// Gives each store its own back again. Every store's contents must be in its own memory by then.
    pub(super) fn end_streaming(&self) {
        assert!(!self.is_flipped());
        self.is_streaming.store(false, Ordering::Relaxed);
    }

    fn shared_back(&self, buffer: BufferId) -> Option<&Memory> {
        let shared = self.shared_backs.iter().find(|shared| shared.0 == buffer)?;
        self.is_streaming.load(Ordering::Relaxed).then_some(&shared.1)
    }

    pub(super) fn is_flipped(&self) -> bool {
        self.is_flipped.load(Ordering::Relaxed)
    }

    pub(super) fn grant(&self, buffer: BufferId) -> Option<&Grant> {
        self.grants.iter().find(|grant| grant.used.store.id == buffer)
    }

    pub(super) fn store(&self, buffer: BufferId) -> &Store {
        &self.grant(buffer).expect("a buffer outside the operation").used.store
    }

    /// Returns the front, which has a store's present contents, or the back. The back is the second copy of a doubled
    /// store, and otherwise the same as the front.
    pub(super) fn memory(&self, buffer: BufferId, is_back: bool) -> &Memory {
        self.memories(buffer)[usize::from(is_back != self.is_flipped())]
    }

    /// Returns the front and the back, as they are before any flip.
    pub(super) fn memories(&self, buffer: BufferId) -> [&Memory; 2] {
        let grant = self.grant(buffer).expect("a buffer outside the operation");
        [&grant.first, self.shared_back(buffer).or(grant.second.as_ref()).unwrap_or(&grant.first)]
    }

    /// Returns the address of a store's front, for foreign code.
    pub fn address(&self, buffer: BufferId) -> usize {
        self.memory(buffer, false).address()
    }

    /// The parts in which the operation may read, or write, these bytes.
    pub(super) fn allowed(&self, buffer: BufferId, bytes: &Range<usize>, writes: bool) -> Parts {
        let accesses = self.grants.iter().filter(|grant| grant.used.store.id == buffer).map(|grant| grant.used.access);
        let covering = accesses.filter(|access| access.start <= bytes.start && bytes.end <= access.end);
        covering
            .fold(Parts::NONE, |parts, access| parts | access.writes | if writes { Parts::NONE } else { access.reads })
    }

    pub(super) fn has_loans(&self) -> bool {
        self.has_lent.load(Ordering::Relaxed)
    }

    /// Panics if a transfer conflicts with an access to the memory. `touches` says whether it reaches some bytes.
    pub(super) fn check_loans(&self, memory: &Memory, writes: bool, touches: impl Fn(&Range<usize>) -> bool) {
        if self.has_loans() {
            check_loans(&lock(&self.loans), memory, writes, touches);
        }
    }

    /// Lends ranges of the stores' fronts to transfers, which receive into them or send from them. Only a back end
    /// whose work has no fences can do so. Drop the result before the operation does anything else, since it holds a
    /// lock.
    pub fn lend(self: &Arc<Self>) -> impl FnMut(BufferId, Range<usize>, bool) -> Region {
        assert!(self.device.handle.is_current() && self.earlier.is_empty() && !self.has_fences());
        let mut all = lock(&self.loans);
        all.retain(|loans| loans.batch.strong_count() > 0);
        self.has_lent.store(true, Ordering::Relaxed);
        // The batch keeps the operation alive, and has a count of its own that tells when these loans are over.
        let batch = Arc::new(self.clone());
        all.push(Loans { batch: Arc::downgrade(&batch), loans: Vec::new() });
        move |buffer, bytes, is_received| {
            let needed = |shape: &FieldShape| shape.parts_of_range(&bytes, is_received);
            check_parts(self.store(buffer), self.allowed(buffer, &bytes, is_received), needed);
            assert!(self.shared_back(buffer).is_none(), "the checks of loans take stores to be disjoint");
            let memory = self.memory(buffer, false);
            let start = memory.pointer(bytes.clone()).expose_provenance();
            let addresses = start..start + bytes.len();
            check_loans(&all, memory, is_received, |lent| overlap(lent, &bytes));
            let own = all.last_mut().expect("this batch is the last");
            own.loans.push(Loan { memory: memory.address(), bytes, is_received });
            // SAFETY: the batch excludes other operations from these bytes, and the loan excludes this one.
            unsafe { Region::new(addresses, memory.owner().clone(), batch.clone()) }
        }
    }

    /// Enqueues work after that of the earlier operations, and after these fences.
    pub(super) fn with_stream(
        &self,
        queue: Queue,
        after: &[Fence],
        work: impl FnOnce(&mut dyn Stream) -> Result<()>,
    ) -> Result<Option<Fence>> {
        let mut work = Some(work);
        let mut outcome = Ok(());
        let fence = self.backend().enqueue(queue, [&self.earlier, after], &mut |stream| {
            outcome = work.take().expect("a back end calls the work once")(stream);
        })?;
        // Work that fails halfway leaves its fence too, since some of it may be under way.
        fence.iter().for_each(|fence| self.leave(fence.clone()));
        outcome.map(|()| fence)
    }

    /// See [`Backend::room`].
    pub async fn room(&self, queue: Queue) -> Result<Option<impl Sized>> {
        OptionFuture::from(self.backend().room(queue)).await.transpose()
    }

    /// Waits on the host for the earlier operations. Waiting in a queue would delay all later work in that queue.
    pub async fn settled(&self) -> Result<()> {
        passed(self.earlier.clone()).await
    }

    fn leave(&self, fence: Fence) {
        self.has_fences.store(true, Ordering::Relaxed);
        let mut own = lock(&self.own);
        own.retain(|other| !fence.follows(other));
        own.push(fence);
    }

    /// Makes later operations wait for all that this one waits for, although it enqueues nothing.
    pub fn pass_fences_on(&self) {
        self.earlier.iter().for_each(|fence| self.leave(fence.clone()));
    }

    pub fn set_line(&self, line: &SourceLine) {
        lock(&self.own).iter().for_each(|fence| fence.set_line(line));
    }

    /// The fences that end the work so far. An operation that has enqueued nothing ends with those before it.
    pub fn fences(&self) -> Vec<Fence> {
        if self.has_fences() { lock(&self.own).clone() } else { self.earlier.clone() }
    }

    fn has_fences(&self) -> bool {
        self.has_fences.load(Ordering::Relaxed)
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        let fences = if self.has_fences() { std::mem::take(&mut *lock(&self.own)) } else { Vec::new() };
        let has_flipped = |grant: &Grant| self.is_flipped() && grant.second.is_some();
        let changed = self.grants.iter().filter(|grant| !fences.is_empty() || has_flipped(grant));
        let uses = changed.map(|grant| (grant.used.store.id, grant.used.access, has_flipped(grant))).collect();
        (self.device.release)(Release { id: self.id, uses, fences });
    }
}

fn check_loans(all: &[Loans], memory: &Memory, writes: bool, touches: impl Fn(&Range<usize>) -> bool) {
    let mut open = all.iter().filter(|loans| loans.batch.strong_count() > 0).flat_map(|loans| &loans.loans);
    let conflicts =
        |loan: &Loan| loan.memory == memory.address() && (writes || loan.is_received) && touches(&loan.bytes);
    assert!(!open.any(conflicts), "an operation touches cells that it is transferring");
}

pub(super) fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start.max(other.start) < one.end.min(other.end)
}

/// Panics unless an access is within the `allowed` parts. `needed` is called only if that depends on the cells.
#[inline]
pub(super) fn check_parts(store: &Store, allowed: Parts, needed: impl FnOnce(&FieldShape) -> Parts) {
    let is_allowed = allowed.contains(HALO | OWNED)
        && store.shape.as_ref().is_some_and(|shape| shape.user_cells.is_empty())
        || allowed == Parts::ALL
        || allowed != Parts::NONE && store.shape.as_ref().is_some_and(|shape| allowed.contains(needed(shape)));
    assert!(is_allowed, "an operation touches cells of {} that it has not declared", store.label);
}
