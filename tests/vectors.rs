//! Every instruction set gives the bits of plain scalar code.
//!
//! The compiler makes vector code only at its highest level, so `scripts/test` builds this file once more at that.

mod common;
#[allow(dead_code)]
#[path = "grid/reference.rs"]
mod reference;

use ranktor::prelude::*;
use ranktor::{BoxError, DeviceKind, Simd};

use crate::reference::{assert_holds, number, whole};

struct Everything {
    double: Field<f64, 2>,
    single: Field<f32, 2>,
    whole: Field<i16, 2>,
}

/// The same text on values and on plain numbers. A fused `a * b + c` would change the last bits.
macro_rules! formula {
    ($left:expr, $right:expr, $up:expr) => {{
        let (left, right, up) = ($left, $right, $up);
        let mixed = (0.3 * left + right * up - 1.0 / up).abs().sqrt();
        (-mixed).mul_add(0.7, left).min(right + 9.0).max(-3.0)
    }};
}

impl Kernel<2> for Everything {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let double = formula!(c.get(&self.double, [0, -1]), c.get(&self.double, [0, 1]), c.get(&self.double, [1, 0]));
        let single = formula!(c.get(&self.single, [0, -1]), c.get(&self.single, [0, 1]), c.get(&self.single, [1, 0]));
        let (left, up) = (c.get(&self.whole, [0, -1]), c.get(&self.whole, [1, 0]));
        c.set(&self.whole, (left * 31_000 - up.abs()) / (up / 9000));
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

async fn compare(world: World, simd: Simd) -> Result<(), BoxError> {
    assert_eq!(world.simd(), simd);
    // Rows of every length up to a few vectors, so that each way of ending one is taken.
    for size in (1..=50).map(|length| [3, length]) {
        let grid = Grid::builder("sheet", size).periodic([true; 2]).build(&world)?;
        let (double, single) = (grid.field("double").build()?, grid.field("single").build()?);
        let kernel = Everything { double, single, whole: grid.field("whole").build()? };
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
        assert_holds(&kernel.double, &step(size, double, |a, b, c| formula!(a, b, c)), simd).await?;
        assert_holds(&kernel.single, &step(size, single, |a, b, c| formula!(a, b, c)), simd).await?;
        assert_holds(&kernel.whole, &step(size, integer, wrapping), simd).await?;
    }
    Ok(())
}

#[test]
fn each_instruction_set_of_this_processor_gives_the_same_bits() {
    let _turn = common::alone();
    for simd in Simd::supported() {
        let builder = Runtime::builder().ranks(2).simd(simd).device(if common::is_on_gpu() {
            DeviceKind::Cuda
        } else {
            DeviceKind::Host
        });
        common::in_time(move || builder.run(async move |world| compare(world, simd).await)).unwrap();
        println!("ran {simd}");
    }
    if cfg!(feature = "mpi") && !common::is_rerun() && !common::is_on_gpu() {
        let job = common::again_under_mpirun(2);
        assert_eq!((job.status, job.stdout.matches("ran ").count()), (0, 2 * Simd::supported().len()), "{job}");
    }
}
