//! The [`Burst`] of the rank that runs on this thread.
//!
//! The burst is a thread-local variable, so that a message which joins it follows no pointer to its rank. A rank ends
//! its burst before it leaves the thread.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use crate::bridge::address::Address;
use crate::bridge::codec::Written;
use crate::bridge::commands::CommandQueue;
use crate::bridge::outbound::Burst;
use crate::bridge::state::Bridge;

thread_local! {
    static BURST: RefCell<ThreadBurst> = const { RefCell::new(ThreadBurst { burst: Burst::new(), commands: None }) };
    /// Set if the bridge has been borrowed during the open burst, whose room may then be out of date.
    static IS_STALE: Cell<bool> = const { Cell::new(false) };
}

#[derive(derive_more::Deref, derive_more::DerefMut)]
pub(crate) struct ThreadBurst {
    #[deref]
    #[deref_mut]
    burst: Burst,
    /// The commands of the rank that has opened the burst.
    commands: Option<Arc<CommandQueue<Bridge>>>,
}

impl ThreadBurst {
    /// Returns `None` if the burst is in use, because the caller is the `Serialize` of its next message.
    #[inline(always)]
    pub fn with<R>(work: impl FnOnce(&mut Self) -> R) -> Option<R> {
        BURST
            .try_with(
                #[inline(always)]
                |burst| Some(work(&mut *burst.try_borrow_mut().ok()?)),
            )
            .ok()?
    }

    /// See [`Burst::keep`]. What the rank's other threads have sent before this message goes first.
    #[inline(always)]
    pub fn keep(&mut self, to: Address, method: u16, written: &Written) -> bool {
        self.commands.as_ref().is_some_and(|commands| !commands.has_any())
            && !IS_STALE.get()
            && self.burst.keep(to, method, written)
    }

    /// See [`Burst::open_after`].
    #[inline(always)]
    pub(super) fn open_after(&mut self, to: Address, bridge: &mut Bridge) -> bool {
        let is_open = !bridge.drain.is_gated && self.burst.open_after(to, &mut bridge.outbound);
        if is_open && !self.commands.as_ref().is_some_and(|commands| Arc::ptr_eq(commands, &bridge.commands)) {
            self.commands = Some(bridge.commands.clone());
        }
        is_open
    }

    #[inline(always)]
    pub(super) fn close(&mut self, bridge: &mut Bridge) {
        IS_STALE.set(false);
        self.burst.close(&mut bridge.outbound);
    }

    /// Makes the message that is being encoded end the burst.
    pub(super) fn mark_stale() {
        IS_STALE.set(true);
    }
}
