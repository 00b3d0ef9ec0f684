//! Kernels on one rank of the host, against plain code in the same run: a whole solver, an exact dot product, the
//! elementary functions, and the cost of one `apply`.

#[path = "../../examples/euler/gas.rs"]
mod gas;
#[path = "../common/median.rs"]
mod median;
mod plain_gas;

use std::hint::black_box;
use std::time::Instant;

use ranktor::prelude::*;
use ranktor::{DeviceKind, Result, Simd};

use gas::Gas;
use plain_gas::PlainGas;

use median::median;

const ROUNDS: usize = 15;

/// Times both sides in turn, and prints the median time for one cell and the median ratio.
async fn race(
    name: &str,
    cells: usize,
    mut ours: impl AsyncFnMut() -> Result<()>,
    mut plain: impl FnMut(),
) -> Result<()> {
    let mut times = Vec::new();
    let mut ratios = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        ours().await?;
        let own = start.elapsed().as_secs_f64();
        let start = Instant::now();
        plain();
        ratios.push(start.elapsed().as_secs_f64() / own);
        times.push(own * 1e9 / cells as f64);
    }
    println!("{name}: {:.2} ns a cell, {:.2}x the speed of plain code", median(times), median(ratios));
    Ok(())
}

async fn euler(world: &World, cells: usize) -> Result<()> {
    let steps = (1 << 20) / cells.pow(2) + 1;
    let start = |[x, y]: [usize; 2]| if x + 2 * y < cells { [1.0, 1.0] } else { [0.125, 0.1] };
    let gas = Gas::new(&Grid::builder("square", [cells; 2]).build(world)?, start).await?;
    let mut plain = PlainGas::new(world.simd(), cells, start);
    let ours = async || {
        for _ in 0..steps {
            gas.step(gas.stable_ratio()).await?;
        }
        Ok(())
    };
    let theirs = || (0..steps).for_each(|_| plain.step(world.simd(), gas::COURANT / plain.signal));
    race(&format!("euler, {cells}x{cells}"), steps * cells * cells, ours, theirs).await?;
    assert!(gas.primitives[0].owned().await?.iter().copied().eq(plain.densities()), "the two solvers differ");
    Ok(())
}

fn noise(cell: usize) -> f64 {
    ((cell as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_pow(3) >> 11) as f64 / (1_u64 << 53) as f64
}

fn plain_dot(simd: Simd, a: &[f64], b: &[f64]) -> f64 {
    simd.run(
        #[inline(always)]
        || {
            let mut sums = [0.0; 16];
            for (a, b) in a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0) {
                (0..16).for_each(|lane| sums[lane] += a[lane] * b[lane]);
            }
            black_box(sums).iter().sum()
        },
    )
}

async fn dot(world: &World) -> Result<()> {
    const CELLS: usize = 1 << 25;
    let grid = Grid::builder("line", [CELLS]).build(world)?;
    let [u, v] = grid.field::<f64>("u").build_array()?;
    u.fill(|[x]| noise(x) - 0.4).await?;
    v.fill(|[x]| noise(x + CELLS) - 0.4).await?;
    let a = u.owned().await?.to_vec();
    let b = v.owned().await?.to_vec();
    let mut exact = 0.0;
    let mut rounded = 0.0;
    let ours = async || u.dot(&v).await.map(|dot| exact = dot);
    race("exact dot, 512 MiB", CELLS, ours, || rounded = plain_dot(world.simd(), &a, &b)).await?;
    assert!((exact / rounded - 1.0).abs() < 1e-10, "the dot products differ");
    Ok(())
}

/// Races a function of values against the C library's.
macro_rules! function {
    ($world:ident, $function:ident($($second:literal)?)) => {{
        const CELLS: usize = 1 << 16;

        struct Function([Field<f64, 1>; 2]);

        impl Kernel<1> for Function {
            #[inline(always)]
            fn apply(&self, c: &mut impl Cell<1>) {
                c.set(&self.0[1], c.get(&self.0[0], [0]).$function($($second)?));
            }
        }

        let grid = Grid::builder("line", [CELLS]).build(&$world)?;
        let kernel = Function(grid.field("u").build_array()?);
        kernel.0[0].fill(|[x]| 10.0 * noise(x)).await?;
        let arguments = kernel.0[0].owned().await?.to_vec();
        let mut results = vec![0.0; CELLS];
        let plain = || results.iter_mut().zip(&arguments).for_each(|(result, x)| *result = x.$function($($second)?));
        race(stringify!($function), CELLS, async || grid.apply(&kernel).await, plain).await?;
        let agrees = |(ours, theirs): (&f64, &f64)| ours.to_bits().abs_diff(theirs.to_bits()) <= 4;
        assert!(kernel.0[1].owned().await?.iter().zip(&results).all(agrees), "the functions differ");
    }};
}

struct Eight([Field<f64, 2>; 4], [Field<f64, 2>; 4]);

impl Kernel<2> for Eight {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        unrolled!(k in [0, 1, 2, 3] { c.set(&self.1[k], c.get(&self.1[k], [0, 0]) + c.get(&self.0[k], [0, 0])) });
    }
}

async fn apply(world: &World) -> Result<()> {
    const CALLS: usize = 10_000;
    let grid = Grid::builder("tiny", [4, 4]).build(world)?;
    let kernel = Eight(grid.field("a").build_array()?, grid.field("b").build_array()?);
    kernel.0[3].fill(|_| 1.0).await?;
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        for _ in 0..CALLS {
            grid.apply(&kernel).await?;
        }
        times.push(start.elapsed().as_secs_f64() * 1e6 / CALLS as f64);
    }
    assert_eq!(kernel.1[3].min().await?, (ROUNDS * CALLS) as f64);
    println!("apply, 8 fields of 4x4 cells: {:.2} us", median(times));
    Ok(())
}

fn main() -> Result<()> {
    let wanted = std::env::args().nth(1).filter(|name| !name.starts_with('-'));
    let job = Runtime::builder().ranks(1).device(DeviceKind::Host).run(async move |world| {
        let is_wanted = |name: &str| wanted.as_ref().is_none_or(|wanted| wanted == name);
        if is_wanted("euler") {
            euler(&world, 200).await?;
            euler(&world, 1000).await?;
        }
        if is_wanted("dot") {
            dot(&world).await?;
        }
        if is_wanted("functions") {
            function!(world, exp());
            function!(world, ln());
            function!(world, sin());
            function!(world, tanh());
            function!(world, powf(1.4));
            function!(world, atan2(3.0));
        }
        if is_wanted("apply") {
            apply(&world).await?;
        }
        Ok(())
    });
    job.map(drop)
}
