//! The order of operations on buffers: a state machine with no I/O.
//!
//! An operation waits for every earlier one that writes what it touches, or touches what it writes. A view lasts as
//! long as its holder likes, and that holder is usually the task that would wait. To avoid that deadlock, an operation
//! that would wait for a view is refused instead.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::actors::geometry::Parts;
use crate::actors::kernel::BufferId;
use crate::base::Site;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub reads: Parts,
    pub writes: Parts,
    /// The access is limited to the bytes from `start` to `end`.
    pub start: usize,
    pub end: usize,
}

impl Access {
    pub fn to_parts(reads: Parts, writes: Parts) -> Self {
        Self { reads, writes, start: 0, end: usize::MAX }
    }

    pub fn to_bytes(bytes: Range<usize>, reads: bool, writes: bool) -> Self {
        let parts = |is_meant| if is_meant { Parts::ALL } else { Parts::NONE };
        Self { reads: parts(reads), writes: parts(writes), start: bytes.start, end: bytes.end }
    }

    pub fn conflicts(self, other: Self) -> bool {
        (self.writes.0 & (other.reads.0 | other.writes.0) != 0 || self.reads.0 & other.writes.0 != 0)
            && self.start.max(other.start) < self.end.min(other.end)
    }

    /// Whether `self` conflicts with everything that `other` conflicts with. If so, waiting for `self` also waits for
    /// all earlier accesses that `other` would wait for.
    pub fn covers(self, other: Self) -> bool {
        other.writes.0 & !self.writes.0 == 0
            && other.reads.0 & !(self.reads.0 | self.writes.0) == 0
            && self.start <= other.start
            && other.end <= self.end
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OperationId(pub usize);

struct Operation {
    uses: Vec<(BufferId, Access)>,
    first_use: u64,
    /// The source line that took the view, if the operation is one.
    view: Option<Site>,
    waiting_for: usize,
    dependents: Vec<OperationId>,
}

/// The unfinished uses of one buffer, each with its sequence number.
#[derive(Default)]
struct Users {
    /// The uses that only read, and then those that write. A reader need not search the first list.
    lists: [BTreeMap<u64, (OperationId, Access)>; 2],
    /// A byte range that contains all uses. An access outside it skips the search, so consecutive ranges are cheap.
    hull: Range<usize>,
}

impl Users {
    fn conflicting(&self, access: Access) -> Vec<OperationId> {
        let mut found = Vec::new();
        let mut since = 0;
        if access.end <= self.hull.start || self.hull.end <= access.start {
            return found;
        }
        for (&number, &(other, theirs)) in self.lists[1].iter().rev().filter(|(_, other)| access.conflicts(other.1)) {
            found.push(other);
            if theirs.covers(access) {
                since = number;
                break;
            }
        }
        let readers = self.lists[0].range(since..).take_while(|_| access.writes != Parts::NONE);
        found.extend(readers.filter(|(_, other)| access.conflicts(other.1)).map(|(_, other)| other.0));
        found
    }

    fn list(&mut self, access: Access) -> &mut BTreeMap<u64, (OperationId, Access)> {
        &mut self.lists[usize::from(access.writes != Parts::NONE)]
    }

    fn add(&mut self, number: u64, id: OperationId, access: Access) {
        let is_first = self.lists.iter().all(BTreeMap::is_empty);
        let (start, end) = if is_first { (usize::MAX, 0) } else { (self.hull.start, self.hull.end) };
        self.hull = start.min(access.start)..end.max(access.end);
        self.list(access).insert(number, (id, access));
    }
}

#[derive(Default)]
pub(super) struct Schedule {
    operations: Slab<Operation>,
    unfinished: FxHashMap<BufferId, Users>,
    uses: u64,
    /// The only operation, if its uses are not in `unfinished` yet. Most operations end before another is submitted.
    alone: Option<OperationId>,
}

impl Schedule {
    /// Returns the new operation and whether it may start now, or else the view that it conflicts with.
    pub fn submit(
        &mut self,
        uses: Vec<(BufferId, Access)>,
        view: Option<Site>,
    ) -> Result<(OperationId, bool), (BufferId, Site)> {
        if let Some(alone) = self.alone.take() {
            self.enter_uses(alone);
        }
        let mut earlier = Vec::new();
        for &(buffer, access) in uses.iter().take_while(|_| !self.operations.is_empty()) {
            for other in self.unfinished.get(&buffer).map_or(Vec::new(), |users| users.conflicting(access)) {
                match self.operations[other.0].view {
                    Some(site) => return Err((buffer, site)),
                    None => earlier.push(other),
                }
            }
        }
        let id = OperationId(self.operations.vacant_key());
        earlier.iter().for_each(|other| self.operations[other.0].dependents.push(id));
        let first_use = self.uses;
        self.uses += uses.len() as u64;
        self.operations.insert(Operation { uses, first_use, view, waiting_for: earlier.len(), dependents: Vec::new() });
        match self.operations.len() {
            1 => self.alone = Some(id),
            _ => self.enter_uses(id),
        }
        Ok((id, earlier.is_empty()))
    }

    fn enter_uses(&mut self, id: OperationId) {
        let Operation { uses, first_use, .. } = &self.operations[id.0];
        for (number, &(buffer, access)) in (*first_use..).zip(uses) {
            self.unfinished.entry(buffer).or_default().add(number, id, access);
        }
    }

    /// Returns the operations that may start now.
    pub fn finish(&mut self, id: OperationId) -> Vec<OperationId> {
        let Operation { uses, first_use, mut dependents, .. } = self.operations.remove(id.0);
        if self.alone.take().is_some() {
            return Vec::new();
        }
        for (number, (buffer, access)) in (first_use..).zip(uses) {
            self.unfinished.entry(buffer).or_default().list(access).remove(&number);
        }
        dependents.retain(|dependent| {
            self.operations[dependent.0].waiting_for -= 1;
            self.operations[dependent.0].waiting_for == 0
        });
        dependents
    }

    pub fn forget(&mut self, buffer: BufferId) {
        self.unfinished.remove(&buffer);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    type Uses = Vec<(BufferId, Access)>;

    fn conflict(one: &Uses, other: &Uses) -> bool {
        one.iter().any(|a| other.iter().any(|b| a.0 == b.0 && a.1.conflicts(b.1)))
    }

    #[test]
    fn a_million_queued_readers_or_consecutive_writes_take_no_quadratic_time() {
        let mut schedule = Schedule::default();
        for at in 0..500_000 {
            let uses = [Access::to_bytes(0..8, true, false), Access::to_bytes(at..at + 1, false, true)];
            assert!(schedule.submit((0..).map(BufferId).zip(uses).collect(), None).unwrap().1);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]
        #[test]
        fn an_operation_runs_exactly_when_no_earlier_one_conflicts(
            script in prop::collection::vec((prop::collection::btree_map(0..3_u64, (0..4_u64, 0..4_u64, 0..3_usize, 1..5_usize), 0..3), 0..9_usize), 0..60),
        ) {
            let mut schedule = Schedule::default();
            let mut unfinished: Vec<(OperationId, Uses, bool)> = Vec::new();
            for (uses, pick) in script {
                let access = |(reads, writes, start, end)| Access { reads: Parts(reads), writes: Parts(writes), start, end };
                let uses: Uses = uses.into_iter().map(|(id, parts)| (BufferId(id), access(parts))).collect();
                let (id, running) = schedule.submit(uses.clone(), None).unwrap();
                unfinished.push((id, uses, running));
                if unfinished.get(pick).is_some_and(|operation| operation.2) {
                    let started = schedule.finish(unfinished.remove(pick).0);
                    unfinished.iter_mut().for_each(|operation| operation.2 |= started.contains(&operation.0));
                }
                for (index, (_, uses, running)) in unfinished.iter().enumerate() {
                    prop_assert_eq!(*running, !unfinished[..index].iter().any(|earlier| conflict(uses, &earlier.1)));
                }
            }
        }
    }
}
