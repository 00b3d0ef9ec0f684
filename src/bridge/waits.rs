//! Gathers what the rank waits for from the parts of the bridge, for stall reports.

use super::state::Bridge;
use crate::observe::{Relevance, Wait};

impl Bridge {
    /// Returns the waits that began no later than `latest`, a time on the rank's `WaitClock`.
    pub fn waits(&self, latest: u64) -> Vec<Wait> {
        let mut waits: Vec<_> = self.collectives.waits(latest).chain(self.channels.waits(latest)).collect();
        waits.extend(self.outbound.waits(latest));
        waits.extend(self.quiescence.waiting());
        waits.extend(self.drain.waiting(&self.outbound));
        waits.extend(self.inbound.waits(self.quiescence.blocking().or(self.drain.blocking())));
        waits.retain(|wait| wait.since <= latest);
        waits
    }

    /// Returns the reasons why a drain has not ended on this rank. Each completes the sentence "rank 3 ...".
    pub fn drain_obstacles(&self) -> Vec<String> {
        let work = self.inbound.waits(Some(0)).into_iter().filter(|wait| wait.relevance == Relevance::Cause);
        let traffic = self.drain.last_sent(&self.outbound).map(|last| format!("has actors that go on sending{last}"));
        work.map(|wait| wait.text).chain(traffic).collect()
    }

    /// Returns every wait, however recent or expected, for a rank that is known to be stuck.
    pub fn all_waits(&self) -> Vec<Wait> {
        let mut waits = self.waits(u64::MAX);
        waits.extend(self.outbound.watching());
        if waits.is_empty() {
            let text = "waits for something that is not ranktor's, such as a channel or a timer".into();
            waits.push(Wait { text, since: 0, relevance: Relevance::Cause });
        }
        waits
    }
}
