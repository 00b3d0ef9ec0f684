//! The actor that takes the messages for a rank's entities, and schedules them.

use std::collections::HashMap;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use actix::{Actor, Addr, AsyncContext, Context, Message, WrapFuture};
use serde::{Deserialize, Serialize};

use super::inbox::QueuedMessage;
use super::table::{EntityTable, IDLE_SWEEPS};
use crate::bridge::{Parcel, decode};
use crate::remote::{Delivery, Remote, Wake};

/// Wraps a message of the type `M`. It travels under that message's method, and gets that message's reply.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct ForEntity<M> {
    pub key: String,
    pub parcel: Parcel,
    #[serde(skip)]
    pub message: PhantomData<fn(M)>,
}

impl<M: Message> Message for ForEntity<M> {
    type Result = M::Result;
}

pub(super) struct EntitiesActor {
    pub table: Rc<EntityTable>,
    pub idle_after: Duration,
}

impl Actor for EntitiesActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let table = self.table.clone();
        let period = (self.idle_after / IDLE_SWEEPS.into()).max(Duration::from_millis(1));
        let sweeps = async move {
            loop {
                table.has_live.notified().await;
                tokio::time::sleep(period).await;
                while table.sweep() {
                    tokio::time::sleep(period).await;
                }
            }
        };
        context.spawn(sweeps.into_actor(self));
        let table = self.table.clone();
        context.spawn(async move { table.widen_stalled_queues().await }.into_actor(self));
        let table = self.table.clone();
        let scheduler = poll_fn(move |cx| {
            table.run_due(cx.waker());
            Poll::Pending
        });
        context.spawn(scheduler.into_actor(self));
    }
}

/// Stops the entities while their rank still runs.
impl Drop for EntitiesActor {
    fn drop(&mut self) {
        self.table.replace(HashMap::new());
    }
}

impl Remote for EntitiesActor {
    fn dispatch(&mut self, _: &mut Context<Self>, delivery: &mut Delivery<'_>) {
        let wrapped = decode::<ForEntity<()>>(delivery.record, delivery.attachments.take());
        let ForEntity { key, parcel, .. } = wrapped.expect("ranktor's own types can be deserialised");
        self.table.sort(key, QueuedMessage::new(delivery, parcel));
    }

    fn wake(_: &Addr<Self>, _: Wake) {}
}
