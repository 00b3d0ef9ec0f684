//! What a rank takes beside time: memory at its peak, and the processor while it is idle.

#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use crate::{Verdicts, example, own_program, run};

const EDGE: usize = 384;
const IDLE: Duration = Duration::from_secs(5);

fn usage(who: libc::c_int) -> libc::rusage {
    // SAFETY: all zeros is a valid `rusage`, and the call only fills it in.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage
    }
}

/// The system keeps the peak of the largest process that has ended, so this has to come before any larger one.
pub fn heat_memory(verdicts: &mut Verdicts) {
    let folder = tempfile::tempdir().expect("a folder for the field");
    let file = folder.path().join("u.npy").display().to_string();
    run(true, &example("heat"), &["--size", &format!("{EDGE}x{EDGE}x{EDGE}"), "--steps", "2", "--out", &file]);
    run(true, &example("heat"), &["--init", &file, "--steps", "2", "--out", &file]);
    let peak = usage(libc::RUSAGE_CHILDREN).ru_maxrss as f64 * 1024.0 / 1e6;
    let arrays = (2 * 8 * EDGE.pow(3) / 2) as f64 / 1e6;
    let limit = 1.15 * arrays + 40.0;
    let line = format!(
        "heat {EDGE}^3, loading and saving: {peak:.0} MB a rank for {arrays:.0} MB of arrays, limit {limit:.0} MB"
    );
    verdicts.add(peak <= limit, &line);
}

pub fn idle_processor(verdicts: &mut Verdicts) {
    for (transport, under_mpi) in [("threads", false), ("mpi", true)] {
        let percent: f64 = run(under_mpi, &own_program(), &["idle"]).trim().parse().expect("a number");
        verdicts.add(percent < 2.0, &format!("an idle rank on {transport}: {percent:.2}% of a core, limit 2%"));
    }
}

/// Rank 0 waits for a message that is long in coming, and prints what its whole process used meanwhile.
pub fn be_idle() {
    let busy = || {
        let usage = usage(libc::RUSAGE_SELF);
        [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).iter().sum::<f64>()
    };
    let job = ranktor::Runtime::builder().ranks(2).run(async move |world| {
        world.barrier().await?;
        let start = Instant::now();
        let before = busy();
        if world.rank() == 1 {
            actix::clock::sleep(IDLE).await;
        }
        world.barrier().await?;
        if world.rank() == 0 {
            println!("{}", 100.0 * (busy() - before) / start.elapsed().as_secs_f64());
        }
        Ok(())
    });
    job.expect("an idle job ends well");
}
