//! A published `SyncArbiter`.

use std::sync::{Arc, Barrier};

use actix::{SyncArbiter, SyncContext};
use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::on;

const THREADS: usize = 8;

struct Worker(Arc<Barrier>);

impl Actor for Worker {
    type Context = SyncContext<Self>;
}

/// It is answered only once every thread has one.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "usize")]
struct Meet(usize);

impl Handler<Meet> for Worker {
    type Result = usize;

    fn handle(&mut self, Meet(number): Meet, _: &mut SyncContext<Self>) -> usize {
        self.0.wait();
        number
    }
}

remote!(Worker: Meet);

#[test]
fn all_threads_of_a_pool_handle_requests_at_once() {
    on(&[1, 2]).seeds(0).passes(async |world| {
        let barrier = Arc::new(Barrier::new(THREADS));
        let start = || world.publish(SyncArbiter::start(THREADS, move || Worker(barrier.clone())));
        let pool = world.broadcast(0, (world.rank() == 0).then(start)).await?;
        let count = if world.rank() == world.size() - 1 { 10 * THREADS } else { 0 };
        for (number, reply) in Vec::from_iter((0..count).map(|number| (number, pool.send(Meet(number))))) {
            assert_eq!(reply.await?, number);
        }
        Ok(())
    });
}
