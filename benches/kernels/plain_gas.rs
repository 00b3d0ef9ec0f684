//! The scheme of the example `euler` as plain loops over slices, for the compiler to vectorise. It does the same
//! arithmetic in the same order, so it has to reach the same bits.

use std::array::from_fn;
use std::hint::select_unpredictable as select;

use ranktor::{Simd, unrolled};

use crate::gas::GAMMA;

const HALO: usize = 2;

/// Four arrays of one size: the cells, with a halo on every side.
type Arrays = [Vec<f64>; 4];

pub struct PlainGas {
    cells: usize,
    conserved: Arrays,
    primitives: Arrays,
    fluxes: [Arrays; 2],
    /// The signal speeds of one row.
    signals: Vec<f64>,
    pub signal: f64,
}

#[inline(always)]
fn min(a: f64, b: f64) -> f64 {
    select(b < a, b, a)
}

#[inline(always)]
fn max(a: f64, b: f64) -> f64 {
    select(a < b, b, a)
}

#[inline(always)]
fn slope(below: f64, above: f64) -> f64 {
    min(max(0.5 * (below + above), min(2.0 * max(below, above), 0.0)), max(2.0 * min(below, above), 0.0))
}

#[inline(always)]
fn hllc(left: [f64; 4], right: [f64; 4], normal: usize) -> [f64; 4] {
    let sound = (GAMMA * max(left[3] / left[0], right[3] / right[0])).sqrt();
    let slowest = min(left[normal], right[normal]) - sound;
    let fastest = max(left[normal], right[normal]) + sound;
    let left_mass = left[0] * (slowest - left[normal]);
    let right_mass = right[0] * (fastest - right[normal]);
    let contact =
        (right[3] - left[3] + left_mass * left[normal] - right_mass * right[normal]) / (left_mass - right_mass);
    let is_left = contact >= 0.0;
    let mut w = left;
    unrolled!(k in [0, 1, 2, 3] { w[k] = select(is_left, left[k], right[k]) });
    let wave = select(is_left, slowest, fastest);
    let speed = select(is_left, select(slowest >= 0.0, w[normal], contact), select(fastest <= 0.0, w[normal], contact));
    let inverse = 1.0 / (wave - speed);
    let pressure = w[3] + w[0] * (wave - w[normal]) * (speed - w[normal]);
    let energy = w[3] * (1.0 / (GAMMA - 1.0)) + 0.5 * w[0] * (w[1] * w[1] + w[2] * w[2]);
    let energy = ((wave - w[normal]) * energy + pressure * speed - w[3] * w[normal]) * inverse;
    let mass = w[0] * (wave - w[normal]) * inverse * speed;
    let mut flux = [mass, mass * w[1], mass * w[2], (energy + pressure) * speed];
    flux[normal] = mass * speed + pressure;
    flux
}

/// Each output is a parameter of its own, which tells the compiler that nothing aliases it.
#[inline(always)]
fn flux_row<const AXIS: usize>(
    mut w: [[&[f64]; 4]; 4],
    f0: &mut [f64],
    f1: &mut [f64],
    f2: &mut [f64],
    f3: &mut [f64],
) {
    let length = f0.len();
    let [f1, f2, f3] = [&mut f1[..length], &mut f2[..length], &mut f3[..length]];
    unrolled!(k in [0, 1, 2, 3] { unrolled!(at in [0, 1, 2, 3] { w[k][at] = &w[k][at][..length] }) });
    for face in 0..length {
        let mut left = [0.0; 4];
        let mut right = [0.0; 4];
        unrolled!(k in [0, 1, 2, 3] {
            let jump = w[k][2][face] - w[k][1][face];
            left[k] = w[k][1][face] + 0.5 * slope(w[k][1][face] - w[k][0][face], jump);
            right[k] = w[k][2][face] - 0.5 * slope(jump, w[k][3][face] - w[k][2][face]);
        });
        [f0[face], f1[face], f2[face], f3[face]] = hllc(left, right, 1 + AXIS);
    }
}

#[expect(clippy::too_many_arguments)]
#[inline(always)]
fn stage_row<const IS_LAST: bool>(
    ratio: f64,
    mut fluxes: [[&[f64]; 4]; 4],
    signals: &mut [f64],
    q0: &mut [f64],
    q1: &mut [f64],
    q2: &mut [f64],
    q3: &mut [f64],
    w0: &mut [f64],
    w1: &mut [f64],
    w2: &mut [f64],
    w3: &mut [f64],
) {
    let length = signals.len();
    let [q0, q1, q2, q3] = [&mut q0[..length], &mut q1[..length], &mut q2[..length], &mut q3[..length]];
    let [w0, w1, w2, w3] = [&mut w0[..length], &mut w1[..length], &mut w2[..length], &mut w3[..length]];
    unrolled!(k in [0, 1, 2, 3] { unrolled!(at in [0, 1, 2, 3] { fluxes[k][at] = &fluxes[k][at][..length] }) });
    for i in 0..length {
        let mut q = [q0[i], q1[i], q2[i], q3[i]];
        let energy = w3[i] * (1.0 / (GAMMA - 1.0)) + 0.5 * w0[i] * (w1[i] * w1[i] + w2[i] * w2[i]);
        let predicted = if IS_LAST { [w0[i], w0[i] * w1[i], w0[i] * w2[i], energy] } else { q };
        unrolled!(k in [0, 1, 2, 3] {
            let next = predicted[k] - ratio * ((fluxes[k][1][i] - fluxes[k][0][i]) + (fluxes[k][3][i] - fluxes[k][2][i]));
            q[k] = if IS_LAST { 0.5 * (q[k] + next) } else { next };
        });
        let volume = 1.0 / q[0];
        let [u, v] = [q[1] * volume, q[2] * volume];
        let pressure = (GAMMA - 1.0) * (q[3] - 0.5 * (q[1] * u + q[2] * v));
        [w0[i], w1[i], w2[i], w3[i]] = [q[0], u, v, pressure];
        if IS_LAST {
            [q0[i], q1[i], q2[i], q3[i]] = q;
            signals[i] = u.abs() + v.abs() + 2.0 * (GAMMA * pressure * volume).sqrt();
        }
    }
}

