//! What every operation on this rank's buffers goes through: its turn, its events, and its failure.

use std::rc::Rc;
use std::sync::Arc;

use super::event::Event;
use crate::actors::device::backend::{CudaStream, Fence, Gpu, Lane};
use crate::actors::device::lease::Lease;
use crate::actors::device::local::LocalDevice;
use crate::actors::device::store::Use;
use crate::base::{Result, SourceLine};
use crate::rank::RankState;

/// The host copies this many bytes before it lets the rank's actors run.
pub(crate) const BYTES_A_BREATH: usize = 1 << 20;

/// An operation whose turn has come, and whose events are over or in a GPU's queue.
pub(crate) struct Turn {
    pub rank_state: Rc<RankState>,
    pub gpu: Option<Arc<Gpu>>,
    pub lease: Arc<Lease>,
    pub after: Vec<Fence>,
}

impl Turn {
    pub async fn compute(&self, gpu: &Gpu, work: impl FnOnce(&mut CudaStream) -> Result<()>) -> Result<()> {
        let _room = gpu.room(Lane::Compute).await?;
        gpu.run(&self.lease, Lane::Compute, &self.after, work).map(drop)
    }

    /// Does the host's work on so many bytes, a stretch at a time.
    pub async fn in_stretches(&self, length: usize, mut work: impl FnMut(std::ops::Range<usize>)) {
        for start in (0..length).step_by(BYTES_A_BREATH) {
            if start > 0 {
                self.rank_state.yield_now().await;
            }
            work(start..length.min(start + BYTES_A_BREATH));
        }
    }
}

/// Takes the next place in the device's order now. `work` does the operation, or enqueues it on a GPU.
pub(crate) fn submit(
    rank_state: &Rc<RankState>,
    local_device: &LocalDevice,
    uses: Vec<Use>,
    (after, line): (Event, SourceLine),
    work: impl AsyncFnOnce(&Turn) -> Result<()> + 'static,
) -> Event {
    let (turn, (event, enqueued)) = (local_device.turn(uses.clone(), None), Event::pending());
    let (rank_state, gpu) = (rank_state.clone(), local_device.gpu.clone());
    actix::spawn(async move {
        let outcome = async {
            let lease = turn.await?;
            let worked = async {
                let after = match (after.fences().await, Use::check_inputs(&uses).and(lease.check())) {
                    (Err(of_events), Err(of_inputs)) => Err(of_events.beside(of_inputs)),
                    (after, inputs) => inputs.and(after),
                };
                work(&Turn { rank_state: rank_state.clone(), gpu, lease: lease.clone(), after: after? }).await
            };
            let outcome = worked
                .await
                .map_err(|error| rank_state.handle.must_be_awaited(error.on_rank(rank_state.handle.rank.0), &line));
            lease.name_fences(&line);
            uses.iter().for_each(|used| used.record(outcome.as_ref().err()));
            outcome.map(|()| lease.fences())
        };
        let _set_only_here =
            enqueued.set(outcome.await.map_err(|error| rank_state.handle.must_be_awaited(error, &line)));
    });
    event
}
