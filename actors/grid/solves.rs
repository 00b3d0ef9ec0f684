//! Orders the solves on one grid.
//!
//! Reductions are matched between ranks by the order of their calls, and two tasks of a rank interleave differently on
//! each rank. So the solves on a grid run one at a time, in the order in which they started, and their reductions have
//! a scope of their own. The program's own reductions on that grid can then overlap with a solve.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;

use tokio::sync::Mutex;

use crate::rank::World;

pub(crate) struct Solves {
    world: World,
    /// This lock is fair, so it keeps the order of the calls.
    queue: Mutex<()>,
    /// Whether the code that runs now is part of a solve.
    is_polled: Cell<bool>,
}

impl Solves {
    pub fn new(grid_world: &World) -> Self {
        Self { world: grid_world.own_scope(!grid_world.scope_id()), queue: Mutex::default(), is_polled: false.into() }
    }

    /// Returns the scope of the solves' collectives, if the caller is part of a solve.
    pub fn scope(&self) -> Option<&World> {
        self.is_polled.get().then_some(&self.world)
    }

    /// Runs a solve after the earlier ones. A solve within a solve, as a preconditioner may make, starts at once.
    pub async fn run<R>(&self, solve: impl Future<Output = R>) -> R {
        let _alone = if self.is_polled.get() { None } else { Some(self.queue.lock().await) };
        let mut solve = pin!(solve);
        poll_fn(|cx| {
            let _restores = scopeguard::guard(self.is_polled.replace(true), |outer| self.is_polled.set(outer));
            solve.as_mut().poll(cx)
        })
        .await
    }
}
