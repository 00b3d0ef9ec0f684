//! The kernels' work as plain loops over slices, for the compiler to vectorise. With `SCALAR`, an optimisation barrier
//! in each loop prevents that.

#![expect(clippy::needless_range_loop, reason = "one index for many slices")]

use std::array::from_fn;
use std::hint::{black_box, select_unpredictable};

use ranktor::{Simd, unrolled};

use super::kernels::{VELOCITIES, WEIGHTS};

/// A square or a cube with a halo of one cell.
#[derive(Clone)]
pub struct Padded<T> {
    pub cells: Vec<T>,
    edge: usize,
}

pub type Stencil = fn(Simd, &Padded<f64>, &mut Padded<f64>);
pub type Nine = [Padded<f64>; 9];

impl<T> Padded<T> {
    pub fn new(cells: impl Iterator<Item = T>, edge: usize) -> Self {
        Self { cells: cells.collect(), edge }
    }

    /// Returns a row with the halo cells at its two ends.
    #[inline(always)]
    fn row(&self, plane: usize, row: usize) -> &[T] {
        &self.cells[(plane * (self.edge + 2) + row) * (self.edge + 2)..][..self.edge + 2]
    }

    /// Returns a row without its halo cells.
    #[inline(always)]
    fn row_mut(&mut self, plane: usize, row: usize) -> &mut [T] {
        &mut self.cells[(plane * (self.edge + 2) + row) * (self.edge + 2) + 1..][..self.edge]
    }
}

#[inline(always)]
fn barrier<const SCALAR: bool>() {
    if SCALAR {
        black_box(());
    }
}

/// The rows of three planes round a row, each shifted by -1, 0 and 1.
type Around<'a> = [[[&'a [f64]; 3]; 3]; 3];

#[inline(always)]
fn stencil<const SCALAR: bool>(from: &Padded<f64>, to: &mut Padded<f64>, cell: impl Fn(&Around, usize) -> f64) {
    let edge = from.edge;
    for x in 0..edge {
        for y in 0..edge {
            let mut around: Around = [[[&[]; 3]; 3]; 3];
            unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
                let row = from.row(x + i / 3, y + i % 3);
                around[i / 3][i % 3] = [&row[..edge], &row[1..][..edge], &row[2..][..edge]];
            });
            let results = &mut to.row_mut(x + 1, y + 1)[..edge];
            for z in 0..edge {
                results[z] = cell(&around, z);
                barrier::<SCALAR>();
            }
        }
    }
}

pub fn seven<const SCALAR: bool>(simd: Simd, from: &Padded<f64>, to: &mut Padded<f64>) {
    simd.run(
        #[inline(always)]
        || {
            stencil::<SCALAR>(
                from,
                to,
                #[inline(always)]
                |u, z| {
                    let around =
                        u[0][1][1][z] + u[2][1][1][z] + u[1][0][1][z] + u[1][2][1][z] + u[1][1][0][z] + u[1][1][2][z];
                    u[1][1][1][z] + 0.1 * (around - 6.0 * u[1][1][1][z])
                },
            )
        },
    );
}

pub fn twenty_seven<const SCALAR: bool>(simd: Simd, from: &Padded<f64>, to: &mut Padded<f64>) {
    simd.run(
        #[inline(always)]
        || {
            stencil::<SCALAR>(
                from,
                to,
                #[inline(always)]
                |u, z| {
                    let mut sum = 0.0;
                    unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
                        let [left, middle, right] = u[i / 3][i % 3];
                        sum += left[z] + middle[z] + right[z];
                    });
                    sum * (1.0 / 27.0)
                },
            )
        },
    );
}

pub fn lattice<const SCALAR: bool>(simd: Simd, mask: &Padded<u8>, from: &Nine, to: &mut Nine) {
    for y in 1..=mask.edge {
        let source = |i: usize| VELOCITIES[8 - i].map(|along| (1 + along) as usize);
        let masks = from_fn(|i| &mask.row(0, y - 1 + source(i)[0])[source(i)[1]..]);
        let streamed = from_fn(|i| &from[i].row(0, y - 1 + source(i)[0])[source(i)[1]..]);
        let own = from_fn(|i| &from[i].row(0, y)[1..]);
        let [r0, r1, r2, r3, r4, r5, r6, r7, r8] = to.each_mut().map(|to| to.row_mut(0, y));
        simd.run(
            #[inline(always)]
            || lattice_row::<SCALAR>(mask.edge, masks, streamed, own, r0, r1, r2, r3, r4, r5, r6, r7, r8),
        );
    }
}

/// Each output row is a separate parameter, which tells the compiler that nothing aliases it.
#[expect(clippy::too_many_arguments)]
#[inline(always)]
fn lattice_row<const SCALAR: bool>(
    length: usize,
    mut masks: [&[u8]; 9],
    mut streamed: [&[f64]; 9],
    mut own: [&[f64]; 9],
    r0: &mut [f64],
    r1: &mut [f64],
    r2: &mut [f64],
    r3: &mut [f64],
    r4: &mut [f64],
    r5: &mut [f64],
    r6: &mut [f64],
    r7: &mut [f64],
    r8: &mut [f64],
) {
    let mut results = [r0, r1, r2, r3, r4, r5, r6, r7, r8];
    unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
        masks[i] = &masks[i][..length];
        streamed[i] = &streamed[i][..length];
        own[i] = &own[i][..length];
        results[i] = &mut std::mem::take(&mut results[i])[..length];
    });
    for x in 0..length {
        let mut f = [0.0; 9];
        unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
            f[i] = select_unpredictable(masks[i][x] == 0, streamed[i][x], own[8 - i][x]);
        });
        let down = f[0] + f[1] + f[2];
        let level = f[3] + f[4] + f[5];
        let up = f[6] + f[7] + f[8];
        let v = up - down;
        let u = (f[2] + f[5] + f[8]) - (f[0] + f[3] + f[6]);
        let base = (down + level + up) - 1.5 * (u * u + v * v);
        unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
            let cu = VELOCITIES[i][0] as f64 * v + VELOCITIES[i][1] as f64 * u;
            results[i][x] = f[i] + 1.2 * (WEIGHTS[i] * (base + cu * (3.0 + 4.5 * cu)) - f[i]);
        });
        barrier::<SCALAR>();
    }
}

/// Folds arrays of non-negative numbers, with 32 partial results, or with one if `is_scalar` is set.
pub fn fold<const N: usize>(
    simd: Simd,
    is_scalar: bool,
    arrays: [&[f64]; N],
    take: impl Fn(f64, [f64; N]) -> f64,
    combine: impl Fn(f64, f64) -> f64,
) -> f64 {
    simd.run(
        #[inline(always)]
        || {
            let length = arrays[0].len();
            let mut partials = [0.0; 32];
            let chunks = arrays.map(|array| &array.as_chunks::<32>().0[..if is_scalar { 0 } else { length / 32 }]);
            for chunk in 0..chunks[0].len() {
                for (lane, partial) in partials.iter_mut().enumerate() {
                    *partial = take(*partial, from_fn(|array| chunks[array][chunk][lane]));
                }
            }
            let whole = black_box(partials).into_iter().fold(0.0, combine);
            (32 * chunks[0].len()..length).fold(whole, |total, at| take(total, arrays.map(|array| array[at])))
        },
    )
}
