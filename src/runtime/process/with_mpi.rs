//! The MPI process, in a build with the `mpi` feature.

use std::path::PathBuf;
use std::time::SystemTime;

use crate::base::{Error, Rank, Result, error};
use crate::observe::{RankReport, ReportWriter};
use crate::rank::{Job, TransportKind};
use crate::runtime::launcher::Launcher;
use crate::runtime::plan::LaunchPlan;
use crate::runtime::settings::variable;
use crate::transport::{Session, Transport};

pub(crate) struct Process {
    session: Session,
    /// Only rank 0 has a writer.
    writer: Option<ReportWriter>,
}

/// The trace file, whether statistics are wanted, and the job's start time. Rank 0 decides these for all ranks, since a
/// launcher may not pass its environment variables on to other hosts.
type Decision = (Option<PathBuf>, bool, SystemTime);

impl Process {
    /// Joins the job collectively. `on_another_thread` says whether the rank will call MPI from a thread other than
    /// this one.
    pub(crate) fn join(plan: LaunchPlan, on_another_thread: bool) -> Result<(Self, Job)> {
        let LaunchPlan { mut settings, launcher, signals, .. } = plan;
        let mut session = Session::open(settings.communicator, on_another_thread)?;
        let (name, claim) = Launcher::claim(&variable, std::process::id());
        session.export(name, &claim);
        let is_singleton = session.size == 1 && settings.communicator.is_none();
        if let Some(launcher) = launcher.filter(|launcher| is_singleton && launcher.size.is_some_and(|size| size > 1)) {
            return Err(error!(
                Launch,
                "{launcher} started several processes, but MPI sees only this one; use the launcher of the MPI library \
                 that this program was built with (for `srun`, see its --mpi option)"
            ));
        }
        let writer =
            session.check_builds().and_then(|()| (session.rank == Rank::ROOT).then(|| settings.writer()).transpose());
        let writer = writer.unwrap_or_else(|error| session.abort(&error.on_rank(session.rank.0), || ()));
        let own = serde_json::to_vec(&(&settings.trace, settings.stats, SystemTime::now())).expect("the path is text");
        let decision: Decision = serde_json::from_slice(&session.broadcast(own)).expect("all ranks run the same build");
        settings.trace = decision.0;
        settings.stats = decision.1;
        let (host, place) = session.survey_host(settings.shared_memory);
        let job = Job::new(settings, TransportKind::Mpi, session.size, host, signals);
        let mut job = job.unwrap_or_else(|error| session.abort(&error.on_rank(session.rank.0), || ()));
        job.start = decision.2;
        job.place = Some(place);
        Ok((Self { session, writer }, job))
    }

    pub fn rank(&self) -> Rank {
        self.session.rank
    }

    /// This call is collective. See [`Session::connector`].
    pub fn connector(&self) -> impl FnOnce() -> Box<dyn Transport> + Send + use<> {
        self.session.connector()
    }

    /// Returns false once the host program has finalised MPI.
    pub fn is_alive(&self) -> bool {
        self.session.is_alive()
    }

    /// Aborts the job without any other MPI call, for a rank that may be stuck inside MPI.
    pub fn abort_now(&self, error: &Error) -> ! {
        self.session.abort_now(error)
    }

    /// Ends this process's part once its rank has ended. A failed job is aborted. Otherwise the call is collective, and
    /// gathers the ranks' reports on rank 0.
    pub fn conclude(mut self, job: &Job) -> Result<()> {
        if let Some(error) = job.status.failure() {
            // The other ranks are about to be killed, so only this one's recording can be kept.
            self.session.abort(&error, || drop(job.settings.writer().and_then(|writer| job.conclude(writer))));
        }
        for own in job.take_reports() {
            let Some(writer) = &mut self.writer else {
                self.session.send_to_root(&serde_json::to_vec(&own).expect("findings are plain data"));
                self.session.send_to_root(&own.events);
                continue;
            };
            writer.add(own);
            for rank in (1..self.session.size).map(Rank) {
                let mut report: RankReport =
                    serde_json::from_slice(&self.session.receive(rank)).expect("all ranks run the same build");
                report.events = self.session.receive(rank);
                writer.add(report);
            }
        }
        self.session.close();
        self.writer.map_or(Ok(()), ReportWriter::finish)
    }
}
