//! Starts the ranks of this process, and waits for them.

use std::sync::Arc;
use std::time::Duration;

use super::failure::Job;
use super::launcher::Launcher;
use super::rank_thread::{self, Main};
use super::settings::{Settings, variable};
use super::{Builder, Home, TransportKind};
use crate::error::{Result, error};
use crate::rank::Rank;
use crate::transport::threads::Threads;
use crate::transport::{Host, Transport};

/// How long the ranks of a failed job get to stop.
const GRACE: Duration = Duration::from_secs(1);

/// What to do about a thread that does not stop after a failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stuck {
    Wait,
    Exit,
}

pub(super) fn launch<T: Send + 'static>(builder: &Builder, stuck: Stuck, main: impl Main<T>) -> Result<Vec<T>> {
    let settings = Settings::resolve(builder, &variable)?;
    let launcher = Launcher::detect(&variable);
    match (settings.transport, &launcher) {
        (Some(TransportKind::Threads), _) | (None, None) => on_threads(settings, stuck, main),
        (Some(TransportKind::Mpi), _) | (None, Some(_)) => on_mpi(settings, launcher, main),
    }
}

fn on_threads<T: Send + 'static>(settings: Settings, stuck: Stuck, main: impl Main<T>) -> Result<Vec<T>> {
    let mut host = Host::detect();
    host.ranks = settings.ranks.unwrap_or(host.cores);
    let (job, main) = (Job::new(TransportKind::Threads, host.clone()), Arc::new(main));
    let start = |(rank, transport): (usize, Threads)| {
        let home = Home::new(job.clone(), Rank(rank), host.ranks, settings.clone());
        rank_thread::spawn(home, move || Box::new(transport) as Box<dyn Transport>, main.clone())
    };
    let threads: Vec<_> = Threads::connect(host.ranks).enumerate().map_while(start).collect();
    if let Err(error) = job.wait((stuck == Stuck::Exit).then_some(GRACE)) {
        error.report();
        std::process::exit(1);
    }
    let results = threads.into_iter().filter_map(|thread| thread.join().ok().flatten()).collect();
    job.failure().map_or(Ok(results), Err)
}

#[cfg(feature = "mpi")]
fn on_mpi<T: Send + 'static>(settings: Settings, launcher: Option<Launcher>, main: impl Main<T>) -> Result<Vec<T>> {
    let mut session = crate::transport::mpi::Session::open()?;
    if let Some(launcher) = launcher.filter(|launcher| session.size == 1 && launcher.size.is_some_and(|size| size > 1))
    {
        return Err(error!(
            Launch,
            "{launcher} started several processes, but MPI sees only this one; use the launcher of the MPI library \
             that this program was built with (for `srun`, see its --mpi option)"
        ));
    }
    if let Err(error) = session.check_builds() {
        session.abort(&error.on_rank(session.rank.0));
    }
    let job = Job::new(TransportKind::Mpi, session.survey_host());
    let home = Home::new(job.clone(), session.rank, session.size, settings);
    let thread = rank_thread::spawn(home, session.connector(), Arc::new(main));
    // The launcher needs some of the two seconds to end the other processes.
    if let Err(error) = job.wait(Some(GRACE / 2)) {
        session.abort_now(&error);
    }
    let result = thread.and_then(|thread| thread.join().ok().flatten());
    match job.failure() {
        Some(error) => session.abort(&error),
        None => Ok(result.into_iter().collect()),
    }
}

#[cfg(not(feature = "mpi"))]
fn on_mpi<T>(_: Settings, launcher: Option<Launcher>, _: impl Main<T>) -> Result<Vec<T>> {
    let asker = launcher.map_or("the `mpi` transport was chosen".into(), |launcher| format!("{launcher} started it"));
    Err(error!(
        Launch,
        "this program was built without MPI, but {asker}; build it with ranktor's `mpi` feature, or set \
         RANKTOR_TRANSPORT=threads"
    ))
}
