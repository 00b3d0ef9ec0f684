//! The actor that holds an array's elements on one rank. It sorts their messages, and gives them turns.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Handler, Message, ResponseFuture, WrapFuture};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::element::{Element, Rota};
use super::mail::{Common, Entry, Post};
use crate::RemoteAddr;
use crate::actors::multicast::members::Indices;
use crate::actors::multicast::{Outcome, Wish};
use crate::bridge::{Address, Claim, ForElement, Header, Outgoing, Parcel, Patience, Waiter};
use crate::error::{Error, Result, error};
use crate::observe::{Wait, Weight, line_of};
use crate::rank::Rank;

/// The rank's other actors go on after so many elements' turns, or so long.
const TURNS: usize = 1024;
const TIME: Duration = Duration::from_micros(200);
/// A stall report names this many elements of an array on each rank.
const REPORTED: usize = 3;

pub(super) struct Stock {
    pub common: Rc<Common>,
    pub rota: Arc<Rota>,
    pub elements: RefCell<BTreeMap<usize, Element>>,
    /// Keeps the name taken until the array is closed.
    pub claim: Cell<Option<Rc<Claim>>>,
}

impl Stock {
    /// See [`Mail::push`](super::mail::Mail::push). A message for an element that lives elsewhere is passed on.
    pub fn sort(&self, index: usize, entry: Entry, from: Option<Rank>) {
        let Common { node, layout, .. } = &*self.common;
        if let Some(element) = self.elements.borrow().get(&index) {
            return element.take(entry, from);
        }
        let message =
            Outgoing { to: layout.address(index), type_name: "a message to pass on", patience: Patience::Unlimited };
        let passed = match index < layout.length {
            true => node.bridge().pass_on(message, entry.post.sender, &mut entry.letter()),
            false => Err(error!(Invalid, "{} has no element {index}: it has only {}", layout.label, layout.length)),
        };
        match (passed, entry.request) {
            (Ok(has_left), _) => {
                from.filter(|_| !has_left).into_iter().for_each(|from| self.hold_back(from, message.to))
            }
            (Err(error), Some(request)) => node.bridge().reply(entry.post.sender, request, Err(error)),
            (Err(error), None) => node.home.fail(error),
        }
    }

    /// Has a sender pause an element until what is being passed on to it has left.
    fn hold_back(&self, sender: Rank, element: Address) {
        let node = self.common.node.clone();
        let (waiter, told) = Waiter::new(&node.home, Location::caller());
        node.bridge().after_backlog(element, waiter).expect("a message for it is queued");
        node.bridge().send_pause(sender, element, true);
        actix::spawn(async move {
            if told.await.is_ok() {
                node.bridge().send_pause(sender, element, false);
            }
        });
    }

    /// What the elements are busy with, for a stall report. A wave has waited for this rank since `blocking`.
    pub fn waits(&self, blocking: Option<u64>) -> Vec<Wait> {
        let Common { layout, element_type, unfinished, saturated, closing, .. } = &*self.common;
        let name = |&index: &usize| format!("element {index} of {} (a `{}`)", layout.label, element_type.name);
        let mut waits =
            Vec::from_iter(saturated.borrow().0.first().and_then(|index| unfinished.saturation(name(index))));
        let (deed, since) = match (closing.get(), blocking) {
            (Some(stamp), _) => (format!("closes an array at {}", line_of(stamp.site)), stamp.since),
            (None, Some(since)) => ("is not quiet".into(), since),
            (None, None) => return waits,
        };
        if let Some(elements) = self.elements.try_borrow().ok().filter(|_| self.common.is_at_work()) {
            let busy = elements.iter().filter_map(|(index, element)| Some((index, element.mail.describe_work()?)));
            let wait = |(index, work)| Wait {
                text: format!("{deed}: {} {work}", name(index)),
                since,
                weight: Weight::Telling,
            };
            waits.extend(busy.take(REPORTED).map(wait));
        }
        waits
    }

    fn wake_saturated(&self) {
        let (indices, ended) = &mut *self.common.saturated.borrow_mut();
        if !indices.is_empty() && self.common.unfinished.ended() != *ended {
            let elements = self.elements.borrow();
            std::mem::take(indices).iter().filter_map(|index| elements.get(index)).for_each(Element::wake);
        }
    }

