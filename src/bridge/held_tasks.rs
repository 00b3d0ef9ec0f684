//! Tells the tasks that forward an actor's data from the actors' clients, while a checkpoint holds their messages.
//!
//! A checkpoint that is taken before a forwarded message is handled would lose its data. A client, in contrast, may
//! send for ever, so a checkpoint cannot wait for it. A task counts as forwarding until it shows that it needs no actor
//! to make it send:
//!
//! - It sends while its rank is frozen, so a timer or I/O has woken it.
//! - It has waited for a reply or for room in an earlier attempt, and sends again.
//! - It makes a request on a rank where requests also begin while the rank is frozen. A server starts a new task for
//!   each connection, so its tasks would never be recognised one by one.

use rustc_hash::{FxHashMap, FxHashSet};

/// `None` is the future that the host program of an embedded rank blocks on.
pub(crate) type TaskId = Option<tokio::task::Id>;

#[derive(Default)]
struct Sends {
    were_on_frozen_rank: bool,
    include_wait: bool,
}

impl Sends {
    fn are_served(&self) -> bool {
        self.were_on_frozen_rank && self.include_wait
    }
}

/// The tasks whose messages one rank has held during one drain.
#[derive(Default)]
pub(crate) struct HeldTasks(FxHashMap<TaskId, Sends>);

impl HeldTasks {
    /// Records a message that the gate holds. `waits` says whether the task waits for a reply or for room.
    pub fn note(&mut self, task: TaskId, is_frozen: bool, waits: bool) {
        let sends = self.0.entry(task).or_default();
        sends.were_on_frozen_rank |= is_frozen;
        sends.include_wait |= waits;
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The clients that one rank has recognised in the attempts of one save or restore.
#[derive(Default)]
pub(crate) struct Clients {
    tasks: FxHashSet<TaskId>,
    serves_requests: bool,
}

impl Clients {
    /// Whether none of the held messages can be an actor's data that a task forwards.
    pub fn sent_all(&self, held: &HeldTasks) -> bool {
        let serves_requests = self.serves_requests || held.0.values().any(Sends::are_served);
        held.0.iter().all(|(task, sends)| {
            sends.were_on_frozen_rank || sends.include_wait && serves_requests || self.tasks.contains(task)
        })
    }

    /// Remembers what an attempt has shown, for the later ones.
    pub fn learn(&mut self, held: &HeldTasks) {
        self.serves_requests |= held.0.values().any(Sends::are_served);
        let clients = held.0.iter().filter(|(_, sends)| sends.were_on_frozen_rank || sends.include_wait);
        self.tasks.extend(clients.map(|(task, _)| task));
    }
}
