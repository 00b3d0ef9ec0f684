//! Gathers what the rank waits for from the bridge's tables, for stall reports.

use std::collections::BTreeMap;

use super::Bridge;
use super::flow::Waiter;
use crate::observe::{Stamp, Wait, Weight};

impl Bridge {
    /// The waits that began by `latest`, on the clock of waits.
    pub fn waits(&self, latest: u64) -> Vec<Wait> {
        let mut waits: Vec<_> = self.mail.waits(latest).chain(self.channels.waits(latest)).collect();
        waits.extend(self.requests_waiting(latest));
        waits.extend(self.wanting_credit(latest));
        waits.extend(self.quiet_waiting());
        waits.extend(self.home.notes.waits(self.waves.is_due().then_some(self.wave_moved)));
        waits.retain(|wait| wait.since <= latest);
        waits
    }

    /// For a rank that is known to be stuck.
    pub fn all_waits(&self) -> Vec<Wait> {
        let mut waits = self.waits(u64::MAX);
        waits.extend(self.watching());
        if waits.is_empty() {
            let text = "waits for something that is not ranktor's, such as a channel or a timer".into();
            waits.push(Wait { text, since: 0, weight: Weight::Telling });
        }
        waits
    }

    /// There may be millions, so those alike are told once.
    fn requests_waiting(&self, latest: u64) -> impl Iterator<Item = Wait> {
        let mut alike = BTreeMap::new();
        for (_, request) in self.requests.iter().filter(|(_, request)| request.stamp.since <= latest) {
            if !request.answer.is_closed() {
                let key = (request.message.to, request.message.type_name, request.stamp.site);
                let stamp = alike.entry(key).or_insert(request.stamp);
                stamp.since = stamp.since.min(request.stamp.since);
            }
        }
        alike.into_iter().map(|((to, name, _), stamp)| {
            Wait::new(format_args!("sends `{name}`"), stamp, format_args!("the reply from {}", self.describe(to)))
        })
    }

    fn wanting_credit(&self, latest: u64) -> impl Iterator<Item = Wait> {
        self.flows.iter().filter_map(move |&(to, ref flow)| {
            let stamp = first_waiting(flow.wanting_credit()).filter(|stamp| stamp.since <= latest)?;
            Some(Wait::new("has more to send", stamp, format_args!("credit from {}", self.describe(to))))
        })
    }

    fn watching(&self) -> impl Iterator<Item = Wait> {
        self.flows.iter().filter_map(|&(to, ref flow)| {
            let stamp = first_waiting(flow.watchers())?;
            Some(Wait::new("calls `stopped`", stamp, self.describe(to)).weighing(Weight::Expected))
        })
    }

    /// A busy job may take any time to become quiet. Only the rank where a wave stands still has something to tell.
    fn quiet_waiting(&self) -> impl Iterator<Item = Wait> {
        let own = self.awaiting_quiet.front().map(|(caller, _)| Wait {
            text: format!("{caller}, and waits until the job is quiet"),
            since: self.wave_moved,
            weight: Weight::Expected,
        });
        let busy =
            self.lodgings.values().take_while(|_| self.waves.is_due()).filter(|lodging| lodging.inbox.is_awake());
        own.into_iter().chain(busy.filter_map(|lodging| lodging.tenant.type_name()).map(|name| Wait {
            text: format!("is not quiet: `{name}` is in `ctx.wait`, or has messages left"),
            since: self.wave_moved,
            weight: Weight::Telling,
        }))
    }
}

/// Of those who have not given up.
fn first_waiting<'a>(mut waiters: impl Iterator<Item = &'a Waiter>) -> Option<Stamp> {
    waiters.find(|waiter| !waiter.tell.is_closed()).map(|waiter| waiter.stamp)
}
