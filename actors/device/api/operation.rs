//! What every operation on this rank's buffers goes through: its turn, its events, and its failure.

use std::rc::Rc;
use std::sync::Arc;

use super::Event;
use crate::actors::device::cuda::{Fence, Gpu, Lane, Stream};
use crate::actors::device::{Engine, Lease, Use};
use crate::error::Result;
use crate::runtime::{Line, Node};

/// The host copies this many bytes before it lets the rank's actors run.
pub(super) const BYTES_A_BREATH: usize = 1 << 20;

/// An operation whose turn has come, and whose events are over or in a GPU's queue.
pub(super) struct Turn {
    pub node: Rc<Node>,
    pub gpu: Option<Arc<Gpu>>,
    pub lease: Arc<Lease>,
    pub after: Vec<Fence>,
}

impl Turn {
    pub async fn compute(&self, gpu: &Gpu, work: impl FnOnce(&mut Stream) -> Result<()>) -> Result<()> {
        let _room = gpu.room(Lane::Compute).await?;
        gpu.run(&self.lease, Lane::Compute, &self.after, work).map(drop)
    }

    /// Does the host's work on so many bytes, a stretch at a time.
    pub async fn in_stretches(&self, length: usize, mut work: impl FnMut(std::ops::Range<usize>)) {
        for start in (0..length).step_by(BYTES_A_BREATH) {
            if start > 0 {
                self.node.breathe().await;
            }
            work(start..length.min(start + BYTES_A_BREATH));
        }
    }
}

/// Takes the next place in the device's order now. `work` does the operation, or enqueues it on a GPU.
pub(super) fn submit(
    node: &Rc<Node>,
    engine: &Engine,
    uses: Vec<Use>,
    (after, line): (Event, Line),
    work: impl AsyncFnOnce(&Turn) -> Result<()> + 'static,
) -> Event {
    let (turn, (event, enqueued)) = (engine.turn(uses.clone(), None), Event::pending());
    let (node, gpu) = (node.clone(), engine.gpu.clone());
    actix::spawn(async move {
        let outcome = async {
            let lease = turn.await?;
            let worked = async {
                let after = match (after.fences().await, Use::check_inputs(&uses).and(lease.check())) {
                    (Err(of_events), Err(of_inputs)) => Err(of_events.beside(of_inputs)),
                    (after, inputs) => inputs.and(after),
                };
                work(&Turn { node: node.clone(), gpu, lease: lease.clone(), after: after? }).await
            };
            let outcome =
                worked.await.map_err(|error| node.home.must_be_awaited(error.on_rank(node.home.rank.0), &line));
            lease.name_fences(&line);
            uses.iter().for_each(|used| used.record(outcome.as_ref().err()));
            outcome.map(|()| lease.fences())
        };
        let _set_only_here = enqueued.set(outcome.await.map_err(|error| node.home.must_be_awaited(error, &line)));
    });
    event
}
