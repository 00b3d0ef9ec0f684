//! Counts primes with a master and workers that may panic.
//!
//! The example shows long-lived, supervised actors. Every rank supervises a worker, so a panic costs one request and
//! not the job, and the master simply retries.

mod actors;
#[path = "../common/mod.rs"]
mod common;
mod sieve;

use clap::{Parser, ValueEnum, value_parser};
use ranktor::prelude::*;
use serde_json::json;

use actors::{AllRestarts, Count, MOST_BELOW, MOST_CHUNKS, Master, Worker};

/// Counts the primes below a number, in chunks that a master hands to workers on all ranks.
#[derive(Parser)]
#[command(name = "primes")]
struct Flags {
    /// Count the primes below this
    #[arg(long, value_name = "N", default_value_t = 100_000_000, value_parser = value_parser!(u64).range(..=MOST_BELOW))]
    below: u64,
    /// How many requests a count is cut into
    #[arg(long, value_name = "C", default_value_t = 64, value_parser = value_parser!(u64).range(1..=MOST_CHUNKS))]
    chunks: u64,
    /// Make the first attempt at this chunk panic; they are numbered from 0
    #[arg(long, value_name = "CHUNK")]
    panic_on: Option<u64>,
    /// Whether a worker that panics is replaced, or ends the job
    #[arg(long, value_enum, default_value_t = Switch::On, ignore_case = true)]
    supervise: Switch,
    #[command(flatten)]
    common: common::flags::Common,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Switch {
    On,
    Off,
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.common.runtime().run(async move |world| {
        if let Some(chunk) = flags.panic_on.filter(|&chunk| chunk >= flags.chunks) {
            return Err(format!("--panic-on {chunk} names no chunk; they are 0 to {}", flags.chunks - 1).into());
        }
        let mut starts = 0..;
        let mut worker = move || Worker { restarts: starts.next().unwrap_or_default() };
        let own = if flags.supervise == Switch::On { world.supervise(worker) } else { world.publish(worker().start()) };
        // The other ranks are done here. Their workers go on until the job is quiet.
        let Some(workers) = world.gather(0, own).await? else { return Ok(()) };
        let master = world.publish(Master::new(workers, flags.chunks, flags.panic_on).start());

        let primes = master.send(Count { below: flags.below }).await??;
        let restarts = master.send(AllRestarts).await??;
        let summary = format!("{primes} primes below {}; workers: {}, restarts: {restarts}", flags.below, world.size());
        Ok(flags.common.report(&world, json!({ "primes": primes, "restarts": restarts }), &summary)?)
    });
    job.map(drop)
}
