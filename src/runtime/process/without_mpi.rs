//! The stub for a build without MPI, in which joining an MPI job returns an error.

use crate::base::{Error, Rank, Result, error};
use crate::observe::ReportWriter;
use crate::rank::Job;
use crate::runtime::plan::LaunchPlan;
use crate::transport::Transport;

pub(crate) enum Process {}

impl Process {
    pub(in crate::runtime) fn open(plan: LaunchPlan, _: bool) -> Result<Self> {
        let reason = match plan.launcher {
            _ if plan.settings.communicator.is_some() => "it adopts a communicator".into(),
            Some(launcher) => format!("{launcher} started it"),
            None => "the `mpi` transport was chosen".into(),
        };
        Err(error!(
            Launch,
            "this program was built without MPI, but {reason}; build it with ranktor's `mpi` feature, or set \
             RANKTOR_TRANSPORT=threads"
        ))
    }

    pub fn rank(&self) -> Rank {
        match *self {}
    }

    pub fn is_alive(&self) -> bool {
        match *self {}
    }

    pub fn begin_attempt(&mut self) -> Result<Job> {
        match *self {}
    }

    pub fn connector(&mut self, _: &Job) -> Result<fn() -> Box<dyn Transport>> {
        match *self {}
    }

    pub fn end_attempt(&mut self, _: &Job) -> Result<Option<ReportWriter>> {
        match *self {}
    }

    pub fn recover(&mut self, _: Error) {
        match *self {}
    }

    pub fn close(self, _: Option<ReportWriter>) -> Result<()> {
        match self {}
    }

    pub fn abort_now(&self, _: &Error, _: bool) -> ! {
        match *self {}
    }
}
