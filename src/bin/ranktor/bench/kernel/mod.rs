//! Kernels and reductions against plain loops, on one rank's processor and the same instruction set.
//!
//! Neither side exchanges or refills a halo. Both take the same steps from the same values, and must reach the same
//! result. To show that a plain loop is vectorised, it is also timed in a form that cannot be.

mod kernels;
mod plain;

use std::array::from_fn;
use std::time::{Duration, Instant};

use ranktor::ndarray::{Dim, Dimension};
use ranktor::prelude::*;
use ranktor::{DeviceKind, Element, Simd};
use serde_json::{Value as Json, json};

use crate::Report;
pub use kernels::Seven;
use plain::Padded;

const ROUNDS: usize = 15;
/// Each side computes about this many cells in a round, or fewer on a tiny grid.
const CELLS: usize = 1 << 23;
const MOST_STEPS: usize = 64;

struct Case {
    cells: usize,
    steps: usize,
}

fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

impl Case {
    /// Times the three forms, interleaved. The kernel and the plain loop each run once untimed first, to bring their
    /// arrays back into the cache.
    async fn run(
        &self,
        mut ours: impl AsyncFnMut() -> ranktor::Result<()>,
        mut plain: impl FnMut(),
        mut scalar: impl FnMut(),
    ) -> ranktor::Result<Json> {
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            ours().await?;
            let start = Instant::now();
            ours().await?;
            let ours = start.elapsed();
            plain();
            rounds.push([ours, time(&mut plain), time(&mut scalar)].map(|time| time.as_secs_f64()));
        }
        let median = |figure: &dyn Fn([f64; 3]) -> f64| {
            let mut figures = Vec::from_iter(rounds.iter().copied().map(figure));
            *figures.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
        };
        let cells = (self.cells * self.steps) as f64;
        Ok(json!({
            "ratio": median(&|[ours, plain, _]| plain / ours),
            "cells_per_s": median(&|[ours, ..]| cells / ours),
            "plain_cells_per_s": median(&|[_, plain, _]| cells / plain),
            "plain_over_scalar": median(&|[_, plain, scalar]| scalar / plain),
        }))
    }
}

fn noise<const D: usize>(cell: [usize; D]) -> f64 {
    (cell.iter().fold(7, |hash: usize, at| (hash + at).wrapping_mul(2_654_435_761) >> 7) % 1024) as f64 / 1024.0
}

/// Returns a field and a plain array with the same values, surrounded by zeros.
async fn pair<T: Element, const D: usize>(
    grid: &Grid<D>,
    name: &str,
    value: impl Fn([usize; D]) -> T,
) -> ranktor::Result<(Field<T, D>, Padded<T>)>
where
    Dim<[usize; D]>: Dimension,
{
    let field = grid.field(name).edges(Edge::User).build()?;
    field.fill(value).await?;
    let padded = Padded::new(field.read().await?.iter().copied(), grid.size()[D - 1]);
    Ok((field, padded))
}

async fn compare<const D: usize>(field: &Field<f64, D>, plain: &Padded<f64>) -> Result<(), BoxError>
where
    Dim<[usize; D]>: Dimension,
{
    let is_same = field.read().await?.iter().eq(&plain.cells);
    if is_same { Ok(()) } else { Err(format!("{field:?} differs from the plain loop's result").into()) }
}

async fn stencil<K: Kernel<3>>(
    (case, grid, simd): (&Case, &Grid<3>, Simd),
    kernel: fn(Field<f64, 3>) -> K,
    loops: [plain::Stencil; 2],
) -> Result<Json, BoxError> {
    let (u, padded) = pair(grid, "u", noise).await?;
    let kernel = kernel(u.clone());
    let mut arrays = from_fn::<_, 2, _>(|_| [padded.clone(), padded.clone()]);
    let steps = |form: usize, [from, to]: &mut [Padded<f64>; 2]| {
        for _ in 0..case.steps {
            loops[form](simd, from, to);
            std::mem::swap(from, to);
        }
    };
    let [plain, scalar] = &mut arrays;
    let figures =
        case.run(async || grid.iterate(&kernel, case.steps).await, || steps(0, plain), || steps(1, scalar)).await?;
    compare(&u, &plain[0]).await.map(|()| figures)
}

