//! The actor that receives the messages for an array's elements on one rank.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use actix::{Actor, AsyncContext, Context, Handler, Message, Response, WrapFuture};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::fan_out::FanOut;
use super::inbox::{QueuedMessage, SharedMessage};
use super::local_elements::LocalElements;
use crate::actors::multicast::{Acknowledgement, ElementMulticast};
use crate::base::{Error, Result};
use crate::bridge::{ForElement, Header, Parcel};
use crate::remote::run_future_as_handler;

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
    type Result = Response<Result<Option<Parcel>>>;

    /// The actor takes no further message until every element has this one, which keeps their order.
    fn handle(&mut self, multicast: ElementMulticast, context: &mut Context<Self>) -> Self::Result {
        let ElementMulticast { indices, parcel, acknowledgement } = multicast;
        let Some(parcel) = parcel else { return Response::reply(Ok(None)) };
        let local_elements = self.0.clone();
        let common = &local_elements.common;
        let (_taken, taken) = (acknowledgement == Acknowledgement::Progress).then(oneshot::channel).unzip();
        let handle = &self.0.common.rank_state.handle;
        let sender = handle.rank;
        let post = SharedMessage { sender, parcel, is_multicast: true, is_urgent: false, _taken };
        let mut fan_out = FanOut::new(common, post, indices, acknowledgement == Acknowledgement::Replies);
        // An urgent message must be able to overtake the multicast at any element.
        if common.element_type.has_urgent() {
            fan_out.queue_all(&local_elements);
        }
        let (finished, replies) = oneshot::channel();
        let handing = async move {
            poll_fn(|cx| {
                if fan_out.advance(&local_elements) {
                    return Poll::Ready(());
                }
                local_elements.run_elements(cx);
                local_elements.common.rank_state.poll();
                cx.waker().wake_by_ref();
                Poll::Pending
            })
            .await;
            let _may_have_left = finished.send(fan_out.finish(&local_elements.common));
        };
        // If all elements are idle and reply at once, so does this handler, and no task is needed. A trace would
        // then count the elements' time for this handler too.
        let mut handing = Box::pin(handing);
        if handle.is_traced() || handing.as_mut().now_or_never().is_none() {
            context.wait(handing.into_actor(self));
        }
        let mut combined = Box::pin(async move {
            if let Some(taken) = taken {
                let _always_dropped = taken.await;
            }
            match replies.await.map_err(|_| Error::ended())? {
                Some(replies) => replies.combined().await,
                None => Ok(None),
            }
        });
        if let Some(reply) = combined.as_mut().now_or_never() {
            return Response::reply(reply);
        }
        let later = run_future_as_handler(combined, &("ArrayActor", "ElementMulticast"), handle.clone());
        Response::fut(later.map(Result::flatten))
    }
}

impl Handler<Flush> for ArrayActor {
    type Result = ();

    fn handle(&mut self, Flush: Flush, _: &mut Context<Self>) {}
}
