//! The Fourier transform, against the sums that define it.

use std::array::from_fn;
use std::f64::consts::TAU;

use ranktor::ndarray::{Dim, Dimension};
use ranktor::prelude::*;
use ranktor::{Fft, Spectrum};

use crate::cells::{assert_near, cut, indices, noise, whole};
use crate::common::dice::Dice;
use crate::common::{assert_fails, on, scaled, simulated, simulator, sleep_ms};

/// Returns one Fourier coefficient of the signal whose parts are the noise of the seeds from 0 to `parts`.
fn coefficient<const D: usize>(size: [usize; D], wave: [usize; D], parts: usize) -> [f64; 2] {
    indices(size).fold([0.0; 2], |[re, im], cell| {
        let turns: f64 = (0..D).map(|axis| (wave[axis] * cell[axis] % size[axis]) as f64 / size[axis] as f64).sum();
        let (sin, cos) = (-TAU * turns).sin_cos();
        let [x, y] = from_fn(|part| if part < parts { noise(cell, part) } else { 0.0 });
        [re + x * cos - y * sin, im + x * sin + y * cos]
    })
}

/// Checks a transform and its inverse, and returns the spectrum.
async fn transform<const D: usize>(
    world: &World,
    grid: Grid<D>,
    is_real: bool,
    parts: usize,
) -> ranktor::Result<[Vec<f64>; 2]>
where
    Dim<[usize; D]>: Dimension,
{
    let size = grid.size();
    let fft = if is_real { Fft::real(&grid) } else { Fft::new(&grid) }?;
    let spectrum = fft.spectrum("u")?;
    let [u, back] = [grid.field("u").build_array::<2>()?, grid.field("back").halo(0).build_array()?];
    for (seed, part) in u.iter().enumerate() {
        part.fill(|cell| noise(cell, seed)).await?;
    }
    for _ in 0..2 {
        if parts == 1 {
            fft.forward(&u[0], &spectrum).await?;
            fft.inverse(&spectrum, &back[0]).await?;
        } else {
            fft.forward(&u, &spectrum).await?;
            fft.inverse(&spectrum, &back).await?;
        }
    }
    for part in 0..parts {
        assert_near(&whole(world, &back[part]).await?, &whole(world, &u[part]).await?, 1e-13, size);
    }
    let waves = spectrum.grid().size();
    assert_eq!(waves, from_fn(|axis| if is_real && axis == D - 1 { size[axis] / 2 + 1 } else { size[axis] }));
    let [re, im] = [whole(world, &spectrum.parts()[0]).await?, whole(world, &spectrum.parts()[1]).await?];
    for (number, wave) in indices(waves).enumerate().step_by(re.len() / 5 + 1) {
        assert_near(&[re[number], im[number]], &coefficient(size, wave, parts), 1e-9, (size, wave));
    }
    Ok([re, im])
}

async fn check<const D: usize>(world: &World, alone: &World, size: [usize; D], dice: &mut Dice) -> ranktor::Result<()>
where
    Dim<[usize; D]>: Dimension,
{
    let (is_real, parts) = [(true, 1), (false, 1), (false, 2)][dice.below(3)];
    let serial = transform(alone, Grid::builder("box", size).build(alone)?, is_real, parts).await?;
    let split = cut("box", size, world, dice).build(world)?;
    assert!(transform(world, split, is_real, parts).await? == serial, "{size:?}");
    Ok(())
}

#[test]
fn any_lengths_are_transformed_with_the_same_bits_on_any_ranks() {
    on(&[8]).seeds(30).passes(async |world| {
        let alone = world.split(world.rank(), 0).await?;
        let mut dice = Dice::of(&world);
        for _ in 0..scaled(&world, 6, 1) {
            check(&world, &alone, [1 + dice.below(300)], &mut dice).await?;
            check(&world, &alone, [40, 40].map(|most| 1 + dice.below(most)), &mut dice).await?;
            check(&world, &alone, [9, 11, 13].map(|most| 1 + dice.below(most)), &mut dice).await?;
        }
        Ok(())
    });
}

