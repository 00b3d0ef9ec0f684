//! A panic or an error on one rank ends the whole job, with one report that names the rank.

use ranktor::prelude::*;

use crate::common::{self, on};
use crate::probe::{Numbered, Probe, Then, Total, probes};

/// The others wait for good, so only the failure can end them.
async fn on_rank_one(world: &World, mischief: impl FnOnce()) -> Result<(), ranktor::BoxError> {
    if world.rank() == 1 {
        mischief();
    }
    std::future::pending().await
}

struct Stillborn;

impl Actor for Stillborn {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        panic!("in started");
    }
}

#[test]
fn a_panic_in_started_ends_the_job() {
    on(&[3]).fails(ErrorKind::Panic, &["rank 1: ", "in started", "failure.rs:"], async |world| {
        on_rank_one(&world, || drop(Stillborn.start())).await
    });
}

async fn panic_in_handler(world: World, way: usize) -> Result<(), ranktor::BoxError> {
    let probe = probes(&world).await?[way];
    on_rank_one(&world, || probe.do_send(Numbered::new(1, 0).then(Then::Panic))).await
}

const IN_HANDLER: &[&str] = &["rank 2: ", "`Probe`", "`Numbered`", "as told"];

#[test]
fn a_panic_in_a_handler_of_a_group_names_the_actor_and_the_message() {
    on(&[3]).fails(ErrorKind::Panic, IN_HANDLER, async |world| panic_in_handler(world, 0).await);
}

#[test]
fn a_panic_in_a_handler_of_a_published_actor_names_the_actor_and_the_message() {
    on(&[3]).fails(ErrorKind::Panic, IN_HANDLER, async |world| panic_in_handler(world, 1).await);
}

#[test]
fn a_panic_in_a_handler_on_a_second_arbiter_names_the_actor_and_the_message() {
    on(&[3]).fails(ErrorKind::Panic, IN_HANDLER, async |world| panic_in_handler(world, 2).await);
}

#[test]
fn a_panic_in_a_spawned_future_ends_the_job() {
    on(&[3]).fails(ErrorKind::Panic, &["rank 1: ", "in a future"], async |world| {
        on_rank_one(&world, || drop(actix::spawn(async { panic!("in a future") }))).await
    });
}

#[test]
fn a_panic_on_a_second_arbiter_ends_the_job() {
    on(&[3]).seeds(10).fails(ErrorKind::Panic, &["rank 1: ", "elsewhere"], async |world| {
        on_rank_one(&world, || assert!(Arbiter::new().spawn_fn(|| panic!("elsewhere")))).await
    });
}

#[test]
fn a_panic_in_the_closure_ends_the_job() {
    on(&[3]).fails(ErrorKind::Panic, &["rank 1: ", "at once"], async |world| {
        on_rank_one(&world, || panic!("at once")).await
    });
}

#[test]
fn an_error_on_one_rank_ends_the_others_in_their_barrier() {
    on(&[4]).fails(ErrorKind::Application, &["rank 2: ", "invalid digit"], async |world| {
        if world.rank() == 2 {
            "x".parse::<u8>()?;
        }
        Ok(world.barrier().await?)
    });
}

#[test]
fn an_error_on_every_rank_is_reported_once() {
    on(&[4]).fails(ErrorKind::Application, &["no such luck"], async |world| {
        world.barrier().await?;
        Err("no such luck".into())
    });
}

#[test]
fn sending_to_a_rank_that_does_not_exist_is_a_named_error() {
    on(&[2]).fails(ErrorKind::Invalid, &["rank 1: ", "no rank 2", "0 to 1"], async |world| {
        let nobody = Group::new(&world, "probes", Probe::default())?.on(2);
        common::assert_fails(nobody.send(Total).await, ErrorKind::Invalid, &["no rank 2"]);
        common::assert_fails(nobody.feed(Total).await, ErrorKind::Invalid, &["no rank 2"]);
        common::assert_fails(nobody.ready().await, ErrorKind::Invalid, &["no rank 2"]);
        assert!(matches!(nobody.try_send(Total), Err(SendError::Closed(_))));
        on_rank_one(&world, || nobody.do_send(Total)).await
    });
}

