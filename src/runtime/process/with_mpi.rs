//! The MPI process, in a build with the `mpi` feature.
//!
//! The methods that run an attempt return an error only if a rank is lost. Any other failure aborts the job.

use std::time::SystemTime;

use crate::base::{Error, Notice, Rank, Result, ensure, error, lock, warn};
use crate::observe::{RankReport, ReportWriter};
use crate::rank::{Attempt, Job};
use crate::runtime::launcher::Launcher;
use crate::runtime::plan::LaunchPlan;
use crate::runtime::settings::variable;
use crate::transport::{Session, Transport};

pub(crate) struct Process {
    session: Session,
    plan: LaunchPlan,
    attempt: Attempt,
}

impl Process {
    /// Joins the job collectively. `on_another_thread` says whether the rank will call MPI from a thread other than
    /// this one.
    pub(in crate::runtime) fn open(plan: LaunchPlan, on_another_thread: bool) -> Result<Self> {
        let settings = &plan.settings;
        let is_adopted = settings.communicator.is_some();
        ensure!(!(settings.survives && is_adopted), Launch, "a job on an adopted communicator cannot `survive`");
        let session = Session::open(settings.communicator, on_another_thread, settings.survives)?;
        let (name, claim) = Launcher::claim(&variable, std::process::id());
        session.export(name, &claim);
        let is_singleton = session.initial_size == 1 && !is_adopted;
        if let Some(launcher) = plan.launcher.as_ref().filter(|launcher| is_singleton && launcher.size > Some(1)) {
            return Err(error!(
                Launch,
                "{launcher} started several processes, but MPI sees only this one; use the launcher of the MPI library \
                 that this program was built with (for `srun`, see its --mpi option)"
            ));
        }
        if settings.survives && !session.can_survive() && session.rank == Rank::ROOT {
            warn(
                "this job cannot survive a loss in place, since its MPI runs without fault tolerance (ULFM). A loss ends \
                 the job; `ranktor run` then starts it again, and it goes on from its folder of checkpoints if it has one",
            );
        }
        let mut attempt = Attempt::first(session.size, session.rank.0..session.rank.0 + 1, session.can_survive());
        attempt.has_ulfm = session.has_ulfm();
        Ok(Self { session, plan, attempt })
    }

    pub fn rank(&self) -> Rank {
        self.session.rank
    }

    pub fn is_alive(&self) -> bool {
        self.session.is_alive()
    }

    /// Begins an attempt collectively.
    pub fn begin_attempt(&mut self) -> Result<Job> {
        let is_root = self.rank() == Rank::ROOT;
        let writer =
            self.session.check_builds()?.and_then(|()| is_root.then(|| self.plan.settings.writer()).transpose());
        let writer = writer.unwrap_or_else(|error| self.abort(&error.on_rank(self.rank().0), || ()));
        // Rank 0 decides these for all ranks, since a launcher may not pass its environment on to other hosts.
        let settings = &mut self.plan.settings;
        let own = serde_json::to_vec(&(&settings.trace, settings.stats, SystemTime::now())).expect("the path is text");
        let start;
        (settings.trace, settings.stats, start) =
            serde_json::from_slice(&self.session.broadcast(own)?).expect("all ranks run the same build");
        let (host, place, topology) = self.session.survey_host(settings.shared_memory)?;
        let job = self.plan.job(self.attempt.clone(), host, topology, writer);
        let job = job.unwrap_or_else(|error| self.abort(&error.on_rank(self.rank().0), || ()));
        if is_root {
            self.plan.notify_of_start();
        }
        Ok(Job { start, place: Some(place), ..job })
    }

    /// See [`Session::connector`].
    pub fn connector(&mut self, job: &Job) -> Result<impl FnOnce() -> Box<dyn Transport> + Send + use<>> {
        self.session.connector(job.status.clone())
    }

    /// Ends an attempt collectively, once this process's rank has ended. Rank 0 gets the ranks' reports.
    pub fn end_attempt(&mut self, job: &Job) -> Result<Option<ReportWriter>> {
        match job.status.failure() {
            Some(loss) if job.status.is_interrupted() => return Err(loss),
            // The other ranks are about to be killed, so only this one's recording can be kept.
            Some(error) => self.abort(&error, || drop(job.conclude())),
            None => {}
        }
        let session = &mut self.session;
        let mut writer = lock(&job.writer).take();
        for own in job.take_reports() {
            let Some(writer) = &mut writer else {
                session.send_to_root(&serde_json::to_vec(&own).expect("a report is plain data"))?;
                session.send_to_root(&own.events)?;
                continue;
            };
            writer.add(own);
            for rank in (1..session.size).map(Rank) {
                let mut report: RankReport =
                    serde_json::from_slice(&session.receive(rank)?).expect("all ranks run the same build");
                report.events = session.receive(rank)?;
                writer.add(report);
            }
        }
        session.confirm().map(|()| writer)
    }

    /// Agrees with the other survivors on who is left, or aborts a job that cannot survive.
    pub fn recover(&mut self, loss: Error) {
        let lost = self.session.shrink(loss).unwrap_or_else(|loss| {
            Notice::Lost.send();
            self.session.abort(&loss.on_rank(self.rank().0), || ())
        });
        if self.rank() == Rank::ROOT {
            self.plan.report_recovery(&self.attempt, &lost);
        }
        self.attempt = self.attempt.without(&lost);
    }

    /// Ends the job collectively, after its last attempt.
    pub fn close(self, writer: Option<ReportWriter>) -> Result<()> {
        if self.rank() == Rank::ROOT {
            Notice::Ended.send();
        }
        self.session.close();
        writer.map_or(Ok(()), ReportWriter::finish)
    }

    fn abort(&self, error: &Error, before_abort: impl FnOnce()) -> ! {
        Notice::Failed.send();
        self.session.abort(error, before_abort)
    }

    /// See [`Session::abort_now`].
    pub fn abort_now(&self, error: &Error, is_loss: bool) -> ! {
        if is_loss { Notice::Lost } else { Notice::Failed }.send();
        self.session.abort_now(error)
    }
}
