//! Races recovery in place against starting again from disk, on 4 MPI ranks of 128 MiB. Run it through
//! `scripts/bench recovery`, which provides an MPI with fault tolerance.
//!
//! The program starts itself under `ranktor run`, with the name of a measurement as its argument.

use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::{Instant, SystemTime};

use ranktor::prelude::*;
use ranktor::{Checkpoints, State};

const RANKS: usize = 4;
const CELLS: [usize; 3] = [512, 512, 256];
const ROUNDS: usize = 7;
const STEPS: usize = 20;

struct Diffuse(Field<f64, 3>);

impl Kernel<3> for Diffuse {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        let u = |offset| c.get(&self.0, offset);
        let around = u([-1, 0, 0]) + u([1, 0, 0]) + u([0, -1, 0]) + u([0, 1, 0]) + u([0, 0, -1]) + u([0, 0, 1]);
        c.set(&self.0, around * 0.1 + u([0, 0, 0]) * 0.4);
    }
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().expect("the clock is set").as_secs_f64()
}

async fn timed(world: &World, work: impl Future<Output = ranktor::Result<()>>) -> ranktor::Result<f64> {
    world.barrier().await?;
    let start = Instant::now();
    work.await?;
    world.barrier().await.map(|()| start.elapsed().as_secs_f64())
}

/// Rank 0 prints the times of the measurement, one on each line.
async fn measure(world: World, what: &str, folder: &Path) -> Result<(), BoxError> {
    let grid = Grid::builder("box", CELLS).periodic([true; 3]).build(&world)?;
    let diffuse = Diffuse(grid.field("u").halo(1).build()?);
    let state = || State::new().field(&diffuse.0);
    let [in_memory, on_disk] = [Checkpoints::in_memory(&world, "run"), Checkpoints::new(&world, folder)];
    let checkpoints = if what == "restart" { &on_disk } else { &in_memory };
    let print = |time: f64| (world.rank() == 0).then(|| println!("{time}"));
    let is_restored = checkpoints.restore(state()).await?;
    if !is_restored {
        diffuse.0.fill(|[x, y, z]| (x * y + z) as f64).await?;
    }
    timed(&world, async { grid.iterate(&diffuse, 1).await.map(drop) }).await?;
    match what {
        _ if is_restored => _ = print(now()),
        "saves" => {
            for _ in 0..ROUNDS {
                print(timed(&world, on_disk.save(state())).await?);
                print(timed(&world, in_memory.save(state())).await?);
            }
        }
        "steps" | "steps-surviving" => {
            let mut best = f64::MAX;
            for _ in 0..3 {
                best = best.min(timed(&world, async { grid.iterate(&diffuse, STEPS).await.map(drop) }).await?);
            }
            print(best);
        }
        _ => {
            checkpoints.save(state()).await?;
            if world.rank() == 1 {
                std::fs::write(folder.with_extension("killed"), now().to_string())?;
                nix::sys::signal::raise(nix::sys::signal::SIGKILL)?;
            }
            loop {
                grid.iterate(&diffuse, STEPS).await?;
            }
        }
    }
    Ok(())
}

/// Returns the times that a job prints, counted from its kill if it has one.
fn job(what: &str) -> Result<Vec<f64>, BoxError> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_ranktor"));
    command.args(["run", "-n", &RANKS.to_string()]).args(["restart", "steps"].contains(&what).then_some("--no-ulfm"));
    let output = command.arg(std::env::current_exe()?).arg(what).arg(folder.path().join("saved")).output()?;
    if !output.status.success() {
        return Err(format!("{what} has failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    let killed = std::fs::read_to_string(folder.path().join("saved.killed")).map_or(Ok(0.0), |text| text.parse())?;
    String::from_utf8(output.stdout)?.lines().map(|line| Ok(line.parse::<f64>()? - killed)).collect()
}

/// Each pair is the time of the baseline and that of the other way.
fn report(what: &str, floor: f64, mut pairs: Vec<[f64; 2]>) -> bool {
    pairs.sort_by(|one, other| (one[0] / one[1]).total_cmp(&(other[0] / other[1])));
    let [least, median, most] = [0, ROUNDS / 2, ROUNDS - 1].map(|index| pairs[index][0] / pairs[index][1]);
    let [theirs, ours] = pairs[ROUNDS / 2];
    let verdict = if median >= floor { "ok  " } else { "MISS" };
    println!(
        "{verdict} {what}: {median:.2}x ({least:.2} to {most:.2}), floor {floor}x; {ours:.3} s against {theirs:.3} s"
    );
    median >= floor
}

fn main() -> Result<ExitCode, BoxError> {
    if let [_, what, folder] = Vec::from_iter(std::env::args()).as_slice() {
        let (what, folder) = (what.clone(), folder.clone());
        let runtime = Runtime::builder().survive(what == "in-place" || what == "steps-surviving");
        runtime.run(async move |world| measure(world, &what, folder.as_ref()).await)?;
        return Ok(ExitCode::SUCCESS);
    }
    let pairs =
        |theirs, ours| (0..ROUNDS).map(|_| Ok([job(theirs)?[0], job(ours)?[0]])).collect::<Result<_, BoxError>>();
    let holds = [
        report("recovery in place against a restart", 2.0, pairs("restart", "in-place")?),
        report("a save in memory against one to disk", 3.0, job("saves")?.as_chunks().0.to_vec()),
        report("steps with `survive` against without", 0.97, pairs("steps", "steps-surviving")?),
    ];
    Ok(if holds == [true; 3] { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
