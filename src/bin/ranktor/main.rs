//! `ranktor run`, `ranktor doctor` and `ranktor bench`. They use the public API alone.

mod bench;
mod doctor;
mod run;

use std::io::Write;

use clap::{CommandFactory, Parser, Subcommand};
use ranktor::Runtime;
use serde_json::{Map, Value, json};

/// Runs a job, or checks and measures the ranks that it is started on: threads, or those of mpirun or srun.
#[derive(Parser)]
#[command(name = "ranktor", version)]
struct Flags {
    #[command(subcommand)]
    command: Option<Command>,
    /// How many ranks to run as threads; a launcher decides for itself [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    ranks: Option<usize>,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Start a program on MPI ranks, and start it again after a lost process
    Run(run::RunFlags),
    /// Report the transport, hosts, cores and GPUs, and test a ring of all ranks and each pair of hosts (the default)
    Doctor {
        /// Fail if the ranks are on fewer hosts
        #[arg(long, value_name = "N")]
        expect_hosts: Option<usize>,
        /// Also try this folder for checkpoints: whether all ranks share it, can lock it, and have room
        #[arg(long, value_name = "DIR")]
        checkpoint: Option<std::path::PathBuf>,
    },
    /// Measure one thing, or messages and halos at their default sizes
    Bench {
        #[command(subcommand)]
        which: Option<bench::Bench>,
    },
}

/// A command's results, as JSON figures and as lines of text. Only rank 0's report is printed.
#[derive(Default)]
struct Report {
    figures: Map<String, Value>,
    lines: Vec<String>,
}

impl Report {
    /// Adds one result in both forms.
    fn add(&mut self, key: &str, figure: impl Into<Value>, line: String) {
        self.figures.insert(key.into(), figure.into());
        self.lines.push(line);
    }
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    if let Some(Command::Run(run_flags)) = &flags.command {
        if flags.ranks.is_some() || flags.json {
            let advice = "`ranktor run` takes -n, and a program's own flags go after its name";
            Flags::command().error(clap::error::ErrorKind::ArgumentConflict, advice).exit();
        }
        std::process::exit(run::run(run_flags).into());
    }
    let job = Runtime::builder().ranks(flags.ranks).run(async move |world| {
        let mut report = Report::default();
        report.figures.insert("ranks".into(), json!(world.size()));
        let transport = world.transport().to_string();
        report.add("transport", &*transport, format!("transport: {transport}, ranks: {}", world.size()));
        match &flags.command {
            Some(Command::Run(_)) => unreachable!("it starts no ranks of its own"),
            None => doctor::examine(&world, None, &mut report).await?,
            Some(Command::Doctor { expect_hosts, checkpoint }) => {
                doctor::examine(&world, *expect_hosts, &mut report).await?;
                if let Some(folder) = checkpoint {
                    doctor::folder::examine(&world, folder, &mut report).await?;
                }
            }
            Some(Command::Bench { which }) => bench::measure(&world, *which, &mut report).await?,
        }
        if world.rank() == 0 {
            let text = if flags.json { Value::Object(report.figures).to_string() } else { report.lines.join("\n") };
            writeln!(std::io::stdout(), "{text}")?;
        }
        Ok(())
    });
    job.map(drop)
}
