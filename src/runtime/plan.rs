//! Decides how a job will run.

use std::time::SystemTime;

use super::builder::Choices;
use super::launcher::Launcher;
use super::panic_hook::install_panic_hook;
use super::settings::variable;
use crate::base::Result;
use crate::observe::ReportWriter;
use crate::rank::{Job, Monitor, Settings, Signals, TransportKind};
use crate::transport::Host;

/// A job whose settings and transport are decided, and which has not started yet.
pub(super) struct LaunchPlan {
    pub settings: Settings,
    pub transport: TransportKind,
    pub launcher: Option<Launcher>,
    pub signals: Option<Signals>,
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
        let default = if launcher.is_some() { TransportKind::Mpi } else { TransportKind::Threads };
        let signals = chosen.stops_on_signals.then(Signals::listen).transpose()?;
        Ok(Self { transport: settings.transport.unwrap_or(default), settings, launcher, signals })
    }

    /// Creates a job whose ranks are all in this process. `default` returns their number if the settings have none.
    pub fn in_this_process(self, default: impl FnOnce(&Host) -> usize) -> Result<Job> {
        let writer = self.settings.writer()?;
        let mut host = Host::detect();
        host.ranks = self.settings.ranks.unwrap_or(default(&host));
        self.into_job(host.ranks, host, Some(writer))
    }

    pub fn into_job(self, size: usize, host: Host, writer: Option<ReportWriter>) -> Result<Job> {
        Ok(Job {
            monitor: Monitor::start(&self.settings)?,
            settings: self.settings,
            transport: self.transport,
            size,
            host,
            place: None,
            start: SystemTime::now(),
            borrowed_thread: None,
            signals: self.signals.into(),
            recordings: Default::default(),
            writer: writer.into(),
            status: Default::default(),
        })
    }
}
