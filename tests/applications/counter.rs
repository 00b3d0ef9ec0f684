//! An actor that adds numbers up, in each of the ways that a handler can.

use std::collections::BTreeMap;

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::sleep_ms;

#[derive(Default, Serialize, Deserialize)]
pub struct Counter {
    pub total: u64,
    /// The number that is due from each rank.
    due: BTreeMap<usize, u64>,
    /// The number of messages that this instance has handled.
    #[serde(skip)]
    handled: u64,
}

impl Actor for Counter {
    type Context = Context<Self>;
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum How {
    AtOnce,
    /// Adds at once, and replies from a future.
    Future,
    /// Adds in a future of the context.
    Later,
    /// Adds within `ctx.wait`.
    Atomic,
    ThenStop,
    ThenPanic,
    LaterThenStop,
    LaterThenPanic,
}

pub const SOUND: [How; 5] = [How::AtOnce, How::Future, How::Later, How::Atomic, How::ThenStop];

macro_rules! handlers {
    ($($message:ident($($field:ty),*) -> $reply:ty as $result:ty = $body:expr;)+) => {$(
        #[derive(Serialize, Deserialize)]
        pub struct $message($(pub $field),*);

        impl Message for $message {
            type Result = $reply;
        }

        impl Handler<$message> for Counter {
            type Result = $result;

            fn handle(&mut self, message: $message, context: &mut Context<Self>) -> $result {
                let body: fn(&mut Self, $message, &mut Context<Self>) -> $result = $body;
                self.handled += 1;
                body(self, message, context)
            }
        }
    )+};
}

impl Counter {
    fn add(&mut self, amount: u64, how: How, context: &mut Context<Self>) -> u64 {
        self.total += amount;
        assert!(!matches!(how, How::ThenPanic | How::LaterThenPanic), "as told");
        if matches!(how, How::ThenStop | How::LaterThenStop) {
            context.stop();
        }
        self.total
    }
}

handlers! {
    AddNow(u64, How) -> u64 as u64 = |counter, AddNow(amount, how), context| counter.add(amount, how, context);
    AddInFuture(u64) -> u64 as ResponseFuture<u64> = |counter, AddInFuture(amount), context| {
        let total = counter.add(amount, How::Future, context);
        Box::pin(async move {
            sleep_ms(1).await;
            total
        })
    };
    AddLater(u64, How) -> u64 as ResponseActFuture<Counter, u64> = |counter, AddLater(amount, how), _| {
        Box::pin(sleep_ms(1).into_actor(counter).map(move |(), counter, context| counter.add(amount, how, context)))
    };
    AddAtomic(u64) -> u64 as AtomicResponse<Counter, u64> = |counter, AddAtomic(amount), _| {
        let add = move |(), counter: &mut Counter, context: &mut _| counter.add(amount, How::Atomic, context);
        AtomicResponse::new(Box::pin(sleep_ms(1).into_actor(counter).map(add)))
    };
    AddByNotice(u64) -> () as () = |_, AddByNotice(amount), context| context.notify(AddNow(amount, How::AtOnce));
    Numbered(usize, u64) -> () as () = |counter, Numbered(rank, number), _| {
        let due = counter.due.entry(rank).or_default();
        assert_eq!(number, *due, "from rank {rank}");
        *due += 1;
        counter.total += 1;
    };
    Total() -> u64 as u64 = |counter, _, _| counter.total;
    Handled() -> u64 as u64 = |counter, _, _| counter.handled;
}

remote!(Counter: AddNow, AddInFuture, AddLater, AddAtomic, AddByNotice, Numbered, Total, Handled);

/// Returns the new total.
pub fn add(counters: &Entities<Counter>, key: &str, amount: u64, how: How) -> ranktor::Reply<u64> {
    let counter = counters.at(key);
    match how {
        How::AtOnce | How::ThenStop | How::ThenPanic => counter.send(AddNow(amount, how)),
        How::Later | How::LaterThenStop | How::LaterThenPanic => counter.send(AddLater(amount, how)),
        How::Future => counter.send(AddInFuture(amount)),
        How::Atomic => counter.send(AddAtomic(amount)),
    }
}

pub fn counters(idle_ms: u64) -> ranktor::EntitiesBuilder<Counter> {
    Entities::builder("counters", |_| Counter::default()).idle_after(std::time::Duration::from_millis(idle_ms))
}
