//! Waits that are long, and waits that cannot end.

use std::time::Duration;

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::common::process::{finish, limited};
use crate::common::{self, assert_fails, assert_says, line_after, on, scaled, simulated, simulator, sleep_ms};
use crate::probe::{Linger, Numbered, Probe, Total};

struct Alarm;

impl Actor for Alarm {
    type Context = Context<Self>;
}

/// Is answered from a `run_later`.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Ring(Duration);

impl Handler<Ring> for Alarm {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, Ring(time): Ring, context: &mut Context<Self>) -> Self::Result {
        let (ring, rung) = oneshot::channel();
        context.run_later(time, |_, _| ring.send(()).unwrap());
        Box::pin(async { rung.await.unwrap() })
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Jam;

impl Handler<Jam> for Alarm {
    type Result = ();

    fn handle(&mut self, _: Jam, context: &mut Context<Self>) {
        context.wait(fut::wrap_future(std::future::pending()));
    }
}

remote!(Alarm: Ring, Jam);

#[test]
fn a_reply_that_is_due_from_a_run_later_is_no_failure() {
    on(&[3]).passes(async |world| {
        let alarm = Group::new(&world, "alarms", Alarm)?.on(2);
        if world.rank() == 0 {
            alarm.send(Ring(Duration::from_millis(scaled(&world, 100, 10 * 3_600_000)))).await?;
        }
        Ok(())
    });
}

#[test]
fn a_barrier_that_a_finished_closure_will_never_reach_ends_the_job_in_any_scope() {
    on(&[2, 5]).fails(ErrorKind::Mismatch, &["`barrier`", "stalls.rs:", "has returned"], async |world| {
        if world.rank() != (world.seed() as usize + 1) % world.size() {
            world.scope("side").barrier().await?;
        }
        Ok(())
    });
}

#[test]
fn a_task_may_join_a_collective_after_its_closure_has_returned() {
    on(&[2]).passes(async |world| {
        let side = world.scope("side");
        if world.rank() == 0 {
            return Ok(side.barrier().await?);
        }
        actix::spawn(async move {
            sleep_ms(20).await;
            drop(side.barrier());
        });
        Ok(())
    });
}

#[test]
fn awaiting_a_group_that_a_finished_closure_never_created_ends_the_job() {
    on(&[2]).fails(ErrorKind::Mismatch, &["rank 1: ", "rank 0 sent", "group \"probes\"", "never"], async |world| {
        if world.rank() == 0 {
            Group::new(&world, "probes", Probe::default())?.on(1).send(Total).await?;
        }
        Ok(())
    });
}

#[test]
fn a_timeout_that_was_set_ends_the_job_and_says_who_waits_for_what() {
    let words =
        ["rank 0: ", "RANKTOR_STALL_TIMEOUT", "Linger` at", &line_after(6), "reply from group \"probes\" on rank 1"];
    let job = on(&[2]).with(|job| job.stall_timeout(Duration::from_millis(200)));
    job.fails(ErrorKind::Stall, &words, async |world| {
        let probe = Group::new(&world, "probes", Probe::default())?.on(1);
        let long = Linger(Duration::from_secs(1000));
        if world.rank() == 0 {
            probe.send(long).await?;
        }
        Ok(())
    });
}

#[test]
fn a_hold_that_keeps_the_job_from_ending_is_named() {
    let job = on(&[3]).seeds(3).with(|job| job.stall_timeout(Duration::from_millis(200)));
    job.fails(ErrorKind::Stall, &["rank 1: ", "the hold taken at", &line_after(2)], async |world| {
        if world.rank() == 1 {
            let hold = world.hold();
            actix::spawn(async move {
                sleep_ms(1_000_000).await;
                drop(hold);
            });
        }
        Ok(())
    });
}

#[test]
fn a_service_is_not_stalled_however_long_it_waits() {
    on(&[3]).with(|job| job.stall_timeout(Duration::from_millis(100))).passes(async |world| {
        let probe = Group::new(&world, "probes", Probe::default())?.on(2);
        match world.rank() {
            0 => {
                let _watch = probe.stopped();
                world.stopping().await;
            }
            1 => {
                sleep_ms(300).await;
                world.stop();
            }
            _ => {}
        }
        Ok(())
    });
}

#[test]
fn a_long_wait_gives_a_warning_and_goes_on() {
    let line = line_after(6);
    if common::is_rerun() {
        let job = ranktor::run(async |world| {
            if world.rank() == 1 {
                sleep_ms(450).await;
            }
            Ok(world.barrier().await?)
        });
        return job.unwrap();
    }
    let _turn = common::alone();
    let settings = [("RANKTOR_STALL_WARNING", "100ms"), ("RANKTOR_RANKS", "2")];
    let mut commands = vec![common::again(limited), common::again(limited)];
    commands[1].env("RANKTOR_TRANSPORT", "sim");
    commands.extend(cfg!(feature = "mpi").then(|| common::again(|program| common::process::mpirun(2, program))));
    for mut command in commands {
        let job = finish(command.envs(settings));
        assert!(
            job.status == 0 && (1..=3).contains(&job.stderr.matches("warning: rank 0 has waited").count()),
            "{job}"
        );
        assert_says(&job.stderr, &[&format!("rank 0 calls `barrier` at {line}, and waits for rank 1")]);
    }
}

/// Each rank is stuck in another way.
async fn get_stuck(world: World) -> Result<(), BoxError> {
    let alarm = Group::new(&world, "alarms", Alarm)?.on(6);
    let late = Group::new(&world, &format!("for {}", world.rank()), Probe::default())?.on(0);
    match world.rank() {
        0 => world.barrier().await?,
        1 => std::future::pending().await,
        2 => drop(late.send(Total).await?),
        3 => loop {
            late.feed(Numbered::new(0, 0).with_words(1000, 0)).await?;
        },
        4 => world.stopping().await,
        5 => alarm.stopped().await?,
        _ => {}
    }
    Ok(())
}

#[test]
fn with_nothing_left_to_run_the_simulator_says_what_every_rank_waits_for() {
    let words = [
        "nothing left to run",
        "rank 0 calls `barrier` at tests/actors/stalls.rs:",
        "and waits for rank 1",
        "rank 1 waits for something that is not ranktor's",
        "rank 2 sends `actors::probe::Total` at",
        "the reply from group \"for 2\" on rank 0",
        "rank 3 has more to send at tests/actors/stalls.rs:",
        "credit from group \"for 3\" on rank 0",
        "until the job is asked to stop",
        "rank 5 calls `stopped`",
        "each of ranks 6, 7, 8",
    ];
    assert_fails(simulated(|| simulator(9).run(get_stuck)), ErrorKind::Stall, &words);
}

#[test]
fn an_actor_that_keeps_the_job_from_being_quiet_is_named() {
    let job = async |world: World| {
        Group::new(&world, "alarms", Alarm)?.on(1).do_send(Jam);
        Ok(world.quiet().await?)
    };
    let words = ["rank 1 is not quiet: `actors::stalls::Alarm` is in `ctx.wait`", "ranks 0, 1 calls `quiet`"];
    assert_fails(simulated(move || simulator(2).run(job)), ErrorKind::Stall, &words);
}

#[test]
fn a_stuck_job_with_a_running_timer_meets_the_limit_of_simulated_time() {
    let job = async |world: World| {
        while world.rank() == 1 {
            sleep_ms(60_000).await;
        }
        Ok(world.barrier().await?)
    };
    let words = ["1day of simulated time", "rank 0 calls `barrier`", "seed 0 failed"];
    assert_fails(simulated(move || simulator(2).sweep(5, job)), ErrorKind::Stall, &words);
}

#[test]
fn an_element_that_is_waited_for_is_named_with_its_array_and_type() {
    let job = async |world: World| {
        let tiles = Array::new(&world, "tiles", 10, crate::member::member)?;
        if world.rank() == 0 {
            tiles.at(7).do_send(crate::member::Do::Wait(1 << 30));
        }
        Ok(())
    };
    let builder = crate::common::simulator(2).time_limit(Some(std::time::Duration::from_secs(10)));
    let outcome = crate::common::simulated(move || builder.run(job));
    assert_fails(outcome, ErrorKind::Stall, &["element 7 of array \"tiles\"", "Member"]);
}
