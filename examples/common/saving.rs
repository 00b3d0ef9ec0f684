//! The flags for checkpoints, and when to save one.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use ranktor::{BoxError, Checkpoints, RuntimeBuilder, State, World};
use serde::{Deserialize, Serialize};

/// With `--survive` and no `--every`, a checkpoint is saved after this many steps.
const EVERY: usize = 100;

#[derive(Clone, clap::Args)]
#[command(group = clap::ArgGroup::new("place").args(["checkpoint", "survive"]).multiple(true))]
pub struct SavingFlags {
    /// Go on from the checkpoint in this folder if it has one, and save one at the end. SIGUSR1, SIGUSR2, SIGTERM and
    /// SIGINT then end the run early, without an error
    #[arg(long, value_name = "DIR")]
    pub checkpoint: Option<PathBuf>,
    /// Keep checkpoints in memory, and go on with the ranks that are left after a loss
    #[arg(long)]
    pub survive: bool,
    /// Also save one every N steps [default with --survive: 100]
    #[arg(long, value_name = "N", requires = "place")]
    pub every: Option<NonZeroUsize>,
}

impl SavingFlags {
    pub fn configure(&self, runtime: RuntimeBuilder) -> RuntimeBuilder {
        runtime.stop_on_signals(self.checkpoint.is_some()).survive(self.survive)
    }

    fn checkpoints(&self, world: &World) -> Option<Checkpoints> {
        let in_memory = self.survive.then(|| Checkpoints::in_memory(world, "run"));
        match (in_memory, &self.checkpoint) {
            (Some(in_memory), Some(folder)) => Some(in_memory.backed_by(folder)),
            (None, Some(folder)) => Some(Checkpoints::new(world, folder)),
            (in_memory, None) => in_memory,
        }
    }
}

/// Identifies a run's input. Files are compared by their contents, not by their names.
#[derive(Clone, Serialize, Deserialize)]
pub enum Input {
    BuiltIn(String),
    File { name: String, crc32: u32 },
}

impl Input {
    /// Collective. `flag` describes the built-in problem, which is taken if there is no file.
    pub async fn new(world: &World, saving: &SavingFlags, file: Option<&Path>, flag: String) -> Result<Self, BoxError> {
        let Some(path) = file.filter(|_| saving.checkpoint.is_some()) else { return Ok(Self::BuiltIn(flag)) };
        let crc32 = (world.rank() == 0).then(|| checksum(path)).transpose();
        let crc32 = crc32.map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
        Ok(Self::File { name: path.display().to_string(), crc32: world.broadcast(0, crc32).await? })
    }
}

fn checksum(path: &Path) -> io::Result<u32> {
    let mut reader = BufReader::with_capacity(1 << 20, File::open(path)?);
    let mut hasher = crc32fast::Hasher::new();
    while !reader.fill_buf()?.is_empty() {
        hasher.update(reader.buffer());
        reader.consume(reader.buffer().len());
    }
    Ok(hasher.finalize())
}

impl PartialEq for Input {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::BuiltIn(one), Self::BuiltIn(other)) => one == other,
            (Self::File { crc32: one, .. }, Self::File { crc32: other, .. }) => one == other,
            _ => false,
        }
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn(flag) => f.write_str(flag),
            Self::File { name, crc32 } => write!(f, "{name} with the checksum {crc32:08x}"),
        }
    }
}

/// Counts the steps of a run across restarts, and saves checkpoints when they are due.
pub struct StepCounter {
    world: World,
    checkpoints: Option<Checkpoints>,
    every: usize,
    pub step: usize,
    last: usize,
    pub resumed_from: Option<usize>,
    /// The step of the latest checkpoint.
    saved: Option<usize>,
}

impl StepCounter {
    /// Collective. Restores the state, if there is a checkpoint.
    pub async fn begin(world: &World, flags: &SavingFlags, last: usize, state: State<'_>) -> Result<Self, BoxError> {
        let checkpoints = flags.checkpoints(world);
        let mut step = 0;
        let mut resumed_from = None;
        if let Some(checkpoints) = &checkpoints {
            let folder = flags.checkpoint.as_deref().unwrap_or("memory".as_ref());
            checkpoints.prepare().await?;
            resumed_from = checkpoints.restore(state.value("step", &mut step)).await?.then_some(step);
            if step > last {
                return Err(format!("{} is at step {step}, which is past --steps {last}", folder.display()).into());
            }
            if resumed_from.is_some() && world.rank() == 0 {
                let place = if world.size() == world.initial_size() {
                    format!(", in {}", folder.display())
                } else {
                    String::new()
                };
                eprintln!("resuming from step {step}{place}");
            }
        }
        let every = flags.every.map_or(if flags.survive { EVERY } else { usize::MAX }, NonZeroUsize::get);
        // After a loss, the checkpoint may have come from memory before it reached the folder.
        let saved = resumed_from.filter(|_| world.size() == world.initial_size());
        Ok(Self { world: world.clone(), checkpoints, every, step, last, resumed_from, saved })
    }

    /// Whether [`Self::advance`] will save after `steps` more steps, even with no request to stop.
    pub fn saves_after(&self, steps: usize) -> bool {
        self.is_saving() && steps == self.room()
    }

    pub fn is_saving(&self) -> bool {
        self.checkpoints.is_some()
    }

    /// The most steps that may be taken before the next call of [`Self::advance`], or 0 at the end of the run.
    pub fn room(&self) -> usize {
        (self.last - self.step).min(self.every - self.step % self.every)
    }

    /// Collective. Counts `steps` more steps, saves a checkpoint if one is due, and ends the run if the job is asked to
    /// stop.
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

    /// The number of steps taken since this run started or resumed.
    pub fn taken(&self) -> usize {
        self.step - self.resumed_from.unwrap_or(0)
    }
}