async fn lattice(case: &Case, grid: &Grid<2>, simd: Simd) -> Result<Json, BoxError> {
    let (mask, plain_mask) = pair(grid, "mask", |cell| u8::from(noise(cell) < 0.1)).await?;
    let mut pairs = Vec::new();
    for i in 0..9 {
        pairs.push(pair(grid, &format!("f{i}"), |[y, x]| 0.001 * noise([y, x, i])).await?);
    }
    let kernel = kernels::Lattice { f: from_fn(|i| pairs[i].0.clone()), mask };
    let [mut plain, mut scalar] = from_fn(|_| from_fn::<_, 2, _>(|_| from_fn(|i| pairs[i].1.clone())));
    let steps = |form: fn(Simd, &Padded<u8>, &plain::Nine, &mut plain::Nine), [from, to]: &mut [plain::Nine; 2]| {
        for _ in 0..case.steps {
            form(simd, &plain_mask, from, to);
            std::mem::swap(from, to);
        }
    };
    let ours = async || grid.iterate(&kernel, case.steps).await;
    let figures =
        case.run(ours, || steps(plain::lattice::<false>, &mut plain), || steps(plain::lattice::<true>, &mut scalar));
    let figures = figures.await?;
    for (field, plain) in kernel.f.iter().zip(&plain[0]) {
        compare(field, plain).await?;
    }
    Ok(figures)
}

/// The values are multiples of 2^-10, so every order of additions has the same result. Neither side has a halo.
async fn reduction(
    case: &Case,
    mut ours: impl AsyncFnMut() -> ranktor::Result<f64>,
    plain: impl Fn(bool) -> f64,
) -> Result<Json, BoxError> {
    let mut result = 0.0;
    let ours = async || {
        for _ in 0..case.steps {
            result = ours().await?;
        }
        Ok(())
    };
    let steps =
        |is_scalar| (0..case.steps).for_each(|_| _ = std::hint::black_box(plain(std::hint::black_box(is_scalar))));
    let figures = case.run(ours, || steps(false), || steps(true)).await?;
    if result == plain(false) { Ok(figures) } else { Err("a reduction differs from the plain loop's".into()) }
}

/// Adds each comparison to the report. The lattice is a square with as many bytes as the cube.
pub async fn measure(alone: &World, edge: usize, report: &mut Report) -> Result<(), BoxError> {
    if Device::local(alone).info().await?.kind != DeviceKind::Host {
        return Err("this measures the processor; set RANKTOR_DEVICE=host".into());
    }
    let case = |cells: usize, weight: usize| Case { cells, steps: (CELLS / cells / weight).clamp(2, MOST_STEPS) };
    let cube = Grid::builder("cube", [edge; 3]).build(alone)?;
    let side = edge.pow(3).div_ceil(9).isqrt();
    let simd = alone.simd();
    let setting = (&case(edge.pow(3), 1), &cube, simd);
    let seven = stencil(setting, kernels::Seven, [plain::seven::<false>, plain::seven::<true>]).await?;
    let all =
        stencil(setting, kernels::TwentySeven, [plain::twenty_seven::<false>, plain::twenty_seven::<true>]).await?;
    let masked = lattice(&case(side * side, 9), &Grid::builder("square", [side; 2]).build(alone)?, simd).await?;

    let u = cube.field("u").halo(0).build()?;
    let v = cube.field("v").halo(0).build()?;
    u.fill(noise).await?;
    v.fill(|[x, y, z]| noise([z, x, y])).await?;
    let a = Vec::from_iter(u.owned().await?.iter().copied());
    let b = Vec::from_iter(v.owned().await?.iter().copied());
    let sum = |scalar| plain::fold(simd, scalar, [&a], |sum, [a]| sum + a, |a, b| a + b);
    let sum = reduction(setting.0, async || u.sum().await, sum).await?;
    let dot = |scalar| plain::fold(simd, scalar, [&a, &b], |sum, [a, b]| sum + a * b, |a, b| a + b);
    let dot = reduction(setting.0, async || u.dot(&v).await, dot).await?;
    let max = |scalar| plain::fold(simd, scalar, [&a], |most, [a]| if a > most { a } else { most }, f64::max);
    let max = reduction(setting.0, async || u.max().await, max).await?;

    let cases = [("7_point", seven), ("27_point", all), ("masked", masked), ("sum", sum), ("dot", dot), ("max", max)];
    for (key, figures) in cases {
        let [ratio, rate, gain] =
            ["ratio", "cells_per_s", "plain_over_scalar"].map(|key| figures[key].as_f64().unwrap_or(0.0));
        let line = format!(
            "{key}: {:.0} million cells a second, {ratio:.2}x a plain {simd} loop, which is {gain:.1}x its scalar form",
            rate / 1e6
        );
        report.add(key, figures, line);
    }
    Ok(())
}