impl PlainGas {
    pub fn new(simd: Simd, cells: usize, start: impl Fn([usize; 2]) -> [f64; 2]) -> Self {
        let arrays = || from_fn(|_| vec![0.0; (cells + 2 * HALO).pow(2)]);
        let signals = vec![0.0; cells];
        let mut gas = Self {
            cells,
            conserved: arrays(),
            primitives: arrays(),
            fluxes: [arrays(), arrays()],
            signals,
            signal: 0.0,
        };
        for (x, y) in ranktor::ndarray::indices((cells, cells)) {
            let [density, pressure] = start([x, y]);
            let at = gas.at(x, y);
            [gas.primitives[0][at], gas.primitives[3][at]] = [density, pressure];
            [gas.conserved[0][at], gas.conserved[3][at]] = [density, 1.0 / (GAMMA - 1.0) * pressure];
        }
        gas.add_fluxes::<true>(simd, 0.0);
        gas
    }

    fn at(&self, x: usize, y: usize) -> usize {
        (x + HALO) * (self.cells + 2 * HALO) + y + HALO
    }

    pub fn densities(&self) -> impl Iterator<Item = f64> {
        (0..self.cells).flat_map(|x| &self.primitives[0][self.at(x, 0)..][..self.cells]).copied()
    }

    fn reflect(&mut self) {
        let cells = self.cells;
        let row = cells + 2 * HALO;
        for (k, values) in self.primitives.iter_mut().enumerate() {
            for (axis, [across, along]) in [[row, 1], [1, row]].into_iter().enumerate() {
                let sign = if k == 1 + axis { -1.0 } else { 1.0 };
                for (ghost, image) in [(1, 2), (0, 3), (cells + 2, cells + 1), (cells + 3, cells)] {
                    for at in HALO..HALO + cells {
                        values[ghost * across + at * along] = sign * values[image * across + at * along];
                    }
                }
            }
        }
    }

    fn find_fluxes<const AXIS: usize>(&mut self, simd: Simd) {
        let stride = if AXIS == 0 { self.cells + 2 * HALO } else { 1 };
        for x in 0..self.cells + 1 - AXIS {
            let first = self.at(x, 0);
            let w = from_fn(|k| from_fn(|at| &self.primitives[k][first + at * stride - 2 * stride..]));
            let [f0, f1, f2, f3] = self.fluxes[AXIS].each_mut().map(|flux| &mut flux[first..][..self.cells + AXIS]);
            simd.run(
                #[inline(always)]
                || flux_row::<AXIS>(w, f0, f1, f2, f3),
            );
        }
    }

    fn add_fluxes<const IS_LAST: bool>(&mut self, simd: Simd, ratio: f64) {
        let mut fastest = 0;
        for x in 0..self.cells {
            let [first, next] = [x, x + 1].map(|x| self.at(x, 0));
            let [across, along] = &self.fluxes;
            let fluxes =
                from_fn(|k| [&across[k][first..], &across[k][next..], &along[k][first..], &along[k][first + 1..]]);
            let [q0, q1, q2, q3] = self.conserved.each_mut().map(|values| &mut values[first..]);
            let [w0, w1, w2, w3] = self.primitives.each_mut().map(|values| &mut values[first..]);
            let signals = &mut self.signals[..];
            fastest = simd.run(
                #[inline(always)]
                || {
                    stage_row::<IS_LAST>(ratio, fluxes, signals, q0, q1, q2, q3, w0, w1, w2, w3);
                    // Positive floats are ordered as their bits are, and the compiler vectorises a maximum of integers.
                    if IS_LAST {
                        signals.iter().fold(fastest, |most, signal| most.max(signal.to_bits() as i64))
                    } else {
                        0
                    }
                },
            );
        }
        self.signal = f64::from_bits(fastest as u64);
    }

    fn stage<const IS_LAST: bool>(&mut self, simd: Simd, ratio: f64) {
        self.reflect();
        self.find_fluxes::<0>(simd);
        self.find_fluxes::<1>(simd);
        self.add_fluxes::<IS_LAST>(simd, ratio);
    }

    pub fn step(&mut self, simd: Simd, ratio: f64) {
        self.stage::<false>(simd, ratio);
        self.stage::<true>(simd, ratio);
    }
}
