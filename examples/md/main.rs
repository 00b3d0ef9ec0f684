//! Molecular dynamics of a Lennard-Jones fluid.
//!
//! The example shows particle kernels with short-range forces. A kernel sums over each atom's neighbours, and ranktor
//! migrates the atoms, builds their ghosts and lists the pairs whenever that is needed. The physics is in `fluid.rs`.

mod atom_types;
#[path = "../common/mod.rs"]
mod common;
mod flags;
mod fluid;
mod lammps;
mod lattice;
mod potential;

use std::path::Path;
use std::time::Instant;

use clap::Parser;
use ranktor::{BoxError, State, World};
use serde_json::json;

use common::progress::Progress;
use common::saving::{Input, StepCounter};
use flags::Flags;
use fluid::Fluid;

/// Rank 0 reads all atoms. The first kernel with neighbours moves them to their owners.
async fn load(world: &World, path: &Path, flags: &Flags) -> Result<Fluid, BoxError> {
    let read = || common::input::read(path, 2048).and_then(|text| lammps::parse(&text, flags.cutoff));
    let data = (world.rank() == 0).then(read).transpose();
    let data = data.map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    let (setting, atoms) = data.map(|data| ((data.bounds, data.mixture), data.atoms)).unzip();
    let (bounds, mixture) = world.broadcast(0, setting).await?;
    let mut fluid = Fluid::new(world, bounds, &mixture, flags.rebuild_every)?;
    for atom in atoms.into_iter().flatten() {
        fluid.add(atom.id, [atom.position, atom.velocity], atom.mass, atom.kind)?;
    }
    Ok(fluid)
}

async fn draw(world: &World, fluid: &Fluid, path: &Path) -> Result<(), BoxError> {
    let [x, y, z] = fluid.atoms.bounds();
    let positions = fluid.atoms.positions().owned()?;
    let middle = z.start.midpoint(z.end);
    let side = (x.end - x.start).max(y.end - y.start);
    let slice = positions.iter().filter(|at| (at[2] - middle).abs() < 0.5).map(|at| [at[0], at[1]]);
    let window = [x.start..x.start + side, y.start..y.start + side];
    common::picture::scatter(world, slice, (window, (320.0 / side).clamp(1.0, 100.0)), path).await
}

fn state<'a>(fluid: &'a mut Fluid, flags: &Flags, input: &Input) -> State<'a> {
    State::new().particles(&mut fluid.atoms).unchanged("--cutoff", flags.cutoff).unchanged("the input", input.clone())
}

async fn simulate(world: &World, flags: &Flags) -> Result<Option<String>, BoxError> {
    let mut fluid = match &flags.data {
        Some(path) => load(world, path, flags).await?,
        None => lattice::crystal(world, flags.lattice.get(), flags.cutoff, flags.rebuild_every).await?,
    };
    let input = Input::new(world, &flags.saving, flags.data.as_deref(), format!("--lattice {}", flags.lattice)).await?;
    let mut counter = StepCounter::begin(world, &flags.saving, flags.steps, state(&mut fluid, flags, &input)).await?;
    let atoms = world.all_reduce(fluid.atoms.len(), |a, b| a + b).await?;
    let first_energies = fluid.energies().await?;
    if let Some(path) = flags.data.as_ref().filter(|_| !first_energies[0].is_finite()) {
        return Err(format!("some atoms of {} overlap", path.display()).into());
    }
    fluid.find_forces().await?;

    let progress = Progress::new(world, flags.steps, !flags.common.json).await?;
    let start = Instant::now();
    counter.advance(0, state(&mut fluid, flags, &input)).await?;
    while counter.room() > 0 {
        fluid.step().await?;
        if counter.saves_after(1) {
            fluid.checked_energies(first_energies, atoms).await?;
        }
        counter.advance(1, state(&mut fluid, flags, &input)).await?;
        progress.reach(counter.step as f64 / flags.steps as f64);
    }
    world.barrier().await?;
    let seconds = start.elapsed().as_secs_f64();
    drop(progress);

    let energies = fluid.checked_energies(first_energies, atoms).await?;
    let [pe, ke] = energies.map(|energy| energy / atoms as f64);
    if let Some(path) = &flags.picture {
        draw(world, &fluid, path).await?;
    }
    let summary = format!(
        "atoms: {atoms}, steps: {}, ranks: {} ({}, {})\n{seconds:.2} s; for each atom {pe:.5} of potential and {ke:.5} of kinetic energy",
        counter.step,
        world.size(),
        world.transport(),
        world.simd()
    );
    let figures = json!({
        "atoms": atoms, "steps": counter.step, "resumed_from": counter.resumed_from, "ranks_left": world.size(),
        "pe": pe, "ke": ke, "loop_s": seconds,
    });
    Ok(flags.common.describe(world, figures, &summary))
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.saving.configure(flags.common.runtime()).run(async move |world| {
        common::flags::check_outputs(&world, &[&flags.data], &[&flags.picture])?;
        simulate(&world, &flags).await
    });
    common::flags::print_results(job?)
}
