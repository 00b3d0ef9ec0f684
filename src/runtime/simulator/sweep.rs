//! Runs one test in the simulator with many seeds.

use crate::base::{ErrorKind, Result, error};
use crate::rank::{Settings, TransportKind};
use crate::runtime::builder::RuntimeBuilder;
use crate::runtime::launch::{OnStuckThread, launch};
use crate::runtime::rank_thread::Main;
use crate::runtime::settings::variable;

pub(crate) fn sweep_seeds(builder: &RuntimeBuilder, seeds: u64, main: Main) -> Result<()> {
    let builder = RuntimeBuilder { is_sweep: true, ..builder.clone() }.transport(TransportKind::Sim);
    let last = seeds.checked_sub(1).ok_or_else(|| error!(Invalid, "a sweep of 0 seeds tests nothing"))?;
    for seed in Settings::resolve(&builder, &variable)?.sim.seed.map_or(0..=last, |only| only..=only) {
        match launch(&builder.clone().seed(seed), OnStuckThread::Wait, main.clone()) {
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::Launch => return Err(error),
            Err(error) => {
                let error = error.and(format_args!("\nseed {seed} failed; to replay it, {}", replay(seed)));
                // Unlike a direct write to standard error, `eprintln!` is captured and shown with the test that failed.
                eprintln!("ranktor: {error}");
                return Err(error);
            }
        }
    }
    Ok(())
}

/// Returns instructions for replaying a seed. Rust's test harness names a test's thread after the test.
fn replay(seed: u64) -> String {
    let is_path = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || "_:".contains(c));
    match std::thread::current().name().filter(is_path).filter(|&name| name != "main") {
        Some(test) => format!("run: RANKTOR_SEED={seed} cargo test {test}"),
        None => format!("run this again with RANKTOR_SEED={seed}"),
    }
}
