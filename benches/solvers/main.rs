//! Races a V-cycle against plain Rust, and counts the cycles of a solve and the messages of a Fourier transform. Run it
//! through `scripts/bench solvers`.

#[path = "../common/median.rs"]
mod median;
mod plain;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use ranktor::ndarray::indices;
use ranktor::prelude::*;
use ranktor::{Fft, Multigrid, Preconditioner, TransportKind};

use median::median;

const ROUNDS: usize = 9;

fn rough(cell: &[usize]) -> f64 {
    cell.iter().fold(0.3, |value: f64, &index| (1e3 * value + index as f64).sin())
}

/// Races on one rank, with a variable coefficient.
fn race(edge: usize, target: f64) -> ranktor::Result<(bool, String)> {
    let job = Runtime::builder().ranks(1).run(async move |world| {
        let coefficient = |[i, j]: [usize; 2]| ((2 * i + j) as f64 / edge as f64).exp();
        let grid = Grid::builder("square", [edge; 2]).build(&world)?;
        let [z, r, k] = grid.field("field").build_array()?;
        r.fill(|cell| rough(&cell)).await?;
        k.fill(coefficient).await?;
        let multigrid =
            Multigrid::builder(&grid.field("u").edges(Edge::Dirichlet(0.0)).build()?).coefficient(&k).build()?;
        let mut levels = plain::Level::all(edge, coefficient);
        for (i, j) in indices((edge, edge)) {
            let at = levels[0].at(i, j);
            levels[0].f[at] = rough(&[i, j]);
        }
        let cycles = (1 << 23) / (edge * edge);
        let mut ratios = Vec::new();
        let mut seconds = Vec::new();
        for _ in 0..ROUNDS {
            let start = Instant::now();
            for _ in 0..cycles {
                multigrid.precondition(&z, &r).await?;
            }
            let ours = start.elapsed().as_secs_f64();
            let start = Instant::now();
            (0..cycles).for_each(|_| plain::v_cycle(std::hint::black_box(&mut levels), 2));
            ratios.push(start.elapsed().as_secs_f64() / ours);
            seconds.push(ours / cycles as f64);
        }
        let agrees = |((i, j), z): ((usize, usize), &f64)| (z - levels[0].u[levels[0].at(i, j)]).abs() < 1e-7;
        assert!(z.owned().await?.indexed_iter().all(agrees), "the two cycles differ");
        Ok([median(ratios), median(seconds)])
    });
    let [ratio, seconds] = job?[0];
    Ok((
        ratio >= target,
        format!(
            "a V-cycle on {edge}^2 cells, {:.0} us, against plain Rust: {ratio:.2}x, target {target}x",
            1e6 * seconds
        ),
    ))
}

fn cycles(edge: usize) -> ranktor::Result<usize> {
    let job = Runtime::builder().ranks(2).run(async move |world| {
        let [u, f] =
            Grid::builder("cube", [edge; 3]).build(&world)?.field("u").edges(Edge::Dirichlet(0.0)).build_array()?;
        f.fill(|cell| 1.0 + rough(&cell)).await?;
        Ok(Multigrid::builder(&u).tolerance(1e-10).build()?.solve(&u, &f).await?.iterations)
    });
    Ok(job?[0])
}

fn growth() -> ranktor::Result<(bool, String)> {
    let edges = [32, 65, 129, 320];
    let counts = edges.into_iter().map(cycles).collect::<ranktor::Result<Vec<_>>>()?;
    let holds = counts.iter().all(|&count| count <= counts[0] + 2);
    Ok((holds, format!("cycles to 1e-10 in cubes of {edges:?} cells: {counts:?}, target at most 2 more")))
}

/// The three transposes of a transform each stay within a row of blocks.
fn messages() -> ranktor::Result<(bool, String)> {
    let job = Runtime::builder().transport(TransportKind::Sim).ranks(4096).run(async |world| {
        let grid = Grid::builder("box", [128; 3]).build(&world)?;
        let fft = Fft::<f64, 3>::new(&grid)?;
        let u = grid.field("u").halo(0).build()?;
        let spectrum = fft.spectrum("u")?;
        u.fill(|cell| rough(&cell)).await?;
        fft.forward(&u, &spectrum).await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
        let before = world.traffic();
        fft.forward(&u, &spectrum).await?;
        Ok((world.traffic() - before).messages)
    });
    let most = job?.into_iter().max().unwrap_or(0);
    Ok((most <= 3 * 64, format!("the most messages of a rank in one transform on 4,096 ranks: {most}, limit 3 * 64")))
}

fn main() -> ranktor::Result<ExitCode> {
    let mut all_hold = true;
    for measure in [|| race(64, 0.5), || race(1024, 1.5), growth, messages] {
        let (holds, line) = measure()?;
        println!("{} {line}", if holds { "ok  " } else { "MISS" });
        all_hold &= holds;
    }
    Ok(if all_hold { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
