//! The stub for a build without MPI, in which joining an MPI job returns an error.

use crate::base::{Error, Rank, Result, error};
use crate::rank::Job;
use crate::runtime::plan::LaunchPlan;
use crate::transport::Transport;

pub(crate) enum Process {}

impl Process {
    pub(crate) fn join(plan: LaunchPlan, _: bool) -> Result<(Self, Job)> {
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

    pub fn connector(&self) -> fn() -> Box<dyn Transport> {
        match *self {}
    }

    pub fn is_alive(&self) -> bool {
        match *self {}
    }

    pub fn abort_now(&self, _: &Error) -> ! {
        match *self {}
    }

    pub fn conclude(self, _: &Job) -> Result<()> {
        match self {}
    }
}
