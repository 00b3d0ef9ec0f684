//! The flags that all examples share, and the checks and reports that go with them.

use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use ranktor::{AtomicFile, BoxError, Runtime, RuntimeBuilder, World};
use serde_json::{Value, json};

#[derive(Clone, clap::Args)]
pub struct Common {
    /// How many ranks to run as threads; a launcher decides for itself [default: one for each core]
    #[arg(long, value_name = "N")]
    pub ranks: Option<usize>,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
}

impl Common {
    pub fn runtime(&self) -> RuntimeBuilder {
        Runtime::builder().ranks(self.ranks)
    }

    /// Returns on rank 0 the figures as JSON with `--json`, and otherwise the summary.
    pub fn describe(&self, world: &World, mut figures: Value, summary: &str) -> Option<String> {
        figures["ranks"] = json!(world.initial_size());
        figures["transport"] = json!(world.transport().to_string());
        (world.rank() == 0).then(|| if self.json { figures.to_string() } else { summary.into() })
    }

    /// Prints what [`Self::describe`] returns.
    pub fn report(&self, world: &World, figures: Value, summary: &str) -> io::Result<()> {
        self.describe(world, figures, summary).map_or(Ok(()), |text| writeln!(io::stdout(), "{text}"))
    }
}

/// Prints what the ranks have returned. A job that survives losses prints after its end, since its closure may run
/// again.
pub fn print_results(results: Vec<Option<String>>) -> ranktor::Result<()> {
    let printed = results.into_iter().flatten().try_for_each(|text| writeln!(io::stdout(), "{text}"));
    printed.map_err(ranktor::Error::application)
}

pub fn parse_size(text: &str) -> Result<Vec<usize>, String> {
    let lengths = text.split(['x', 'X', '×']).map(|length| length.trim().parse().ok().filter(|&length| length > 0));
    let size = lengths.collect::<Option<Vec<usize>>>().filter(|size| size.len() <= 3);
    size.ok_or("write 1 to 3 whole numbers above 0, as in 64x64x32".into())
}

pub fn parse_plane(text: &str) -> Result<[usize; 2], String> {
    let size = parse_size(text).ok().and_then(|size| size.try_into().ok());
    size.ok_or("write 2 whole numbers above 0, as in 640x480".into())
}

pub fn number_in(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or(format!("write a number from {:?} to {:?}", range.start(), range.end()))
    }
}

/// Refuses a run whose particles need more memory than the hosts have.
pub fn check_memory(world: &World, particles: f64, bytes_each: f64) -> Result<(), BoxError> {
    let host = world.host();
    let share = particles * bytes_each / world.size() as f64;
    if share * host.ranks as f64 > host.memory as f64 {
        return Err(format!("{particles:.3e} particles do not fit in the memory of {} ranks", world.size()).into());
    }
    Ok(())
}

/// Fails on rank 0, before the work, if an output cannot be written or would replace another file of the run. Only the
/// first output, which is an array, may replace an `.npy` input.
pub fn check_outputs(world: &World, inputs: &[&Option<PathBuf>], outputs: &[&Option<PathBuf>]) -> Result<(), BoxError> {
    let whole = |path: &PathBuf| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    for (number, path) in outputs.iter().enumerate().filter(|_| world.rank() == 0) {
        let Some(path) = path else { continue };
        check_writable(path)?;
        let is_array = number == 0 && path.extension() == Some("npy".as_ref());
        let others = outputs[..number].iter().chain(if is_array { &[] } else { inputs });
        if others.copied().flatten().any(|other| whole(other) == whole(path)) {
            return Err(format!("an output would overwrite {}, which has another use", path.display()).into());
        }
    }
    Ok(())
}

/// Fails before the work if `path` cannot be written. The check changes no file.
pub fn check_writable(path: &Path) -> Result<(), BoxError> {
    AtomicFile::create(path).map(drop).map_err(|cause| format!("cannot write {}: {cause}", path.display()).into())
}
