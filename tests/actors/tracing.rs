//! Traces and statistics of actors. The `heat` example's tests have those of grids.

use std::collections::BTreeMap;

use ranktor::TransportKind;
use ranktor::prelude::*;

use crate::common::process::{finish, limited, mpirun};
use crate::common::{self, assert_fails, simulated, simulator, trace};
use crate::probe::{Numbered, Then, Total, probes};

async fn chatter(world: World) -> Result<(), BoxError> {
    for probe in probes(&world).await? {
        (0..50).for_each(|number| probe.do_send(Numbered::new(world.rank(), number).with_words(0, 500)));
        let replies = [probe.send(Total), probe.send(Total)];
        for reply in replies {
            reply.await?;
        }
    }
    Ok(world.barrier().await?)
}

#[test]
fn every_message_has_an_arrow_from_its_sender_to_its_handler() {
    if common::is_rerun() {
        return ranktor::run(chatter).unwrap();
    }
    let _turn = common::alone();
    let folder = tempfile::tempdir().unwrap();
    let ways = [("threads", "on"), ("sim", "on"), ("mpi", "on"), ("mpi", "off")];
    for (transport, shared) in ways.into_iter().filter(|way| way.0 != "mpi" || cfg!(feature = "mpi")) {
        let file = folder.path().join(format!("{transport}-{shared}"));
        let mut command =
            if transport == "mpi" { common::again(|program| mpirun(3, program)) } else { common::again(limited) };
        command.envs([("RANKTOR_RANKS", "3"), ("RANKTOR_TRANSPORT", transport), ("RANKTOR_STATS", "1")]);
        let job = finish(command.env("RANKTOR_TRACE", &file).env("RANKTOR_SHARED_MEMORY", shared));
        assert_eq!((job.status, job.stderr.matches("statistics of 3 ranks").count()), (0, 1), "{job}");
        let row =
            |name| job.stderr.lines().find(|line| line.ends_with(name)).unwrap().split_whitespace().collect::<Vec<_>>();
        assert_eq!((&row("Probe, Numbered")[..2], row("Probe, Numbered")[4]), (&["handler", "300"][..], "2"), "{job}");
        assert_eq!(row("::Numbered")[..2], ["send", "450"], "{job}");

        let events = trace::read(&file);
        let counts = |name| trace::counts_by_rank(&events, name);
        assert_eq!(counts("handler: Probe, Numbered"), [(2, 300)]);
        assert_eq!(counts("handler: Probe, Numbered, in group \"probes\""), [(2, 150)]);
        assert_eq!(counts("wait: the reply to actors::probe::Total"), [(0, 6), (1, 6), (2, 6)]);
        assert_eq!(counts("wait: `barrier`"), [(0, 1), (1, 1), (2, 1)]);
        let ends = |phase| {
            BTreeMap::from_iter(events.iter().filter(|event| event.ph == phase).map(|event| (&event.id, event)))
        };
        let starts = ends("s");
        let ends = ends("f");
        assert!(starts.len() >= 468 && starts.keys().eq(ends.keys()), "{} arrows, {} ends", starts.len(), ends.len());
        // The ranks of an MPI job read the wall clock once each, which may be a moment off.
        let slack = if transport == "mpi" { 50_000.0 } else { 0.0 };
        assert!(
            starts.iter().all(|(id, start)| ends[id].pid == 2 && ends[id].ts + slack >= start.ts),
            "on {transport}"
        );
    }
}

#[test]
fn a_failed_job_leaves_its_trace_and_a_seed_gives_the_same_one() {
    let folder = tempfile::tempdir().unwrap();
    let traced = |name| {
        let job = simulator(2).seed(5);
        let file = folder.path().join(name);
        let job = job.trace(&file);
        let outcome = simulated(move || {
            job.run(async |world| Ok(probes(&world).await?[0].send(Numbered::new(0, 0).then(Then::Panic)).await?))
        });
        assert_fails(outcome, ErrorKind::Panic, &["as told"]);
        assert_eq!(
            trace::counts_by_rank(&trace::read(&file), "handler: Probe, Numbered, in group \"probes\""),
            [(1, 1)]
        );
        std::fs::read(file).unwrap()
    };
    assert!(traced("first") == traced("second"));
}

#[test]
fn a_trace_that_cannot_be_written_is_noticed_before_the_job() {
    for transport in [TransportKind::Threads, TransportKind::Sim] {
        let job = Runtime::builder().transport(transport).trace("no/such/folder.json");
        assert_fails(job.run::<()>(async |_| unreachable!()), ErrorKind::File, &["no/such/folder.json"]);
    }
    assert_fails(simulator(2).trace("/dev/full").run(async |_| Ok(())), ErrorKind::File, &["/dev/full"]);
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the mpi feature")]
fn rank_0_decides_whether_an_mpi_job_is_traced() {
    if common::is_rerun() {
        return ranktor::run(chatter).unwrap();
    }
    let _turn = common::alone();
    let file = tempfile::NamedTempFile::new().unwrap();
    let only_there = r#"[ "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" = 0 ] || unset RANKTOR_TRACE RANKTOR_STATS; exec "$@""#;
    let mut command = common::again(|program| {
        let mut command = mpirun(2, "sh");
        command.args(["-c", only_there, "sh"]).arg(program);
        command
    });
    let job = finish(command.env("RANKTOR_TRACE", file.path()).env("RANKTOR_STATS", "on"));
    assert_eq!((job.status, job.stderr.matches("statistics of 2 ranks").count()), (0, 1), "{job}");
    assert_eq!(trace::counts_by_rank(&trace::read(file.path()), "wait: `barrier`"), [(0, 1), (1, 1)]);
}
