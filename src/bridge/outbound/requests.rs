//! The requests of this rank that have no reply yet.

use std::collections::BTreeMap;

use slab::Slab;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::flow::Backpressure;
use crate::base::{Result, Site};
use crate::bridge::address::{Address, RequestId};
use crate::bridge::codec::Parcel;
use crate::bridge::status::RankStatus;
use crate::observe::{Activity, Stamp, Wait};

/// Where the reply to a request goes.
pub(crate) type Answer = oneshot::Sender<Result<Parcel>>;

struct Request {
    answer: Answer,
    message: Outgoing,
    stamp: Stamp,
    /// The start of the request's span, if the rank is recorded.
    start: Option<Instant>,
}

/// What the bridge needs to know about a message besides its bytes.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing {
    pub to: Address,
    pub type_name: &'static str,
    pub backpressure: Backpressure,
}

#[derive(Default)]
pub(crate) struct Requests(Slab<Request>);

impl Requests {
    pub fn add(&mut self, status: &RankStatus, message: Outgoing, answer: Answer, site: Site) -> RequestId {
        let request = Request { answer, message, stamp: status.clock.stamp(site), start: status.start_span() };
        RequestId(self.0.insert(request) as u32)
    }

    pub fn answer(&mut self, status: &RankStatus, request: RequestId, reply: Result<Parcel>) {
        let Request { answer, message, start, .. } = self.0.remove(request.0 as usize);
        status.end_span(start, Activity::Wait, format_args!("the reply to {}", message.type_name));
        let _may_have_left = answer.send(reply);
    }

    pub fn is_abandoned(&self, request: RequestId) -> bool {
        self.0[request.0 as usize].answer.is_closed()
    }

    /// There may be millions of requests, so those with the same destination, type and call site are reported once.
    pub fn waits(&self, latest: u64, describe: impl Fn(Address) -> String) -> impl Iterator<Item = Wait> {
        let mut alike = BTreeMap::new();
        for (_, request) in self.0.iter().filter(|(_, request)| request.stamp.since <= latest) {
            if !request.answer.is_closed() {
                let key = (request.message.to, request.message.type_name, request.stamp.site);
                let stamp = alike.entry(key).or_insert(request.stamp);
                stamp.since = stamp.since.min(request.stamp.since);
            }
        }
        alike.into_iter().map(move |((to, name, _), stamp)| {
            Wait::new(format_args!("sends `{name}`"), stamp, format_args!("the reply from {}", describe(to)))
        })
    }
}
