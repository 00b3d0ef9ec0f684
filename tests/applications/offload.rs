//! Offloaded work, and the world that an actor finds for itself.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{assert_fails, on, simulated, simulator, sleep_ms};
use crate::counter::{AddNow, Counter, How, Total};

#[test]
fn offloaded_work_counts_for_quiet_and_can_use_addresses() {
    on(&[1, 3]).seeds(6).passes(async |world| {
        let counter = Group::new(&world, "counters", Counter::default())?.on(0);
        let done = Arc::new(AtomicU64::new(0));
        let own = done.clone();
        drop(world.offload(move || {
            std::thread::sleep(Duration::from_millis(20));
            counter.do_send(AddNow(1, How::AtOnce));
            own.store(1, Ordering::SeqCst);
        }));
        world.quiet().await?;
        assert_eq!(done.load(Ordering::SeqCst), 1);
        assert_eq!(world.offload(move || pollster::block_on(counter.send(Total()))).await??, world.size() as u64);
        assert!(world.offload(|| World::current().is_none()).await?);
        Ok(())
    });
}

#[test]
fn a_seed_decides_the_order_of_offloaded_work() {
    let order = |seed| {
        let order = Arc::new(Mutex::new(Vec::new()));
        let own = order.clone();
        let job = async move |world: World| {
            for number in (0..3).map(|number| 3 * world.rank() + number) {
                let order = own.clone();
                drop(world.offload(move || order.lock().unwrap().push(number)));
            }
            Ok(())
        };
        simulated(move || simulator(3).seed(seed).run(job)).unwrap();
        order.lock().unwrap().clone()
    };
    let orders = Vec::from_iter((0..10).map(order));
    assert_eq!(orders, Vec::from_iter((0..10).map(order)));
    assert!(orders.iter().all(|order| order.len() == 9) && orders[1..].iter().all(|order| *order != orders[0]));
}

#[test]
fn a_panic_in_offloaded_work_is_an_error_and_ends_the_job_if_nobody_waits() {
    on(&[2]).seeds(2).fails(ErrorKind::Panic, &["offloaded work", "the second"], async |world| {
        assert_fails(world.offload(|| panic!("the first")).await, ErrorKind::Panic, &["the first"]);
        world.barrier().await?;
        if world.rank() == 1 {
            let _dropped_once_it_has_failed = world.offload(|| panic!("the second"));
            sleep_ms(50).await;
        }
        Ok(())
    });
}

#[derive(Serialize, Deserialize)]
struct Spawned;

impl Actor for Spawned {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "ranktor::Result<usize>")]
struct Ask {
    is_collective: bool,
}

impl Handler<Ask> for Spawned {
    type Result = ResponseFuture<ranktor::Result<usize>>;

    fn handle(&mut self, Ask { is_collective }: Ask, _: &mut Context<Self>) -> Self::Result {
        let world = World::current().unwrap();
        let rank = world.rank();
        match is_collective {
            true => Box::pin(world.scope("spawned").all_reduce(rank, |a, b| a + b)),
            false => Box::pin(world.offload(move || rank)),
        }
    }
}

remote!(Spawned: Ask);

#[test]
fn an_actor_finds_its_world_also_after_its_ranks_closure_has_returned() {
    on(&[2]).seeds(30).passes(async |world| {
        let own = world.spawn_on(world.rank(), Spawned).await?;
        assert_eq!(own.send(Ask { is_collective: true }).await??, 1);
        if world.rank() == 0 {
            // This fails once the other rank has finished.
            assert_fails(world.scope("last").barrier().await, ErrorKind::Mismatch, &["has returned"]);
            sleep_ms(1).await;
            let far = world.spawn_on(1, Spawned).await?;
            assert_eq!(far.send(Ask { is_collective: false }).await??, 1);
            assert_fails(far.send(Ask { is_collective: true }).await?, ErrorKind::Invalid, &["after it has finished"]);
        }
        Ok(())
    });
}

#[test]
fn offloaded_work_starts_before_the_rank_awaits() {
    on(&[1]).seeds(0).passes(async |world| {
        let (sender, receiver) = std::sync::mpsc::channel();
        let work = world.offload(move || sender.send(()));
        receiver.recv_timeout(Duration::from_secs(60))?;
        Ok(work.await??)
    });
}