#[test]
fn run_exits_without_a_rank_that_is_stuck() {
    if common::is_rerun() {
        let outcome = ranktor::run(async |_| {
            Arbiter::new().spawn_fn(|| panic!("beside a stuck rank"));
            loop {
                std::thread::park();
            }
        });
        panic!("`run` came back with {outcome:?}");
    }
    let _turn = common::alone();
    let on_threads = common::process::finish(common::again(common::process::limited).env("RANKTOR_RANKS", "1"));
    for job in [Some(on_threads), cfg!(feature = "mpi").then(|| common::again_under_mpirun(1))].into_iter().flatten() {
        assert_eq!(job.status, 1, "{job}");
        common::assert_says(&job.stderr, &["ranktor: rank 0: ", "beside a stuck rank"]);
    }
}

#[test]
fn a_process_can_run_many_jobs_and_one_that_fails_does_not_spoil_the_next() {
    let jobs = || {
        for round in 0..20 {
            let totals = Runtime::builder().ranks(3).run(async move |world| {
                if round % 2 == 1 && world.transport() == ranktor::TransportKind::Threads && world.rank() == 1 {
                    return Err("odd".into());
                }
                let probe = Group::new(&world, "probes", Probe::default())?.on(0);
                probe.send(Numbered::new(world.rank(), 0).with_words(0, 10_000)).await?;
                world.barrier().await?;
                Ok(probe.send(Total).await?)
            });
            match totals {
                Ok(totals) => assert_eq!(totals, vec![3; if common::is_rerun() { 1 } else { 3 }]),
                Err(error) => assert_eq!((round % 2, error.rank()), (1, Some(1))),
            }
        }
    };
    let _turn = common::alone();
    common::in_time(jobs);
    for job in common::again_both_ways(3) {
        assert_eq!((job.status, job.stdout.matches("1 passed").count()), (0, 3), "{job}");
    }
}

#[test]
fn a_panic_that_the_closure_or_a_handler_catches_does_not_end_the_job() {
    struct Careful;
    impl Actor for Careful {
        type Context = Context<Self>;
    }
    impl Handler<crate::probe::Total> for Careful {
        type Result = u64;
        fn handle(&mut self, _: crate::probe::Total, _: &mut Context<Self>) -> u64 {
            std::panic::catch_unwind(|| panic!("in a handler")).unwrap_or(7)
        }
    }
    remote!(Careful: crate::probe::Total);

    on(&[2]).seeds(2).passes(async |world| {
        assert!(std::panic::catch_unwind(|| panic!("in the closure")).is_err());
        let group = Group::new(&world, "group", Careful)?;
        let array = Array::new(&world, "array", 2, |_| Careful)?;
        for careful in [group.on(1), array.at(1), world.publish(Careful.start())] {
            assert_eq!(careful.send(crate::probe::Total).await?, 7);
        }
        Ok(())
    });
}

#[test]
fn a_rank_can_start_another_ranktor_program() {
    on(&[2]).seeds(0).passes(async |_| {
        let mut child = std::process::Command::new(env!("CARGO_BIN_EXE_ranktor"));
        let child = crate::common::process::finish(child.args(["doctor", "--ranks", "1", "--json"]));
        assert!(child.status == 0 && child.stdout.contains("\"threads\""), "{child}");
        Ok(())
    });
}

#[test]
fn a_closure_s_error_is_the_report_even_where_another_rank_waits_for_that_one() {
    on(&[2]).seeds(10).fails(ErrorKind::Application, &["rank 1: ", "no luck"], async |world| {
        world.barrier().await?;
        if world.rank() == 1 {
            return Err("no luck".into());
        }
        Ok(world.scope("other").barrier().await?)
    });
}
