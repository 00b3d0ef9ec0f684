//! Sending from threads and runtimes that are not a rank's.

use std::time::Duration;

use ranktor::Handle;
use ranktor::prelude::*;

use crate::common::{alone, assert_fails, in_time, on, sleep_ms};
use crate::probe::{Linger, Numbered, Probe, Then, Total};

fn in_foreign_runtime<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
}

async fn converse(handle: Handle, probe: RemoteAddr<Probe>) -> ranktor::Result<()> {
    let message = |number| Numbered::new(0, number).with_words(0, 500);
    for number in (0..400).step_by(4) {
        handle.do_send(probe, message(number))?;
        handle.feed(probe.recipient(), message(number + 1)).await?;
        assert_eq!(tokio::spawn(handle.send(probe, message(number + 2))).await.unwrap()?, number + 2);
        if let Err(full) = handle.try_send(probe, message(number + 3)) {
            handle.feed(probe, full.into_inner()).await?;
        }
    }
    let late = handle.send(probe, Linger(Duration::from_secs(100_000))).timeout(Duration::from_millis(5));
    assert_fails(late.await, ErrorKind::Timeout, &["Linger"]);
    handle.do_send(probe, message(400).then(Then::Stop))?;
    handle.stopped(probe).await?;
    handle.stop();
    handle.stopping().await;
    Ok(())
}

#[test]
fn a_foreign_tokio_runtime_sends_in_order_and_stops_the_job() {
    fn is_shared<T: Send + Sync + Clone>() {}
    is_shared::<Handle>();

    on(&[1, 2]).seeds(0).passes(async |world| {
        let probe = Group::new(&world, "probes", Probe::default())?.on(world.size() - 1);
        let handle = world.handle();
        let hold = world.handle().hold();
        let thread = (world.rank() == 0).then(|| {
            std::thread::spawn(move || {
                let _hold = hold;
                in_foreign_runtime(converse(handle, probe))
            })
        });
        world.quiet().await?;
        thread.map_or(Ok(()), |thread| thread.join().unwrap())?;
        world.stopping().await;
        Ok(())
    });
}

#[test]
fn after_the_job_a_handle_gives_errors_and_no_wait_hangs() {
    let _turn = alone();
    in_time(|| {
        let mut kept = Runtime::builder().ranks(2).run(async |world| {
            let probe = Group::new(&world, "probes", Probe::default())?.on(1);
            let handle = world.handle();
            Ok((probe, handle.stopped(probe), handle.stopping(), handle))
        });
        let (probe, watch, stopping, handle) = kept.as_mut().unwrap().swap_remove(0);
        in_foreign_runtime(async {
            assert_fails(watch.await, ErrorKind::Ended, &["ended"]);
            stopping.await;
            assert_fails(handle.send(probe, Total).await, ErrorKind::Ended, &["ended"]);
            assert_fails(handle.feed(probe, Total).await, ErrorKind::Ended, &["ended"]);
            assert_fails(handle.do_send(probe, Total), ErrorKind::Ended, &["ended"]);
            assert!(matches!(handle.try_send(probe, Total), Err(SendError::Closed(_))));
        });
    });
}

#[test]
fn a_handle_speaks_for_its_own_rank_on_another_rank_s_thread() {
    let shared = std::sync::OnceLock::new();
    let job = async move |world: World| {
        let probe = Group::new(&world, "probes", Probe::default())?.on(2);
        if world.rank() == 0 {
            shared.set(world.handle()).unwrap();
        }
        world.quiet().await?;
        if world.rank() == 1 {
            shared.get().unwrap().send(probe, Numbered::new(0, 0).with_words(0, 100_000)).await?;
        }
        world.quiet().await?;
        Ok(world.traffic().bytes > 800_000)
    };
    let _turn = alone();
    assert_eq!(in_time(|| Runtime::builder().ranks(3).run(job)).unwrap(), [true, false, false]);
}

#[test]
fn a_blocking_task_gets_its_replies_and_does_not_keep_the_job_from_ending() {
    on(&[2]).seeds(3).passes(async |world| {
        let probe = Group::new(&world, "probes", Probe::default())?.on(1 - world.rank());
        let handle = world.handle();
        let ended = handle.stopping();
        tokio::task::spawn_blocking(|| pollster::block_on(ended));
        let asks = move || pollster::block_on(handle.send(probe, Linger(Duration::from_millis(3))));
        Ok(tokio::task::spawn_blocking(asks).await??)
    });
}

#[test]
fn a_blocking_task_that_waits_for_a_reply_does_not_keep_a_failed_job_alive() {
    on(&[2]).seeds(3).fails(ErrorKind::Application, &["enough"], async |world| {
        let probe = Group::new(&world, "probes", Probe::default())?.on(1);
        let handle = world.handle();
        tokio::task::spawn_blocking(move || pollster::block_on(handle.send(probe, Linger(Duration::from_secs(1000)))));
        sleep_ms(20).await;
        Err("enough".into())
    });
}

#[test]
fn any_code_on_a_rank_finds_its_handle_and_can_spawn_with_it() {
    on(&[3]).seeds(10).passes(async |world| {
        let handle = ranktor::Handle::current().unwrap();
        assert_eq!((handle.rank(), handle.size()), (world.rank(), 3));
        assert!(std::thread::spawn(ranktor::Handle::current).join().unwrap().is_none());
        let probes = [handle.spawn_on(2, Probe::default()).await?, handle.spawn_on(0, Probe::default()).await?];
        assert_eq!(probes.iter().min().map(RemoteAddr::rank), Some(0));
        assert_eq!(probes[0].send(Total).await?, 0);
        assert_fails(handle.spawn_on(3, Probe::default()).await, ErrorKind::Invalid, &["no rank 3"]);
        Ok(())
    });
}
