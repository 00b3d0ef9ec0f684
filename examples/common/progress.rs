//! A progress bar for a loop that all ranks run.

use indicatif::{ProgressBar, ProgressStyle};
use ranktor::{BoxError, World};

pub struct Progress {
    bar: ProgressBar,
    steps: usize,
    stride: usize,
}

impl Progress {
    /// Collective. Rank 0 draws the bar, if it is `wanted` and there is a terminal.
    pub async fn new(world: &World, steps: usize, wanted: bool) -> Result<Self, BoxError> {
        let bar = if wanted && world.rank() == 0 { ProgressBar::new(steps as u64) } else { ProgressBar::hidden() };
        bar.set_style(ProgressStyle::with_template("{wide_bar} step {pos} of {len}, {eta} left")?);
        let drawn = world.broadcast(0, Some(!bar.is_hidden())).await?;
        Ok(Self { bar, steps, stride: if drawn { steps.div_ceil(100).min(100) } else { steps }.max(1) })
    }

    /// The steps in strides, which are the same on every rank. The bar moves between them.
    pub fn strides(&self) -> impl Iterator<Item = usize> {
        (0..self.steps).step_by(self.stride).map(|done| {
            self.bar.set_position(done as u64);
            self.stride.min(self.steps - done)
        })
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
