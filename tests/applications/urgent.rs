//! Urgent messages, to each kind of actor.

use std::collections::BTreeMap;

use ranktor::prelude::*;
use ranktor::{Handle, TransportKind};
use serde::{Deserialize, Serialize};

use crate::common::{assert_fails, on, scaled, sleep_ms};

#[derive(Default, Serialize, Deserialize)]
struct Solver {
    /// The number that is due from each rank, among its plain messages and among its urgent ones.
    due: BTreeMap<usize, [u64; 2]>,
    is_cancelled: bool,
}

impl Actor for Solver {
    type Context = Context<Self>;
}

impl Solver {
    fn count(&mut self, rank: usize, kind: usize, number: u64) -> [u64; 2] {
        let due = self.due.entry(rank).or_default();
        assert_eq!(due[kind], number, "from rank {rank}");
        due[kind] += 1;
        *due
    }
}

/// Takes a millisecond, until the solver is cancelled.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "[u64; 2]")]
struct Work(usize, u64, Vec<u8>);

impl Handler<Work> for Solver {
    type Result = MessageResult<Work>;

    fn handle(&mut self, Work(rank, number, _): Work, context: &mut Context<Self>) -> Self::Result {
        if !self.is_cancelled {
            context.wait(sleep_ms(1).into_actor(self));
        }
        MessageResult(self.count(rank, 0, number))
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "[u64; 2]")]
struct Cancel(usize, u64, Vec<u8>);

impl Handler<Cancel> for Solver {
    type Result = MessageResult<Cancel>;

    fn handle(&mut self, Cancel(rank, number, _): Cancel, _: &mut Context<Self>) -> Self::Result {
        self.is_cancelled = true;
        MessageResult(self.count(rank, 1, number))
    }
}

remote!(Solver: Work, #[urgent] Cancel);

/// The work is far more than a flow's credit.
async fn overtakes(
    work: impl Fn(Work) -> ranktor::Reply<[u64; 2]>,
    cancel: impl Fn(Cancel) -> ranktor::Reply<[u64; 2]>,
) -> ranktor::Result<()> {
    const QUEUED: u64 = 2000;
    let last = (0..QUEUED).map(|number| work(Work(0, number, vec![0; 100]))).reduce(|_, last| last).unwrap();
    sleep_ms(3).await;
    let [done, _] = cancel(Cancel(0, 0, Vec::new())).await?;
    assert!(done < QUEUED / 4, "{done} tasks came first");
    assert_eq!(last.await?, [QUEUED, 1]);
    Ok(())
}

#[test]
fn an_urgent_message_overtakes_those_that_are_queued_at_the_sender_and_at_the_actor() {
    on(&[1, 2]).seeds(10).passes(async |world| {
        let last = world.size() - 1;
        let member = Group::new(&world, "group", Solver::default())?.on(last);
        let element = Array::new(&world, "array", 2, |_| Solver::default())?.at(1);
        let entities = Entities::builder("entities", |_| Solver::default()).build(&world)?;
        let arbiter = (world.transport() != TransportKind::Sim).then(Arbiter::new).map(|arbiter| arbiter.handle());
        let elsewhere = Solver::start_in_arbiter(&arbiter.unwrap_or_else(Arbiter::current), |_| Solver::default());
        let own =
            [world.publish(Solver::default().start()), world.publish(elsewhere), world.supervise(Solver::default)];
        let singles = world.broadcast(last, (world.rank() == last).then_some(own)).await?;
        if world.rank() == 0 {
            for solver in singles.into_iter().chain([member, element]) {
                overtakes(|work| solver.send(work), |cancel| solver.recipient().send(cancel)).await?;
            }
            overtakes(|work| entities.at("a").send(work), |cancel| entities.at("a").send(cancel)).await?;
            for solver in singles.into_iter().chain([member, element]) {
                world.unpublish(solver);
                solver.stopped().await?;
                assert_fails(solver.send(Cancel(0, 1, Vec::new())).await, ErrorKind::Undelivered, &["stopped"]);
            }
        }
        Ok(())
    });
}

#[test]
fn urgent_messages_keep_their_own_order_under_backpressure_and_while_elements_move() {
    on(&[3]).seeds(40).passes(async |world| {
        let solvers = Array::movable(&world, "array", 4, |_| Solver { is_cancelled: true, ..Solver::default() })?;
        let rank = world.rank();
        let count = scaled(&world, 400, 60);
        let addresses = [solvers.at(0), solvers.at(3)];
        let feeding = actix::spawn(async move {
            for (number, solver) in (0..count).flat_map(|number| addresses.map(|solver| (number, solver))) {
                solver.feed(Cancel(rank, number, vec![0; 3000])).await?;
                solver.feed(Work(rank, number, vec![0; 1000])).await?;
            }
            Ok::<_, ranktor::Error>(())
        });
        for round in 1..4 {
            solvers.place(move |index| (index + round) % 3).await?;
        }
        feeding.await??;
        for solver in addresses {
            assert_eq!(solver.send(Cancel(rank, count, Vec::new())).await?[1], count + 1);
            assert_eq!(solver.send(Work(rank, count, Vec::new())).await?, [count + 1; 2]);
        }
        Ok(())
    });
}

struct Pooled;

impl Actor for Pooled {
    type Context = SyncContext<Self>;
}

impl Handler<Cancel> for Pooled {
    type Result = MessageResult<Cancel>;

    fn handle(&mut self, Cancel(_, number, _): Cancel, _: &mut SyncContext<Self>) -> Self::Result {
        MessageResult([Handle::current().unwrap().rank() as u64, number])
    }
}

remote!(Pooled: #[urgent] Cancel);

#[test]
fn a_pool_of_threads_takes_urgent_messages() {
    on(&[2]).seeds(0).passes(async |world| {
        let pools = world.all_gather(world.publish(SyncArbiter::start(2, || Pooled))).await?;
        for (number, reply) in
            Vec::from_iter((0..100).map(|number| (number, pools[1].send(Cancel(0, number, Vec::new())))))
        {
            assert_eq!(reply.await?, [1, number]);
        }
        Ok(())
    });
}
