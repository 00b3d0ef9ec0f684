//! A progress bar for a loop that all ranks run.

use indicatif::{ProgressBar, ProgressStyle};
use ranktor::{BoxError, World};

pub struct Progress {
    bar: ProgressBar,
    steps: usize,
    stride: usize,
}

fn bar(wanted: bool, length: usize, template: &str) -> Result<ProgressBar, BoxError> {
    let bar = if wanted { ProgressBar::new(length as u64) } else { ProgressBar::hidden() };
    Ok(bar.with_style(ProgressStyle::with_template(template)?))
}

impl Progress {
    /// Collective. Rank 0 draws the bar, if it is `wanted` and there is a terminal.
    pub async fn new(world: &World, steps: usize, wanted: bool) -> Result<Self, BoxError> {
        let bar = bar(wanted && world.rank() == 0, steps, "{wide_bar} step {pos} of {len}, {eta} left")?;
        let drawn = world.broadcast(0, Some(!bar.is_hidden())).await?;
        Ok(Self { bar, steps, stride: if drawn { steps.div_ceil(100).min(100) } else { steps }.max(1) })
    }

    /// Creates a bar for work that has no steps to count.
    pub fn in_percent(world: &World, wanted: bool) -> Result<Self, BoxError> {
        Ok(Self { bar: bar(wanted && world.rank() == 0, 100, "{wide_bar} {pos}%")?, steps: 100, stride: 100 })
    }

    pub fn reach(&self, fraction: f64) {
        self.bar.set_position((fraction.min(1.0) * self.steps as f64) as u64);
    }

    /// The most steps to take between two updates of the bar. The number is the same on every rank.
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// Splits the steps into strides, which are the same on every rank, and updates the bar between them.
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
