//! An array's elements on one rank: sorts their messages into their inboxes, and schedules them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

use super::element::ArrayElement;
use super::inbox::{ArrayShared, QueuedMessage};
use crate::actors::multicast::ElementAddresses;
use crate::base::{Rank, error, line_of};
use crate::bridge::{Address, Backpressure, Claim, Outgoing, Waiter};
use crate::observe::{Relevance, Wait};
use crate::remote::RunQueue;

/// A stall report names at most this many elements of an array on each rank.
const REPORTED: usize = 3;

pub(crate) struct LocalElements {
    pub common: Rc<ArrayShared>,
    pub run_queue: Arc<RunQueue>,
    pub elements: RefCell<BTreeMap<usize, ArrayElement>>,
    /// Keeps the name taken until the array is closed.
    pub claim: Cell<Option<Rc<Claim>>>,
}

impl LocalElements {
    /// Queues a message for its element, or forwards it if the element lives elsewhere. For `from`, see
    /// [`ElementInbox::push`](super::inbox::ElementInbox::push).
    pub fn sort(&self, index: usize, entry: QueuedMessage, from: Option<Rank>) {
        let ArrayShared { rank_state, layout, .. } = &*self.common;
        if let Some(element) = self.elements.borrow().get(&index) {
            return element.take(entry, from);
        }
        let to = layout.address(index).urgent_if(entry.is_urgent());
        let message = Outgoing { to, type_name: "a message to pass on", backpressure: Backpressure::Unlimited };
        let passed = match index < layout.length {
            true => rank_state.bridge().outbound.pass_on(message, entry.post.sender, &mut entry.parcel()),
            false => Err(error!(Invalid, "{} has no element {index}: it has only {}", layout.label, layout.length)),
        };
        match (passed, entry.request) {
            (Ok(false), _) if let Some(from) = from => self.pause_sender(from, to),
            (Ok(_), _) => {}
            (Err(error), Some(request)) => rank_state.bridge().outbound.reply(entry.post.sender, request, Err(error)),
            (Err(error), None) => rank_state.handle.fail(error),
        }
    }

    /// Makes `sender` pause its messages to an element, until those that this rank is forwarding to it have left.
    fn pause_sender(&self, sender: Rank, element: Address) {
        let rank_state = self.common.rank_state.clone();
        let (waiter, forwarded) = Waiter::new(&rank_state.handle, Location::caller());
        rank_state.bridge().outbound.after_backlog(element, waiter).expect("a message for it is queued");
        rank_state.bridge().outbound.send_pause(sender, element, true);
        actix::spawn(async move {
            if forwarded.await.is_ok() {
                rank_state.bridge().outbound.send_pause(sender, element, false);
            }
        });
    }

    /// Lists what the elements are busy with, for a stall report. `blocking` is the time since which a quiescence wave
    /// has waited for this rank, if one does.
    pub fn waits(&self, blocking: Option<u64>) -> Vec<Wait> {
        let ArrayShared { layout, element_type, unfinished, saturated, closing, .. } = &*self.common;
        let name = |&index: &usize| format!("element {index} of {} (a `{}`)", layout.label, element_type.name);
        let mut waits =
            Vec::from_iter(saturated.borrow().0.first().and_then(|index| unfinished.saturation(name(index))));
        let (action, since) = match (closing.get(), blocking) {
            (Some(stamp), _) => (format!("closes an array at {}", line_of(stamp.site)), stamp.since),
            (None, Some(since)) => ("is not quiet".into(), since),
            (None, None) => return waits,
        };
        if let Some(elements) = self.elements.try_borrow().ok().filter(|_| self.common.is_at_work()) {
            let busy = elements.iter().filter_map(|(index, element)| Some((index, element.inbox().describe_work()?)));
            let texts = busy.take(REPORTED).map(|(index, work)| format!("{action}: {} {work}", name(index)));
            waits.extend(texts.map(|text| Wait { text, since, relevance: Relevance::Cause }));
        }
        waits
    }

    fn wake_saturated(&self) {
        let (indices, ended) = &mut *self.common.saturated.borrow_mut();
        if !indices.is_empty() && self.common.unfinished.ended() != *ended {
            let elements = self.elements.borrow();
            std::mem::take(indices).iter().filter_map(|index| elements.get(index)).for_each(ArrayElement::wake);
        }
    }

    pub fn run_elements(&self, cx: &mut std::task::Context<'_>) {
        self.wake_saturated();
        self.run_queue.run(&self.common.rank_state, cx.waker(), |index, now| {
            self.elements.borrow_mut().get_mut(&index).map_or(now, |element| element.run(&self.common, now))
        });
    }
}
