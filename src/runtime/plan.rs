//! Decides how a job will run.

use std::time::SystemTime;

use super::builder::Choices;
use super::launcher::Launcher;
use super::panic_hook::install_panic_hook;
use super::settings::variable;
use crate::base::{Notice, Rank, Result, Topology, warn};
use crate::observe::{ReportWriter, list_ranks};
use crate::rank::{Attempt, Job, Monitor, Settings, Signals, TransportKind};
use crate::transport::Host;

/// A job whose settings and transport are decided, and which has not started yet.
pub(super) struct LaunchPlan {
    pub settings: Settings,
    pub transport: TransportKind,
    pub launcher: Option<Launcher>,
    signals: Option<Signals>,
}

impl LaunchPlan {
    pub fn new(chosen: &Choices) -> Result<Self> {
        install_panic_hook();
        let is_child = Launcher::is_inherited(&variable, std::process::id());
        let launcher = Launcher::detect(&variable).filter(|_| !is_child);
        // The parent's job may have been told to use MPI, but a child process cannot join that job.
        let is_inherited =
            |name: &str, value: &str| is_child && name == "RANKTOR_TRANSPORT" && value.eq_ignore_ascii_case("mpi");
        let settings = Settings::resolve(chosen, &|name| variable(name).filter(|value| !is_inherited(name, value)))?;
        let settings = Settings { is_child, is_restarted: settings.is_restarted && !is_child, ..settings };
        let default = if launcher.is_some() { TransportKind::Mpi } else { TransportKind::Threads };
        let signals = chosen.stops_on_signals.then(Signals::listen).transpose()?;
        let transport = settings.transport.unwrap_or(default);
        if transport != TransportKind::Sim && !settings.sim.losses.is_empty() {
            warn("only the simulator loses ranks (RANKTOR_LOSE); set RANKTOR_TRANSPORT=sim");
        }
        Ok(Self { transport, settings, launcher, signals })
    }

    /// Creates a job whose ranks are all in this process. `default` returns their number if the settings have none.
    pub fn in_this_process(&self, default: impl FnOnce(&Host) -> usize) -> Result<Job> {
        let host = Host::detect();
        let size = self.settings.ranks.unwrap_or(default(&host));
        let can_survive = self.settings.survives && self.transport == TransportKind::Sim;
        self.in_this_process_as(Attempt::first(size, 0..size, can_survive), host)
    }

    pub fn in_this_process_as(&self, attempt: Attempt, mut host: Host) -> Result<Job> {
        host.ranks = attempt.initial_ranks.len();
        let topology = self.local_topology(host.ranks);
        self.job(attempt, host, topology, Some(self.settings.writer()?))
    }

    /// The ranks of one process share a host. But every seed of the simulator except 0 shapes the trees of collectives
    /// as if they were on several, in blocks or round-robin.
    fn local_topology(&self, size: usize) -> Topology {
        let varies = self.settings.sim.seed.is_some_and(|seed| seed > 0);
        let Some(mut rng) = self.settings.rng(self.transport, "hosts").filter(|_| varies) else {
            return Topology::new(vec![(); size]);
        };
        let step = rng.among(1..=size as u64) as usize;
        let is_round_robin = rng.among(0..=1) == 0;
        Topology::new((0..size).map(|rank| if is_round_robin { rank % step } else { rank / step }))
    }

    pub fn notify_of_start(&self) {
        self.settings.notify(if self.signals.is_some() { Notice::Listening } else { Notice::Started });
    }

    /// Says that the job goes on without these ranks of an attempt.
    pub fn report_recovery(&self, attempt: &Attempt, lost: &[Rank]) {
        let left = attempt.initial_ranks.len() - lost.len();
        let lost = Vec::from_iter(lost.iter().map(|rank| attempt.initial_ranks[rank.0]));
        if !self.settings.is_sweep {
            let size = attempt.initial_size;
            warn(format_args!("the job has lost {}, and goes on with {left} of its {size} ranks", list_ranks(&lost)));
        }
    }

    pub fn job(&self, attempt: Attempt, host: Host, topology: Topology, writer: Option<ReportWriter>) -> Result<Job> {
        Ok(Job {
            monitor: Monitor::start(&self.settings)?,
            settings: self.settings.clone(),
            transport: self.transport,
            size: attempt.initial_ranks.len(),
            attempt,
            host,
            topology: topology.into(),
            place: None,
            start: SystemTime::now(),
            borrowed_thread: None,
            signals: self.signals.clone().into(),
            recordings: Default::default(),
            writer: writer.into(),
            status: Default::default(),
        })
    }
}
