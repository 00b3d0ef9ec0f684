//! Finds the rank that a thread belongs to, and the way from any thread to that rank's bridge.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use actix::System;

use super::handle::RankHandle;
use super::state::RankState;
use crate::base::lock;
use crate::bridge::Bridge;

/// The rank of each actix system, or `None` once it has ended. A rank's arbiters share its system.
static SYSTEMS: Mutex<BTreeMap<usize, Option<Arc<RankHandle>>>> = Mutex::new(BTreeMap::new());

impl RankHandle {
    pub fn register(self: &Arc<Self>, system: usize) {
        lock(&SYSTEMS).insert(system, Some(self.clone()));
        self.job.monitor.watch(&self.status);
    }

    pub fn unregister(&self, system: usize) {
        lock(&SYSTEMS).insert(system, None);
        self.commands.close();
        self.stop.raise();
    }

    /// Returns the rank that this thread belongs to: `None` if there is none, and `Some(None)` if it has ended.
    pub fn find() -> Option<Option<Arc<Self>>> {
        match RankState::current() {
            Some(rank_state) => Some(Some(rank_state.handle.clone())),
            None => lock(&SYSTEMS).get(&System::try_current()?.id()).cloned(),
        }
    }

    /// Returns this thread's rank, or `None` if that has ended. Panics on a thread that belongs to no rank.
    pub fn current() -> Option<Arc<Self>> {
        Self::find().expect("a remote address was used on a thread that is no rank's or arbiter's; use `World::handle`")
    }

    /// Returns `None` on any thread but the rank's own.
    #[inline]
    pub fn rank_state(&self) -> Option<Rc<RankState>> {
        RankState::current().filter(|rank_state| std::ptr::eq(&*rank_state.handle, self))
    }

    /// Runs `act` at once on the rank's own thread. From any other thread, queues it for the progress loop's next
    /// iteration.
    #[inline]
    pub fn with_bridge(&self, act: impl FnOnce(&mut Bridge) + Send + 'static) {
        match self.rank_state() {
            Some(rank_state) => act(&mut rank_state.bridge()),
            None => self.send_command(Box::new(act)),
        }
    }
}
