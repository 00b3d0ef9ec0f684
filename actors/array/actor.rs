//! The actor that holds an array's elements on one rank. It sorts their messages into their inboxes, and schedules
//! them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use actix::{Actor, AsyncContext, Context, Handler, Message, ResponseFuture, WrapFuture};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::element::ArrayElement;
use super::inbox::{ArrayShared, QueuedMessage, SharedMessage};
use crate::actors::multicast::{Acknowledgement, ElementAddresses, ElementMulticast, expect_reply};
use crate::base::{Error, Rank, Result, error, line_of};
use crate::bridge::{Address, Backpressure, Claim, ForElement, Header, Outgoing, Parcel, Waiter};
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

    fn run_elements(&self, cx: &mut std::task::Context<'_>) {
        self.wake_saturated();
        self.run_queue.run(&self.common.rank_state, cx.waker(), |index, now| {
            self.elements.borrow_mut().get_mut(&index).map_or(now, |element| element.run(&self.common, now))
        });
    }
}

pub(crate) struct ArrayActor(pub Rc<LocalElements>);

impl Actor for ArrayActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let local_elements = self.0.clone();
        let scheduler = poll_fn(move |cx| {
            local_elements.run_elements(cx);
            Poll::Pending
        });
        context.spawn(scheduler.into_actor(self));
    }
}

/// Breaks a reference cycle, since an element may hold a handle on its array.
impl Drop for ArrayActor {
    fn drop(&mut self) {
        drop(self.0.elements.take());
    }
}

impl Message for ForElement {
    type Result = ();
}

/// A request whose reply proves that all earlier messages of its flow have arrived.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub(crate) struct Flush;

crate::remote!(ArrayActor: ForElement, ElementMulticast, Flush);
const _: () = assert!(<ArrayActor as crate::Accepts<ElementMulticast>>::METHOD == ElementMulticast::METHOD);

impl Handler<ForElement> for ArrayActor {
    type Result = ();

    fn handle(&mut self, ForElement { index, sender, via, is_urgent, parcel }: ForElement, _: &mut Context<Self>) {
        let request = Header::of(&parcel.record).request();
        let post = Rc::new(SharedMessage { sender, parcel, is_multicast: false, is_urgent, _taken: None });
        self.0.sort(index, QueuedMessage { post, request }, Some(via));
    }
}

impl Handler<ElementMulticast> for ArrayActor {
    type Result = ResponseFuture<Result<Option<Parcel>>>;

    fn handle(&mut self, multicast: ElementMulticast, _: &mut Context<Self>) -> Self::Result {
        let ElementMulticast { indices, parcel, acknowledgement } = multicast;
        let Some(parcel) = parcel else { return Box::pin(async { Ok(None) }) };
        let rank_state = self.0.common.rank_state.clone();
        let actor = self.0.common.layout.actor;
        let method = Header::of(&parcel.record).method;
        let (_taken, taken) = (acknowledgement == Acknowledgement::Progress).then(oneshot::channel).unzip();
        let sender = rank_state.handle.rank;
        let mut awaited = Vec::new();
        let post = Rc::new(SharedMessage { sender, parcel, is_multicast: true, is_urgent: false, _taken });
        let ask = || expect_reply(&rank_state, Address::new(sender, actor));
        for index in indices.iter() {
            let (request, reply) = (acknowledgement == Acknowledgement::Replies).then(ask).unzip();
            awaited.extend(reply);
            self.0.sort(index, QueuedMessage { post: post.clone(), request }, None);
        }
        Box::pin(async move {
            if let Some(taken) = taken {
                let _always_dropped = taken.await;
            }
            let mut replies = Vec::with_capacity(awaited.len());
            for reply in awaited {
                replies.push(reply.await.map_err(|_| Error::ended())?);
            }
            rank_state.fold(actor, method, replies.into_iter().collect::<Result<_>>()?)
        })
    }
}

impl Handler<Flush> for ArrayActor {
    type Result = ();

    fn handle(&mut self, Flush: Flush, _: &mut Context<Self>) {}
}
