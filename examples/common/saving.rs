//! The flags for checkpoints, and when to save one.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use ranktor::{BoxError, Checkpoints, State, World};

#[derive(Clone, clap::Args)]
pub struct SavingFlags {
    /// Go on from the checkpoint in this folder if it has one, and save one at the end. SIGUSR1, SIGTERM and SIGINT
    /// then end the run early and well
    #[arg(long, value_name = "DIR")]
    pub checkpoint: Option<PathBuf>,
    /// Also save one every N steps
    #[arg(long, value_name = "N", requires = "checkpoint")]
    pub every: Option<NonZeroUsize>,
}

/// Counts the steps of a run, from step 0 of the first.
pub struct Course {
    world: World,
    checkpoints: Option<Checkpoints>,
    every: usize,
    pub step: usize,
    last: usize,
    pub resumed_from: Option<usize>,
    /// The step of the latest checkpoint.
    saved: Option<usize>,
}

impl Course {
    /// Collective. Restores the state, if there is a checkpoint.
    pub async fn begin(world: &World, flags: &SavingFlags, last: usize, state: State<'_>) -> Result<Self, BoxError> {
        let (checkpoints, mut step) = (flags.checkpoint.as_ref().map(|folder| Checkpoints::new(world, folder)), 0);
        let mut resumed_from = None;
        if let Some((checkpoints, folder)) = checkpoints.as_ref().zip(flags.checkpoint.as_ref()) {
            resumed_from = checkpoints.restore(state.value("step", &mut step)).await?.then_some(step);
            if step > last {
                return Err(format!("{} is at step {step}, which is past --steps {last}", folder.display()).into());
            }
            checkpoints.prepare().await?;
        }
        let every = flags.every.map_or(usize::MAX, NonZeroUsize::get);
        Ok(Self { world: world.clone(), checkpoints, every, step, last, resumed_from, saved: resumed_from })
    }

    pub fn is_saving(&self) -> bool {
        self.checkpoints.is_some()
    }

    /// How many steps may be taken before the next call of [`Self::advance`]. It is 0 at the end.
    pub fn room(&self) -> usize {
        (self.last - self.step).min(self.every - self.step % self.every)
    }

    /// Collective. So many steps have been taken. It saves if that is due, and ends the run if the job is asked to stop.
    pub async fn advance(&mut self, steps: usize, state: State<'_>) -> ranktor::Result<()> {
        self.step += steps;
        let Some(checkpoints) = &self.checkpoints else { return Ok(()) };
        if self.world.should_stop().await? {
            self.last = self.step;
        }
        if (self.step == self.last || self.step.is_multiple_of(self.every))
            && self.saved.replace(self.step) != Some(self.step)
        {
            checkpoints.save(state.value("step", &mut { self.step })).await?;
        }
        Ok(())
    }

    /// How many steps this run has taken.
    pub fn taken(&self) -> usize {
        self.step - self.resumed_from.unwrap_or(0)
    }
}
