//! The collective that freezes actors for a checkpoint. `bridge/drain.rs` explains the protocol.

use std::rc::Rc;
use std::time::Duration;

use humantime::format_duration;
use tokio::time::{Instant, timeout};

use super::call::{Call, Collective};
use crate::base::{Error, Rank, Result, Site, error};
use crate::bridge::{ActorId, Bridge, Gates, Verdict};
use crate::rank::{RankState, World};

/// The gates stay closed for this long at first, and then twice as long each time.
const FIRST_PERIOD: Duration = Duration::from_millis(50);
/// Between closed periods the gates are open for the last period divided by this.
const OPEN_DIVISOR: u32 = 4;
/// An error lists at most this many causes.
const MAX_CAUSES: usize = 8;

/// A guard during whose life the frozen actors are not run, and messages sent on their rank are held.
pub(crate) struct Frozen(Rc<RankState>);

impl Drop for Frozen {
    fn drop(&mut self) {
        let ended = self.0.with_bridge(|bridge| bridge.drain.end(&mut bridge.outbound));
        drop(ended);
    }
}

impl World {
    /// Completes when these actors are frozen and no message is in flight in the whole job. Fails once `limit` has
    /// passed since `start`.
    pub(crate) fn freeze(
        &self,
        actors: Vec<ActorId>,
        site: Site,
        start: Instant,
        limit: Duration,
    ) -> Collective<Frozen> {
        Call::at(self, "drains actors for a checkpoint".into(), site).start(async move |call| {
            call.check_whole_job("a checkpoint of actors", "take")?;
            let rank_state = &call.rank_state;
            let frozen = rank_state.bridge().drain.reserve().map(|()| Frozen(rank_state.clone()));
            call.barrier(frozen.as_ref().map(drop).map_err(Clone::clone)).await?;
            let verdict = rank_state
                .with_bridge(|Bridge { drain, outbound, inbound, .. }| drain.begin(outbound, inbound, &actors, site));
            let has_drained = match call.rank() {
                Rank::ROOT => cycle_gates(rank_state, verdict, limit.saturating_sub(start.elapsed())).await?,
                _ => verdict.await.map_err(|_| Error::ended())?,
            };
            if has_drained { frozen } else { Err(explain(call, limit).await?) }
        })
    }
}

/// Opens and closes the gates from rank 0 until the verdict arrives, and returns it. Abandons the drain once no time is
/// `left`.
async fn cycle_gates(rank_state: &RankState, mut verdict: Verdict, mut left: Duration) -> Result<bool> {
    let set_gates = |gates| rank_state.with_bridge(|bridge| bridge.drain.set_gates(&mut bridge.outbound, gates));
    let mut closed = FIRST_PERIOD;
    loop {
        // `timeout` polls the verdict first, so no control message is sent after the verdict.
        if let Ok(verdict) = timeout(closed.min(left), &mut verdict).await {
            return Ok(verdict.unwrap_or(false));
        }
        let open = closed / OPEN_DIVISOR;
        left = left.saturating_sub(closed + open);
        if left.is_zero() {
            set_gates(Gates::Abandoned);
            return verdict.await.map_err(|_| Error::ended());
        }
        set_gates(Gates::Open);
        tokio::time::sleep(open).await;
        set_gates(Gates::Closed);
        closed = closed.saturating_mul(2);
    }
}

async fn explain(call: &Call, limit: Duration) -> Result<Error> {
    let rank = call.rank_state.handle.rank;
    let own = call.rank_state.bridge().drain_obstacles().into_iter().map(|cause| format!("\n  rank {rank} {cause}"));
    let join = |lower: Vec<String>, higher| lower.into_iter().chain(higher).take(MAX_CAUSES).collect();
    let causes = call.merge(Ok(own.take(MAX_CAUSES).collect()), join).await?.concat();
    Ok(error!(
        Stall,
        "the actors have not finished with their messages in {}, so no checkpoint of them is consistent; await `quiet` \
         first, or raise `Checkpoints::timeout`{}{causes}",
        format_duration(limit),
        if causes.is_empty() { "" } else { ":" }
    ))
}
