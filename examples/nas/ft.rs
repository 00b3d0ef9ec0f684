//! FT: diffusion in a periodic box. Each step damps the spectrum of a random field, and transforms it back.

use std::f64::consts::PI;
use std::time::Instant;

use ranktor::prelude::*;
use ranktor::{Fft, Spectrum};

use crate::common::progress::Progress;
use crate::random::{numbers_from, row_starts};

const DIFFUSIVITY: f64 = 1e-6;

/// Finds the factor by which each wave decays in one step.
struct Damping(Decay);

impl Kernel<3> for Damping {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        let [x, y, z] = self.0.spectrum.wave_numbers(c);
        c.set(&self.0.factor, (-4.0 * DIFFUSIVITY * PI * PI * (x * x + y * y + z * z)).exp());
    }
}

#[derive(Clone)]
struct Decay {
    spectrum: Spectrum<f64, 3>,
    factor: Field<f64, 3>,
}

impl Kernel<3> for Decay {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        let [re, im] = c.get(&self.spectrum, [0; 3]);
        let factor = c.get(&self.factor, [0; 3]);
        c.set(&self.spectrum, [factor * re, factor * im]);
    }
}

async fn fill_randomly([re, im]: &[Field<f64, 3>; 2], seed: u64) -> ranktor::Result<()> {
    let grid = re.grid();
    let mut re = re.write().await?;
    let mut im = im.write().await?;
    for (start, (re, im)) in row_starts(&grid).zip(re.rows_mut().into_iter().zip(im.rows_mut())) {
        let mut random = numbers_from(seed, 2 * start);
        ranktor::ndarray::Zip::from(re).and(im).for_each(|re, im| [*re, *im] = [random(), random()]);
    }
    Ok(())
}

/// Sums the 1,024 cells that the benchmark looks at.
async fn checksum(world: &World, part: &Field<f64, 3>) -> ranktor::Result<f64> {
    let [planes, rows, columns] = part.size();
    let first = part.block().map(|cells| cells.start);
    let own = part.owned().await?;
    let cells = (1..=1024).map(|j| [5 * j % planes, 3 * j % rows, j % columns]);
    world.sum(cells.filter_map(|cell| own.get([0, 1, 2].map(|axis| cell[axis].wrapping_sub(first[axis]))))).await
}

/// Returns the checksum of each step, and the seconds that the benchmark counts.
pub async fn run(
    world: &World,
    [nx, ny, nz]: [usize; 3],
    steps: usize,
    seed: u64,
    progress: &Progress,
) -> ranktor::Result<(Vec<[f64; 2]>, f64)> {
    let grid = Grid::builder("box", [nz, ny, nx]).periodic([true; 3]).build(world)?;
    let u = grid.field("u").halo(0).build_array::<2>()?;
    let fft = Fft::new(&grid)?;
    let spectrum = fft.spectrum("u")?;
    let waves = spectrum.grid();
    let decay = Decay { factor: waves.field("factor").halo(0).build()?, spectrum: spectrum.clone() };
    // As in the original, one transform touches all memory before the clock starts.
    waves.apply(&decay).await?;
    fft.forward(&u, &spectrum).await?;
    world.barrier().await?;

    let start = Instant::now();
    waves.apply(&Damping(decay.clone())).await?;
    fill_randomly(&u, seed).await?;
    fft.forward(&u, &spectrum).await?;
    let mut checksums = Vec::new();
    for step in 1..=steps {
        waves.apply(&decay).await?;
        fft.inverse(&spectrum, &u).await?;
        checksums.push([checksum(world, &u[0]).await?, checksum(world, &u[1]).await?]);
        progress.reach(step as f64 / steps as f64);
    }
    Ok((checksums, start.elapsed().as_secs_f64()))
}
