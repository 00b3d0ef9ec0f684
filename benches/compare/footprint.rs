//! What a rank takes beside time: memory at its peak, and the processor while it is idle or nearly so.

#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use ranktor::prelude::*;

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

/// Returns the seconds of processor time that this process has used.
fn busy() -> f64 {
    let usage = usage(libc::RUSAGE_SELF);
    [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).iter().sum()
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

pub fn waking(verdicts: &mut Verdicts) {
    for (transport, under_mpi) in [("threads", false), ("mpi", true)] {
        let [milliseconds, percent]: [f64; 2] =
            serde_json::from_str(&run(under_mpi, &own_program(), &["sleep"])).expect("two figures");
        let line =
            format!("a rank on {transport} answers in {milliseconds:.3} ms after 250 ms of idling, limit 0.2 ms");
        verdicts.add(milliseconds < 0.2, &line);
        let line = format!("200 requests a second on {transport}: {percent:.1}% of a core for each rank, limit 5%");
        verdicts.add(percent < 5.0, &line);
    }
}

struct Sleeper;

impl Actor for Sleeper {
    type Context = Context<Self>;
}

#[derive(Message, serde::Serialize, serde::Deserialize)]
#[rtype(result = "()")]
struct Request;

impl Handler<Request> for Sleeper {
    type Result = ();

    fn handle(&mut self, Request: Request, _: &mut Context<Self>) {}
}

remote!(Sleeper: Request);

/// Prints the median round trip to a rank that has been idle, and the larger of the ranks' loads under rare requests.
pub fn be_woken() {
    let job = ranktor::Runtime::builder().ranks(2).run(async move |world| {
        let sleeper = Group::new(&world, "sleepers", Sleeper)?.on(1);
        let ask = async |requests, pause| {
            let mut times = Vec::new();
            let mut ticks = actix::clock::interval(Duration::from_millis(pause));
            for _ in (0..requests).filter(|_| world.rank() == 0) {
                ticks.tick().await;
                let start = Instant::now();
                sleeper.send(Request).await?;
                times.push(start.elapsed());
            }
            times.sort();
            world.barrier().await.map(|()| times.get(requests / 2).copied())
        };
        let median = ask(21, 250).await?;
        let start = Instant::now();
        let before = busy();
        ask(600, 5).await?;
        let sharers = if world.transport() == ranktor::TransportKind::Threads { 2.0 } else { 1.0 };
        let own = 100.0 * (busy() - before) / start.elapsed().as_secs_f64() / sharers;
        let percent = world.all_reduce(own, f64::max).await?;
        median.inspect(|median| println!("[{}, {percent}]", median.as_secs_f64() * 1e3));
        Ok(())
    });
    job.expect("the job ends well");
}
