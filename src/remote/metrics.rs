//! Gathers the metrics of all ranks, through an actor on each.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, Context, Handler, Message, MessageResult};
use serde::{Deserialize, Serialize};

use super::built_in::BuiltIn;
use super::handle::Handle;
use super::host::ActorTask;
use super::send::{Origin, RemoteAddr};
use crate::base::{ErrorKind, Rank, Result};
use crate::bridge::{ActorId, Address, Bridge};
use crate::observe::{RankMetrics, prometheus_text};
use crate::rank::{RankHandle, RankState, World};

/// A rank that takes longer is reported as down. Prometheus waits 10 s by default.
const REPLY_WAIT: Duration = Duration::from_secs(5);

struct Reporter(Rc<RankState>);

impl Actor for Reporter {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "RankMetrics")]
struct Report;

impl Handler<Report> for Reporter {
    type Result = MessageResult<Report>;

    fn handle(&mut self, Report: Report, _: &mut Context<Self>) -> Self::Result {
        let Bridge { inbound, outbound, .. } = &*self.0.bridge();
        let mut actors = self.0.handle.meters.read();
        for (actor, length) in inbound.queue_lengths() {
            actors.entry(actor.into()).or_default().queued += length as u64;
        }
        let lost = inbound.lost_messages().iter().map(|(names, &count)| ((names.0.into(), names.1.into()), count));
        let (unsent_bytes, unanswered) = outbound.backlog();
        let traffic = outbound.port.links.traffic();
        MessageResult(RankMetrics { actors, lost: lost.collect(), unsent_bytes, unanswered, traffic })
    }
}

crate::remote!(Reporter: Report);

inventory::submit! {
    BuiltIn {
        actor: ActorId::METRICS,
        start: |rank_state| ActorTask::start(rank_state, ActorId::METRICS, Reporter(rank_state.clone())),
    }
}

fn gather(handle: &Arc<RankHandle>) -> impl Future<Output = Result<String>> + Send + use<> {
    let ask = |rank| {
        let reporter = RemoteAddr::<Reporter>::new(Address::new(Rank(rank), ActorId::METRICS));
        reporter.recipient::<Report>().target.send::<_, RankMetrics>(Origin::Via(handle), &Report).timeout(REPLY_WAIT)
    };
    let replies = Vec::from_iter((0..handle.size).map(ask));
    async move {
        let mut ranks = Vec::new();
        for reply in replies {
            ranks.push(match reply.await {
                Err(error) if error.kind() == ErrorKind::Timeout => None,
                reply => Some(reply?),
            });
        }
        Ok(prometheus_text(&ranks))
    }
}

impl World {
    /// Returns the counters, queue depths and handler times of all ranks of the job, in Prometheus's text format.
    ///
    /// This is not a collective: any rank can call it at any time. A rank that does not answer in 5 s is left out, and
    /// its `ranktor_rank_up` is 0.
    ///
    /// ```
    /// ranktor::run(async |world| {
    ///     assert!(world.metrics().await?.contains("ranktor_rank_up{rank=\"0\"} 1"));
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    pub fn metrics(&self) -> impl Future<Output = Result<String>> + Send + use<> {
        gather(&self.rank_state().handle)
    }
}

impl Handle {
    /// See [`World::metrics`]. Await the future in a tokio runtime with timers.
    pub fn metrics(&self) -> impl Future<Output = Result<String>> + Send + use<> {
        gather(&self.0)
    }
}
