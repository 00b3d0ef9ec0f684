//! The MPI process, in a build with the `mpi` feature.

use std::time::SystemTime;

use crate::base::{Rank, Result, error, lock};
use crate::observe::{RankReport, ReportWriter};
use crate::rank::Job;
use crate::runtime::launcher::Launcher;
use crate::runtime::plan::LaunchPlan;
use crate::runtime::settings::variable;
use crate::transport::Session;

#[derive(derive_more::Deref)]
pub(crate) struct Process(Session);

impl Process {
    /// Joins the job collectively. `on_another_thread` says whether the rank will call MPI from a thread other than
    /// this one.
    pub(crate) fn join(mut plan: LaunchPlan, on_another_thread: bool) -> Result<(Self, Job)> {
        let settings = &mut plan.settings;
        let mut session = Session::open(settings.communicator, on_another_thread)?;
        let (name, claim) = Launcher::claim(&variable, std::process::id());
        session.export(name, &claim);
        let is_singleton = session.size == 1 && settings.communicator.is_none();
        if let Some(launcher) = plan.launcher.take_if(|launcher| is_singleton && launcher.size > Some(1)) {
            return Err(error!(
                Launch,
                "{launcher} started several processes, but MPI sees only this one; use the launcher of the MPI library \
                 that this program was built with (for `srun`, see its --mpi option)"
            ));
        }
        let writer =
            session.check_builds().and_then(|()| (session.rank == Rank::ROOT).then(|| settings.writer()).transpose());
        let writer = writer.unwrap_or_else(|error| session.abort(&error.on_rank(session.rank.0), || ()));
        // Rank 0 decides these for all ranks, since a launcher may not pass its environment on to other hosts.
        let own = serde_json::to_vec(&(&settings.trace, settings.stats, SystemTime::now())).expect("the path is text");
        let start;
        (settings.trace, settings.stats, start) =
            serde_json::from_slice(&session.broadcast(own)).expect("all ranks run the same build");
        let (host, place) = session.survey_host(settings.shared_memory);
        let job = plan.into_job(session.size, host, writer);
        let job = job.unwrap_or_else(|error| session.abort(&error.on_rank(session.rank.0), || ()));
        Ok((Self(session), Job { start, place: Some(place), ..job }))
    }

    pub fn rank(&self) -> Rank {
        self.0.rank
    }

    /// Ends this process's part once its rank has ended. A failed job is aborted. Otherwise the call is collective, and
    /// gathers the ranks' reports on rank 0.
    pub fn conclude(self, job: &Job) -> Result<()> {
        let Self(session) = self;
        if let Some(error) = job.status.failure() {
            // The other ranks are about to be killed, so only this one's recording can be kept.
            session.abort(&error, || drop(job.conclude()));
        }
        let mut writer = lock(&job.writer).take();
        for own in job.take_reports() {
            let Some(writer) = &mut writer else {
                session.send_to_root(&serde_json::to_vec(&own).expect("a report is plain data"));
                session.send_to_root(&own.events);
                continue;
            };
            writer.add(own);
            for rank in (1..session.size).map(Rank) {
                let mut report: RankReport =
                    serde_json::from_slice(&session.receive(rank)).expect("all ranks run the same build");
                report.events = session.receive(rank);
                writer.add(report);
            }
        }
        session.close();
        writer.map_or(Ok(()), ReportWriter::finish)
    }
}