#[test]
fn large_blocks_are_sent_in_chunks() {
    on(&[2]).seeds(0).passes(async |world| {
        let cuts = [vec![], vec![], vec![31]];
        transform(&world, Grid::builder("box", [30, 70, 67]).cuts(cuts).build(&world)?, false, 2).await?;
        transform(&world, Grid::builder("sheet", [301, 900]).build(&world)?, true, 1).await?;
        Ok(())
    });
}

struct WaveNumbers(Spectrum<f32, 2>);

impl Kernel<2> for WaveNumbers {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        c.set(&self.0, self.0.wave_numbers(c));
    }
}

#[test]
fn wave_numbers_and_single_precision_follow_numpy() {
    on(&[3]).seeds(2).passes(async |world| {
        let grid = Grid::builder("torus", [5, 4]).build(&world)?;
        let u = grid.field::<f32>("u").build()?;
        for (fft, columns) in [(Fft::new(&grid)?, &[0.0, 1.0, -2.0, -1.0][..]), (Fft::real(&grid)?, &[0.0, 1.0, 2.0])] {
            let spectrum = fft.spectrum("u")?;
            spectrum.grid().apply(&WaveNumbers(spectrum.clone())).await?;
            let [rows, across] = spectrum.parts();
            assert!(whole(&world, rows).await?.into_iter().step_by(columns.len()).eq([0.0, 1.0, 2.0, -2.0, -1.0]));
            assert_eq!(whole(&world, across).await?, columns.repeat(5));
            // This is not the spectrum of a real field, so the inverse has to ignore some imaginary parts.
            fft.inverse(&spectrum, &u).await?;
            assert!(u.sum().await?.abs() < 1e-5);
            u.fill(|cell| noise(cell, 0) as f32).await?;
            fft.forward(&u, &spectrum).await?;
            let got =
                [whole(&world, rows).await?, whole(&world, across).await?].map(|part| part[columns.len() + 1].into());
            assert_near(&got, &coefficient([5, 4], [1, 1], 1), 1e-5, "f32");
        }
        Ok(())
    });
}

#[test]
fn fields_that_do_not_fit_are_named() {
    on(&[2]).seeds(2).passes(async |world| {
        let grid = Grid::builder("box", [6, 6]).build(&world)?;
        let [complex, real] = [Fft::<f64, 2>::new(&grid)?, Fft::real(&grid)?];
        let u = grid.field("u").build_array::<2>()?;
        let half = real.spectrum("u")?;
        assert_fails(complex.forward(&u, &half).await, ErrorKind::Invalid, &["another transform"]);
        assert_fails(real.forward(&u, &half).await, ErrorKind::Invalid, &["is real"]);
        let faces = grid.field("faces").staggered([true, false]).build()?;
        assert_fails(real.inverse(&half, &faces).await, ErrorKind::Invalid, &["\"faces\""]);
        let twice = [u[0].clone(), u[0].clone()];
        assert_fails(complex.inverse(&complex.spectrum("u")?, &twice).await, ErrorKind::Invalid, &["both parts"]);
        Ok(())
    });
}

#[test]
fn a_rank_s_messages_grow_with_the_square_root_of_the_ranks() {
    let job = simulated(|| {
        simulator(144).run(async |world| {
            let grid = Grid::builder("box", [24; 3]).build(&world)?;
            let fft = Fft::<f64, 3>::new(&grid)?;
            let (u, spectrum) = (grid.field("u").build()?, fft.spectrum("u")?);
            fft.forward(&u, &spectrum).await?;
            sleep_ms(1000).await;
            let before = world.traffic();
            fft.forward(&u, &spectrum).await?;
            Ok((world.traffic() - before).messages)
        })
    });
    let most = job.unwrap().into_iter().max().unwrap();
    assert!((12..=3 * 12).contains(&most), "{most}");
}
