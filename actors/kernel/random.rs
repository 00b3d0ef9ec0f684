//! Random numbers inside kernels, from the counter-based generator Threefry-2x64 with 13 rounds (Salmon, Moraes, Dror
//! and Shaw, "Parallel random numbers: as easy as 1, 2, 3", 2011).

use serde::{Deserialize, Serialize};

use super::value::{Lanes, Value};

/// A source of [random numbers](crate::Cell::random) for kernels. A stream has no state: each number is a function of
/// the seed, the cell's index and the step, so it is the same on any ranks and devices, and after a restart.
///
/// ```
/// use ranktor::prelude::*;
///
/// struct Noise(Field<f64, 2>, RandomStream);
///
/// impl Kernel<2> for Noise {
///     #[inline(always)]
///     fn apply(&self, c: &mut impl Cell<2>) {
///         c.set(&self.0, c.random(&self.1));
///     }
/// }
///
/// ranktor::run(async |world| {
///     let grid = Grid::builder("plate", [100, 100]).build(&world)?;
///     let noise = Noise(grid.field("u").build()?, RandomStream::new(7));
///     grid.apply(&noise).await?;
///     assert!((noise.0.sum().await? - 5000.0).abs() < 100.0);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RandomStream {
    seed: u64,
}

impl RandomStream {
    /// Creates the stream of a seed. Different seeds give independent streams, consecutive ones too.
    pub fn new(seed: u64) -> Self {
        Self { seed }
    }

    #[inline(always)]
    pub(crate) fn uniform<L: Lanes, const D: usize>(
        self,
        index: [Value<i64, L>; D],
        step: Value<i64, L>,
    ) -> Value<f64, L> {
        self.draw(index, step)[0]
    }

    /// Uses the method of Box and Muller.
    #[inline(always)]
    pub(crate) fn normal<L: Lanes, const D: usize>(
        self,
        index: [Value<i64, L>; D],
        step: Value<i64, L>,
    ) -> Value<f64, L> {
        let [radius, turn] = self.draw(index, step);
        (-2.0 * radius.ln()).sqrt() * (std::f64::consts::TAU * turn).cos()
    }

    /// Returns two independent numbers that are uniform between 0 and 1, and never equal either.
    #[inline(always)]
    fn draw<L: Lanes, const D: usize>(self, index: [Value<i64, L>; D], step: Value<i64, L>) -> [Value<f64, L>; 2] {
        let row = match index[..D - 1] {
            [plane, row] => (plane << 32) + row,
            [row] => row,
            _ => 0.into(),
        };
        let [first, second] = threefry([index[D - 1].cast(), row.cast()], [self.seed.into(), step.cast()]);
        [uniform(first), uniform(second)]
    }
}

#[inline(always)]
fn uniform<L: Lanes>(bits: Value<u64, L>) -> Value<f64, L> {
    ((bits >> 12) | 1_f64.to_bits()).reinterpret::<f64>() - (1.0 - f64::EPSILON / 2.0)
}

#[inline(always)]
fn threefry<L: Lanes>(counter: [Value<u64, L>; 2], key: [Value<u64, L>; 2]) -> [Value<u64, L>; 2] {
    const ROTATIONS: [u64; 8] = [16, 42, 12, 31, 16, 32, 24, 21];
    let key = [key[0], key[1], key[0] ^ key[1] ^ 0x1bd1_1bda_a9fc_1a22];
    let mut a = counter[0] + key[0];
    let mut b = counter[1] + key[1];
    crate::unrolled!(round in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12] {
        a += b;
        b = ((b << ROTATIONS[round % 8]) | (b >> (64 - ROTATIONS[round % 8]))) ^ a;
        if round % 4 == 3 {
            let injection = round / 4 + 1;
            a += key[injection % 3];
            b += key[(injection + 1) % 3] + injection as u64;
        }
    });
    [a, b]
}
