//! Reductions of floats do not depend on the order of their terms.

use ranktor::prelude::*;

use crate::common::dice::Dice;
use crate::reference::whole;
use crate::with_each_simd;

struct Totals(Field<f64, 2>, [Reduction<f64>; 3], Reduction<f32>);

impl Kernel<2> for Totals {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let u = c.get(&self.0, [0, 0]);
        c.reduce(&self.1[0], Sum(u));
        c.reduce(&self.1[1], Min(u));
        c.reduce(&self.1[2], Max(u));
        c.reduce(&self.2, Sum(u.cast::<f32>()));
    }
}

struct IntoBuffer(Buffer<f64>, Buffer<f64>, Buffer<f32>);

impl Kernel<1> for IntoBuffer {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<1>) {
        let u = c.get(&self.0, [0]);
        c.reduce(&self.1, Sum(u));
        c.reduce(&self.2, Sum(u.cast::<f32>()));
    }
}

/// Returns the sum as an `f64` and as an `f32`. The grid's and the buffer's have to agree, and so have the extremes
/// with serial ones.
async fn totals(world: &World, size: [usize; 2], value: impl FnMut([usize; 2]) -> f64) -> Result<(f64, f32), BoxError> {
    let values = whole(size, value);
    let grid = Grid::builder("sheet", size).build(world)?;
    let kernel = Totals(grid.field("u").build()?, Default::default(), Reduction::new());
    kernel.0.fill(|cell| values[cell]).await?;
    grid.apply(&kernel).await?;
    let [sum, least, greatest] = kernel.1.each_ref().map(Reduction::get);
    let has_nan = values.iter().any(|value| value.is_nan());
    let extremes = [values.iter().copied().min_by(f64::total_cmp), values.iter().copied().max_by(f64::total_cmp)];
    let extremes = extremes.map(|extreme| extreme.filter(|_| !has_nan).unwrap_or(f64::NAN));
    assert_eq!(format!("{:?}", [least, greatest]), format!("{extremes:?}"));
    let serial = world.sum(values.iter().filter(|_| world.rank() == 0)).await?;
    assert_eq!(format!("{sum:?}"), format!("{serial:?}"), "{size:?}");

    let device = Device::local(world);
    let buffer = IntoBuffer(device.alloc(values.len()), device.alloc(1), device.alloc(1));
    let results = (buffer.1.clone(), buffer.2.clone());
    buffer.0.write(0, Vec::from_iter(values));
    device.launch(buffer).enqueue();
    let results = (results.0.read(..).await?[0], results.1.read(..).await?[0]);
    assert_eq!(format!("{results:?}"), format!("{:?}", (sum, kernel.2.get())));
    Ok(results)
}

#[test]
fn a_sum_is_exact_whatever_the_range_of_its_terms() {
    with_each_simd(3, async |world| {
        let dice = &mut Dice::new(3);
        for round in 0..60 {
            let size = [1 + dice.below(9), 1 + dice.below([6, 40, 3000][round % 3])];
            let width = [1, 20, 70, 200, 2047][round % 5];
            let lowest = [0, 2047 - width, dice.below(2048 - width)][dice.below(3)];
            let has_signs = dice.toss();
            let term = |_| {
                let fraction = (dice.below(1 << 26) << 26 | dice.below(1 << 26)) as u64;
                f64::from_bits(
                    u64::from(has_signs && dice.toss()) << 63 | ((lowest + dice.below(width)) as u64) << 52 | fraction,
                )
            };
            totals(&world, size, term).await?;
        }
        Ok(())
    });
}

#[test]
fn a_sum_rounds_once_and_keeps_infinities_and_nans() {
    with_each_simd(2, async |world| {
        let among_zeros = async |terms: &[f64]| {
            totals(&world, [4, 700], |[x, y]| if y == 333 { terms.get(x).copied().unwrap_or(0.0) } else { 0.0 }).await
        };
        assert_eq!(among_zeros(&[1e30, 1.0, -1e30]).await?, (1.0, 1.0));
        assert_eq!(among_zeros(&[1.0, f64::EPSILON / 2.0, 5e-324]).await?.0, 1.0 + f64::EPSILON);
        assert_eq!(among_zeros(&[1.0, f64::from(f32::EPSILON) / 2.0, 1e-30]).await?.1, 1.0 + f32::EPSILON);
        assert_eq!(among_zeros(&[f64::MAX, f64::MAX, -f64::MAX]).await?.0, f64::MAX);
        assert_eq!(among_zeros(&[f64::NEG_INFINITY, 1.0]).await?, (f64::NEG_INFINITY, f32::NEG_INFINITY));
        assert!(among_zeros(&[f64::INFINITY, f64::NEG_INFINITY]).await?.0.is_nan());
        assert!(among_zeros(&[1.0, f64::NAN]).await?.1.is_nan());
        assert_eq!(among_zeros(&[-0.0]).await?.0.to_bits(), 0);
        assert_eq!(totals(&world, [3, 50], |[_, y]| if y == 7 { 0.0 } else { -0.0 }).await?.0.to_bits(), 0);
        Ok(())
    });
}
