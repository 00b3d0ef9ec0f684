//! Stencils over rows of every length, with all types of numbers in one kernel.

use ranktor::prelude::*;
use ranktor::{DeviceKind, Simd};

use crate::common;
use crate::reference::{assert_holds, number, whole};

struct Everything {
    double: Field<f64, 2>,
    single: Field<f32, 2>,
    whole: Field<i16, 2>,
    chosen: Field<f64, 2>,
    sums: [Reduction<f64>; 5],
    short_sum: Reduction<f32>,
}

/// The same text on values and on plain numbers. A fused `a * b + c` would change the last bits.
macro_rules! formula {
    ($left:expr, $right:expr, $up:expr) => {{
        let left = $left;
        let right = $right;
        let up = $up;
        let mixed = (0.3 * left + right * up - 1.0 / up).abs().sqrt();
        (-mixed).mul_add(0.7, left).min(right + 9.0).max(-3.0)
    }};
}

impl Kernel<2> for Everything {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let double = formula!(c.get(&self.double, [0, -1]), c.get(&self.double, [0, 1]), c.get(&self.double, [1, 0]));
        let single = formula!(c.get(&self.single, [0, -1]), c.get(&self.single, [0, 1]), c.get(&self.single, [1, 0]));
        let left = c.get(&self.whole, [0, -1]);
        let up = c.get(&self.whole, [1, 0]);
        c.set(&self.whole, (left * 31_000 - up.abs()) / (up / 9000));
        let [row, column] = c.index();
        c.set(&self.chosen, (left.lt(up) & (column % 3).ne(0)).select(double, (row - column).cast()));
        c.reduce(&self.short_sum, Sum(single));
        unrolled!(i in [0, 1, 2, 3, 4] { c.reduce(&self.sums[i], Sum(double * (i as f64 + 0.1))) });
        c.set(&self.double, double);
        c.set(&self.single, single);
    }
}

fn step<T: Copy>(
    size: [usize; 2],
    first: fn([usize; 2]) -> T,
    formula: fn(T, T, T) -> T,
) -> ranktor::ndarray::ArrayD<T> {
    let at = |row: usize, column: usize| first([row % size[0], column % size[1]]);
    whole(size, |[row, column]| formula(at(row, column + size[1] - 1), at(row, column + 1), at(row + 1, column)))
}

/// This kernel updates fields in place, and they have different strides.
struct Crowded([Field<f64, 2>; 6], Reduction<f64>);

impl Kernel<2> for Crowded {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let mut value = c.get(&self.0[0], [1, -1]) - c.get(&self.0[0], [1, 0]);
        unrolled!(i in [1, 2, 3, 4, 5] {
            value = value * 0.3 + c.get(&self.0[i], [0, 0]);
            c.set(&self.0[i], value);
        });
        c.reduce(&self.1, Sum(value));
    }
}

/// Gives the reductions.
async fn compare(world: World, simd: Simd) -> Result<Vec<f64>, BoxError> {
    let mut totals = Vec::new();
    assert_eq!(world.simd(), simd);
    // Rows of every length up to a few vectors, so that each way of ending one is taken.
    for size in (1..=50).map(|length| [3, length]) {
        let grid = Grid::builder("sheet", size).periodic([true; 2]).build(&world)?;
        let double = grid.field("double").build()?;
        let single = grid.field("single").build()?;
        let chosen = grid.field("chosen").build()?;
        let sums = Default::default();
        let short_sum = Default::default();
        let kernel = Everything { double, single, whole: grid.field("whole").build()?, chosen, sums, short_sum };
        let double: fn([usize; 2]) -> f64 = |cell| f64::from(number(cell)).sin() * 5.0;
        let single: fn([usize; 2]) -> f32 = |cell| f64::from(number(cell)).cos() as f32;
        let integer: fn([usize; 2]) -> i16 = |cell| number(cell).wrapping_mul(40_503) as i16;
        kernel.double.fill(double).await?;
        kernel.single.fill(single).await?;
        kernel.whole.fill(integer).await?;
        grid.apply(&kernel).await?;

        let wrapping = |left: i16, _, up: i16| match up / 9000 {
            0 => 0,
            divisor => left.wrapping_mul(31_000).wrapping_sub(up.wrapping_abs()).wrapping_div(divisor),
        };
        let doubles = step(size, double, |a, b, c| formula!(a, b, c));
        let lower = step(size, integer, |a, _, c| (a < c).into());
        let chosen =
            |[y, x]: [usize; 2]| if lower[[y, x]] == 1 && x % 3 != 0 { doubles[[y, x]] } else { y as f64 - x as f64 };
        assert_holds(&kernel.chosen, &whole(size, chosen), simd).await?;
        assert_holds(&kernel.double, &doubles, simd).await?;
        for (i, sum) in kernel.sums.iter().enumerate() {
            let terms = doubles.iter().filter(|_| world.rank() == 0).map(|term| term * (i as f64 + 0.1));
            assert_eq!(sum.get(), world.sum(terms).await?, "at {size:?} with {simd}");
        }
        totals.extend(kernel.sums.iter().map(Reduction::get).chain([kernel.short_sum.get().into()]));
        assert_holds(&kernel.single, &step(size, single, |a, b, c| formula!(a, b, c)), simd).await?;
        assert_holds(&kernel.whole, &step(size, integer, wrapping), simd).await?;

        let field = |i: usize| {
            if i == 0 { kernel.double.clone() } else { grid.field(&format!("f{i}")).halo(i % 2).build().unwrap() }
        };
        let crowded = Crowded(std::array::from_fn(field), Reduction::new());
        grid.apply(&crowded).await?;
        let below = |[y, x]: [usize; 2]| doubles[[(y + 1) % 3, x % size[1]]];
        let last =
            |[y, x]: [usize; 2]| (0..5).fold(below([y, x + size[1] - 1]) - below([y, x]), |value, _| value * 0.3 + 0.0);
        assert_holds(&crowded.0[5], &whole(size, last), simd).await?;
        totals.extend([crowded.1.get(), crowded.0[4].max().await?]);
    }
    Ok(totals)
}

#[test]
fn each_instruction_set_of_this_processor_gives_the_same_bits() {
    let _turn = common::alone();
    let mut first = None;
    for simd in Simd::supported() {
        let builder = Runtime::builder().ranks(2).simd(simd).device(if common::is_on_gpu() {
            DeviceKind::Cuda
        } else {
            DeviceKind::Host
        });
        let totals = common::in_time(move || builder.run(async move |world| compare(world, simd).await)).unwrap();
        assert!(*first.get_or_insert(totals.clone()) == totals, "the reductions differ with {simd}");
        println!("ran {simd}");
    }
    if common::uses_mpi() && !common::is_rerun() && !common::is_on_gpu() {
        let job = common::again_under_mpirun(2);
        assert_eq!((job.status, job.stdout.matches("ran ").count()), (0, 2 * Simd::supported().len()), "{job}");
    }
}
