//! The tasks that wait on one rank.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

/// One message has at most this many stolen tasks.
const MOST_STOLEN: usize = 4096;

/// Tasks on their way to another rank, each with its priority if it has one.
pub(super) type StolenTasks<T> = Vec<(Option<i64>, T)>;

/// Takes the tasks that a [`Worker`](crate::Worker) makes. They stay on this rank, unencoded, unless another steals
/// them.
pub struct Spawner<T> {
    stack: VecDeque<T>,
    heap: BinaryHeap<Prioritised<T>>,
    /// The number of tasks that have entered the heap.
    entered: u64,
    /// The simulated time that the tasks have taken, and that has not passed yet.
    pub(super) simulated: Duration,
}

/// Of two tasks with one priority, the newer is the greater.
struct Prioritised<T> {
    order: (i64, u64),
    task: T,
}

impl<T> Ord for Prioritised<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order.cmp(&other.order)
    }
}

impl<T> PartialOrd for Prioritised<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Prioritised<T> {
    fn eq(&self, other: &Self) -> bool {
        self.order == other.order
    }
}

impl<T> Eq for Prioritised<T> {}

impl<T> Spawner<T> {
    pub(super) fn new(roots: impl IntoIterator<Item = T>) -> Self {
        Self { stack: roots.into_iter().collect(), heap: BinaryHeap::new(), entered: 0, simulated: Duration::ZERO }
    }

    /// Adds a task. A rank runs its newest task first, so a search is depth-first and needs little memory.
    #[inline]
    pub fn spawn(&mut self, task: T) {
        self.stack.push_back(task);
    }

    /// Adds a task that its rank runs before those with a lower priority, and before all that have none.
    #[inline]
    pub fn spawn_with_priority(&mut self, task: T, priority: i64) {
        self.entered += 1;
        self.heap.push(Prioritised { order: (priority, self.entered), task });
    }

    /// Makes the running task take this much simulated time, during which its rank gives away no tasks. Outside the
    /// simulator the call does nothing.
    #[inline]
    pub fn simulate_work(&mut self, time: Duration) {
        self.simulated = self.simulated.saturating_add(time);
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<T> {
        if self.heap.is_empty() { self.stack.pop_back() } else { self.heap.pop().map(|first| first.task) }
    }

    pub(super) fn len(&self) -> usize {
        self.stack.len() + self.heap.len()
    }

    /// Takes every `stride`th of the tasks with the highest priorities and of the oldest. In a tree search the oldest
    /// are the largest, so that divides the work more evenly than a cut would.
    pub(super) fn split_off(&mut self, stride: usize) -> StolenTasks<T> {
        let mut stolen = Vec::new();
        let mut count = 0;
        let mut is_stolen = || {
            count += 1;
            count % stride == 0
        };
        let most = MOST_STOLEN.saturating_mul(stride);
        for first in Vec::from_iter(std::iter::from_fn(|| self.heap.pop()).take(most)) {
            if is_stolen() { stolen.push((Some(first.order.0), first.task)) } else { self.heap.push(first) }
        }
        let oldest = self.stack.len().min((MOST_STOLEN - stolen.len()).saturating_mul(stride));
        for task in Vec::from_iter(self.stack.drain(..oldest)).into_iter().rev() {
            if is_stolen() { stolen.push((None, task)) } else { self.stack.push_front(task) }
        }
        stolen
    }

    pub(super) fn add_stolen(&mut self, stolen: StolenTasks<T>) {
        for (priority, task) in stolen.into_iter().rev() {
            match priority {
                Some(priority) => self.spawn_with_priority(task, priority),
                None => self.spawn(task),
            }
        }
    }
}
