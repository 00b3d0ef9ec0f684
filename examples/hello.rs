//! The smallest program: one actor on every rank, and a request from every rank to the first.
//!
//! Each rank prints its place in the order of arrival, which differs from run to run.

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Default)]
struct Counter(u64);

impl Actor for Counter {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "u64")]
struct Add(u64);

impl Handler<Add> for Counter {
    type Result = u64;
    fn handle(&mut self, Add(n): Add, _: &mut Context<Self>) -> u64 {
        self.0 += n;
        self.0
    }
}

remote!(Counter: Add);

fn main() -> ranktor::Result<()> {
    ranktor::run(async |world| {
        let counters = Group::new(&world, "counters", Counter::default())?; // one on every rank
        let seen = counters.on(0).send(Add(1)).await?;
        println!("rank {} of {} came in at {seen}", world.rank(), world.size());
        Ok(())
    })
}