    fn give_turns(&self, cx: &mut std::task::Context<'_>) {
        self.wake_saturated();
        let mut clock = None;
        for _ in 0..TURNS {
            let Some(index) = self.rota.next(cx.waker()) else { return };
            let (start, now) = clock.get_or_insert_with(|| (Instant::now(), Instant::now()));
            *now = self.elements.borrow_mut().get_mut(&index).map_or(*now, |element| element.run(*now));
            if *now - *start > TIME {
                break;
            }
        }
        // tokio would run this task again before it looks at timers and at the bridge.
        self.common.node.poll();
        cx.waker().wake_by_ref();
    }
}

impl Entry {
    fn direct(sender: Rank, letter: Parcel) -> Self {
        let request = Header::of(&letter.record).request();
        Self { post: Rc::new(Post { sender, letter, is_multicast: false, _taken: None }), request }
    }
}

pub(super) struct Shelf(pub Rc<Stock>);

impl Actor for Shelf {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let stock = self.0.clone();
        let turns = poll_fn(move |cx| {
            stock.give_turns(cx);
            Poll::Pending
        });
        context.spawn(turns.into_actor(self));
    }
}

/// An element may hold a handle on its array.
impl Drop for Shelf {
    fn drop(&mut self) {
        drop(self.0.elements.take());
    }
}

impl Message for ForElement {
    type Result = ();
}

/// A multicast, from this rank's router. With no letter it only asks whether all before it has arrived.
#[derive(Serialize, Deserialize)]
pub(in crate::actors::multicast) struct ForMany {
    pub indices: Indices,
    pub letter: Option<Parcel>,
    pub wish: Wish,
}

impl Message for ForMany {
    type Result = Result<Option<Parcel>>;
}

/// Its answer tells that all before it has arrived.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub(super) struct Flush;

crate::remote!(Shelf: ForElement, ForMany, Flush);

/// Gives an outcome unless the wish is for nothing.
pub(in crate::actors::multicast) fn hand_out(shelf: Address, many: ForMany) -> Option<Outcome> {
    let shelf = RemoteAddr::<Shelf>::new(shelf);
    if many.wish == Wish::Nothing {
        shelf.forward(many);
        return None;
    }
    let reply = shelf.forward_request(many);
    Some(Box::pin(async { reply.await? }))
}

impl Handler<ForElement> for Shelf {
    type Result = ();

    fn handle(&mut self, ForElement { index, sender, via, letter }: ForElement, _: &mut Context<Self>) {
        self.0.sort(index, Entry::direct(sender, letter), Some(via));
    }
}

impl Handler<ForMany> for Shelf {
    type Result = ResponseFuture<Result<Option<Parcel>>>;

    fn handle(&mut self, ForMany { indices, letter, wish }: ForMany, _: &mut Context<Self>) -> Self::Result {
        let Some(letter) = letter else { return Box::pin(async { Ok(None) }) };
        let (node, actor, method) =
            (self.0.common.node.clone(), self.0.common.layout.actor, Header::of(&letter.record).method);
        let ((_taken, taken), sender, mut awaited) =
            ((wish == Wish::Progress).then(oneshot::channel).unzip(), node.home.rank, Vec::new());
        let post = Rc::new(Post { sender, letter, is_multicast: true, _taken });
        let message =
            Outgoing { to: Address { rank: sender, actor }, type_name: "a multicast", patience: Patience::Unlimited };
        for index in indices.iter() {
            let request = (wish == Wish::Replies).then(|| {
                let (answer, reply) = oneshot::channel();
                awaited.push(reply);
                node.bridge().expect_reply(message, answer, Location::caller())
            });
            self.0.sort(index, Entry { post: post.clone(), request }, None);
        }
        Box::pin(async move {
            if let Some(taken) = taken {
                let _always_dropped = taken.await;
            }
            let mut replies = Vec::with_capacity(awaited.len());
            for reply in awaited {
                replies.push(reply.await.map_err(|_| Error::ended())?);
            }
            node.fold(actor, method, replies.into_iter().collect::<Result<_>>()?)
        })
    }
}

impl Handler<Flush> for Shelf {
    type Result = ();

    fn handle(&mut self, Flush: Flush, _: &mut Context<Self>) {}
}
