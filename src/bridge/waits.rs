//! Gathers what the rank waits for from the bridge's tables, for stall reports.

use std::collections::BTreeMap;

use super::outbound::Waiter;
use super::state::Bridge;
use super::wire::ActorId;
use crate::observe::{Relevance, Stamp, Wait};

/// Tells what an array's elements are busy with. It is given the time since which a wave has waited for this rank, if
/// one does, and must not use the bridge.
pub(crate) type Reporter = Box<dyn Fn(Option<u64>) -> Vec<Wait>>;

impl Bridge {
    /// The waits that began by `latest`, on the clock of waits.
    pub fn waits(&self, latest: u64) -> Vec<Wait> {
        let mut waits: Vec<_> = self.mail.waits(latest).chain(self.channels.waits(latest)).collect();
        waits.extend(self.requests_waiting(latest));
        waits.extend(self.wanting_credit(latest));
        waits.extend(self.quiet_waiting());
        waits.extend(self.drain_waiting());
        waits.extend(self.work_in_hand(self.waves.is_due().then_some(self.wave_moved).or(self.drain.blocking())));
        waits.retain(|wait| wait.since <= latest);
        waits
    }

    pub fn add_reporter(&mut self, array: ActorId, reporter: impl Fn(Option<u64>) -> Vec<Wait> + 'static) {
        self.reporters.insert(array, Box::new(reporter));
    }

    /// Why a drain has not ended here. Each completes "rank 3 ...".
    pub fn drain_obstacles(&self) -> Vec<String> {
        let work = self.work_in_hand(Some(0)).into_iter().filter(|wait| wait.relevance == Relevance::Cause);
        let traffic = self.last_sent().map(|last| format!("has actors that go on sending{last}"));
        work.map(|wait| wait.text).chain(traffic).collect()
    }

    /// What keeps the rank from being idle. Most of it is worth a warning only while a wave waits for this rank, as
    /// it has since `blocking`.
    fn work_in_hand(&self, blocking: Option<u64>) -> Vec<Wait> {
        let mut waits = Vec::from_iter(self.handle.notes.waits(blocking));
        waits.extend(self.reporters.values().flat_map(|reporter| reporter(blocking)));
        for lodging in self.lodgings.values().filter(|lodging| lodging.inbox.is_awake()) {
            let Some(name) = lodging.tenant.type_name() else { continue };
            waits.extend(lodging.inbox.unfinished.saturation(format_args!("`{name}`")).or_else(|| {
                let text = format!("is not quiet: `{name}` is in `ctx.wait`, or has messages left");
                Some(Wait { text, since: blocking?, relevance: Relevance::Cause })
            }));
        }
        waits
    }

    /// For a rank that is known to be stuck.
    pub fn all_waits(&self) -> Vec<Wait> {
        let mut waits = self.waits(u64::MAX);
        waits.extend(self.watching());
        if waits.is_empty() {
            let text = "waits for something that is not ranktor's, such as a channel or a timer".into();
            waits.push(Wait { text, since: 0, relevance: Relevance::Cause });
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
            Some(Wait::new("calls `stopped`", stamp, self.describe(to)).with_relevance(Relevance::Expected))
        })
    }

    /// A busy job may take any time to become quiet. Only the rank where a wave stands still has something to tell.
    fn quiet_waiting(&self) -> Option<Wait> {
        self.awaiting_quiet.front().map(|(caller, _)| Wait {
            text: format!("{caller}, and waits until the job is quiet"),
            since: self.wave_moved,
            relevance: Relevance::Expected,
        })
    }
}

/// Of those who have not given up.
fn first_waiting<'a>(mut waiters: impl Iterator<Item = &'a Waiter>) -> Option<Stamp> {
    waiters.find(|waiter| !waiter.has_left()).map(|waiter| waiter.stamp)
}
