//! The flags of every example, and its output.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use ranktor::{BoxError, Builder, Runtime, World};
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
    pub fn runtime(&self) -> Builder {
        Runtime::builder().ranks(self.ranks)
    }

    /// Rank 0 prints the figures or the summary.
    pub fn report(&self, world: &World, mut figures: Value, summary: &str) -> io::Result<()> {
        if world.rank() != 0 {
            return Ok(());
        }
        figures["ranks"] = json!(world.size());
        figures["transport"] = json!(world.transport().to_string());
        if self.json { writeln!(io::stdout(), "{figures}") } else { writeln!(io::stdout(), "{summary}") }
    }
}

/// Fails now if `path` could not be written after the work. It changes nothing.
pub fn check_writable(path: &Path) -> Result<(), BoxError> {
    let check = || {
        let mut target = std::path::absolute(path)?;
        if path.is_file() {
            File::options().write(true).open(path)?;
            target = path.canonicalize()?;
        } else if path.exists() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::Error::other("it is not a regular file"));
        }
        let folder = target.parent().unwrap_or(&target);
        folder.metadata()?;
        tempfile::tempfile_in(folder).map_err(|cause| cause.kind().into())
    };
    check().map(drop).map_err(|cause| format!("cannot write {}: {cause}", path.display()).into())
}
