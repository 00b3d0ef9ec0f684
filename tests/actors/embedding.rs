//! A rank on the caller's own thread. `tests/programs` has one inside a C program.

#![allow(unsafe_code)]

use ranktor::TransportKind;
use ranktor::prelude::*;

use crate::common::{self, assert_fails, assert_says, in_time};
use crate::probe::{Numbered, Probe, Total};

/// Runs the test on one rank here, and gives the jobs under `mpirun`.
fn here_and_under_mpirun(test: fn()) -> Vec<common::process::Finished> {
    let _turn = common::alone();
    in_time(test);
    common::again_both_ways(3)
}

#[test]
fn actors_are_kept_between_calls_and_each_call_leaves_the_job_quiet() {
    let jobs = here_and_under_mpirun(|| {
        let runtime = Runtime::builder().start().unwrap();
        let other = Runtime::builder().start().unwrap();
        let create = async |world: World| Ok((Group::new(&world, "probes", Probe::default())?, world.size() as u64));
        let (probes, size) = runtime.block_on(create).unwrap();
        let (others, _) = other.block_on(create).unwrap();
        for step in 0..100 {
            let sent = runtime.block_on(async |world| {
                probes.iter().for_each(|probe| probe.do_send(Numbered::new(world.rank(), step).with_words(0, 5000)));
                Ok(())
            });
            sent.unwrap();
            assert_eq!(runtime.block_on(async |_| Ok(probes.local().send(Total).await?)).unwrap(), (step + 1) * size);
        }
        // The host's own panic is not the job's.
        std::panic::catch_unwind(|| panic!("the host's")).unwrap_err();
        assert_eq!(other.block_on(async |_| Ok(others.on(0).send(Total).await?)).unwrap(), 0);
        runtime.finish().unwrap();
    });
    jobs.iter().for_each(|job| assert_eq!((job.status, job.stdout.matches("1 passed").count()), (0, 3), "{job}"));
}

#[test]
fn a_failed_call_ends_the_job() {
    let jobs = here_and_under_mpirun(|| {
        let runtime = Runtime::builder().start().unwrap();
        let step = async |world: World| if world.rank() == world.size() - 1 { panic!("in a step") } else { Ok(()) };
        assert_fails(runtime.block_on(step), ErrorKind::Panic, &["in a step"]);
        assert_fails(runtime.block_on(async |_| Ok(())), ErrorKind::Panic, &["in a step"]);
        assert_fails(runtime.finish(), ErrorKind::Panic, &["in a step"]);
    });
    for job in jobs {
        assert_eq!(job.status, 1, "{job}");
        assert_says(&job.stderr, &["ranktor: rank 2: panicked"]);
    }
}

#[test]
fn what_start_cannot_do_is_refused() {
    in_time(|| {
        assert_fails(Runtime::builder().ranks(2).start(), ErrorKind::Launch, &["one rank"]);
        assert_fails(Runtime::builder().transport(TransportKind::Sim).start(), ErrorKind::Launch, &["simulator"]);
        let cause = if cfg!(feature = "mpi") { "before `MPI_Init`" } else { "built without MPI" };
        // SAFETY: MPI has not started, so the handle is never used.
        assert_fails(unsafe { Runtime::builder().adopt(0) }.start(), ErrorKind::Launch, &[cause]);

        let runtime = Runtime::builder().start().unwrap();
        let inner =
            runtime.block_on(async |_| Ok([runtime.block_on(async |_| Ok(())), Runtime::builder().start().map(drop)]));
        inner
            .unwrap()
            .into_iter()
            .for_each(|call| assert_fails(call, ErrorKind::Invalid, &["inside an async runtime"]));
    });
}

#[test]
fn a_runtime_that_is_dropped_where_it_cannot_finish_does_not_abort_the_program() {
    thread_local! {
        static KEPT: std::cell::OnceCell<Runtime> = const { std::cell::OnceCell::new() };
    }
    let start = || Runtime::builder().start().unwrap();
    let keep = move || KEPT.with(|kept| kept.set(start()).is_ok());
    assert!(in_time(move || std::thread::spawn(keep).join().unwrap()));
    let inner = start();
    assert!(start().block_on(async move |_| Ok(Some(inner).is_some())).unwrap());
}

#[test]
#[cfg(feature = "mpi")]
fn run_takes_its_ranks_from_an_adopted_communicator() {
    if !common::is_rerun() {
        let _turn = common::alone();
        let job = common::again_under_mpirun(2);
        return assert_eq!((job.status, job.stdout.matches("1 passed").count()), (0, 2), "{job}");
    }
    // Open MPI's and MPICH's Fortran handles of `MPI_COMM_SELF`.
    let own = if std::env::var_os("OMPI_COMM_WORLD_SIZE").is_some() { 1 } else { 0x4400_0001 };
    let size =
        |job: ranktor::RuntimeBuilder| job.run(async |world| Ok(world.all_reduce(1, |a, b| a + b).await?)).unwrap();
    // SAFETY: `MPI_COMM_SELF` is never freed.
    let adopted = unsafe { Runtime::builder().adopt(own) };
    assert_eq!([Runtime::builder(), adopted, Runtime::builder()].map(size), [[2], [1], [2]]);
}
