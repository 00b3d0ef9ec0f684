//! Decides how a job will run.

use super::builder::RuntimeBuilder;
use super::launcher::Launcher;
use super::panic_hook::install_panic_hook;
use super::settings::variable;
use crate::base::Result;
use crate::observe::ReportWriter;
use crate::rank::{Job, Settings, Signals, TransportKind};
use crate::transport::Host;

/// A job whose settings and transport are decided, and which has not started yet.
pub(super) struct LaunchPlan {
    pub settings: Settings,
    pub transport: TransportKind,
    pub launcher: Option<Launcher>,
    pub signals: Option<Signals>,
}

impl LaunchPlan {
    pub fn new(builder: &RuntimeBuilder) -> Result<Self> {
        install_panic_hook();
        let is_child = Launcher::is_inherited(&variable, std::process::id());
        let launcher = Launcher::detect(&variable).filter(|_| !is_child);
        // The parent's job may have been told to use MPI, but a child process cannot join that job.
        let is_inherited =
            |name: &str, value: &str| is_child && name == "RANKTOR_TRANSPORT" && value.eq_ignore_ascii_case("mpi");
        let settings = Settings::resolve(builder, &|name| variable(name).filter(|value| !is_inherited(name, value)))?;
        let default = if launcher.is_some() { TransportKind::Mpi } else { TransportKind::Threads };
        let signals = builder.stops_on_signals.then(Signals::listen).transpose()?;
        Ok(Self { transport: settings.transport.unwrap_or(default), settings, launcher, signals })
    }

    /// Creates a job whose ranks are all in this process. `default` returns their number if the settings have none.
    pub fn in_this_process(self, default: impl FnOnce(&Host) -> usize) -> Result<(Job, ReportWriter)> {
        let writer = self.settings.writer()?;
        let mut host = Host::detect();
        host.ranks = self.settings.ranks.unwrap_or(default(&host));
        Ok((Job::new(self.settings, self.transport, host.ranks, host, self.signals)?, writer))
    }
}
