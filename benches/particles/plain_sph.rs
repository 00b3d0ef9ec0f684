//! The scheme of the `sph` example in plain scalar Rust. The particles are sorted into cells as wide as the kernel's
//! reach, and each pair is visited once, for both its particles.

use std::array::from_fn;
use std::f64::consts::PI;

use crate::gas::Row;

struct Cells {
    edge: usize,
    /// Where each cell's particles start in `sorted`.
    starts: Vec<usize>,
    sorted: Vec<Row>,
    /// The original number of each sorted particle.
    numbers: Vec<usize>,
}

impl Cells {
    fn new(rows: &[Row], reach: f64) -> Self {
        let edge = (1.0 / reach) as usize;
        assert!(edge >= 3, "the cells around a cell must differ");
        let cell =
            |row: &Row| row[1..4].iter().fold(0, |cell, x| cell * edge + ((x * edge as f64) as usize).min(edge - 1));
        let mut starts = vec![0; edge.pow(3) + 1];
        rows.iter().for_each(|row| starts[cell(row)] += 1);
        (1..starts.len()).for_each(|cell| starts[cell] += starts[cell - 1]);
        let mut numbers = vec![0; rows.len()];
        for (number, row) in rows.iter().enumerate() {
            starts[cell(row)] -= 1;
            numbers[starts[cell(row)]] = number;
        }
        Self { edge, starts, sorted: numbers.iter().map(|&number| rows[number]).collect(), numbers }
    }

    /// Calls `each` with the places of each near pair, its offset and the square of its distance.
    #[inline(always)]
    fn for_each_pair(&self, reach: f64, mut each: impl FnMut(usize, usize, [f64; 3], f64)) {
        let edge = self.edge as isize;
        for (cell, ends) in self.starts.windows(2).enumerate() {
            let at = [cell / self.edge / self.edge, cell / self.edge % self.edge, cell % self.edge];
            for direction in 13..27 {
                let next: [isize; 3] = from_fn(|axis| at[axis] as isize + direction / [9, 3, 1][axis] % 3 - 1);
                let shift = next.map(|index| index.div_euclid(edge) as f64);
                let other = next.iter().fold(0, |cell, index| cell * edge + index.rem_euclid(edge)) as usize;
                for i in ends[0]..ends[1] {
                    let own: [f64; 3] = from_fn(|axis| self.sorted[i][1 + axis] - shift[axis]);
                    for j in if direction == 13 { i + 1 } else { self.starts[other] }..self.starts[other + 1] {
                        let d: [f64; 3] = from_fn(|axis| own[axis] - self.sorted[j][1 + axis]);
                        let squared = d[0] * d[0] + d[1] * d[1] + d[2] * d[2];
                        if squared < reach * reach {
                            each(i, j, d, squared);
                        }
                    }
                }
            }
        }
    }
}

/// Returns the acceleration and the heating of each particle.
fn rates(rows: &[Row], h: f64) -> Vec<[f64; 4]> {
    let cells = Cells::new(rows, 2.0 * h);
    let gas = &cells.sorted;
    let scale = 1.0 / h;
    let mut rho = Vec::from_iter(gas.iter().map(|row| row[0]));
    cells.for_each_pair(2.0 * h, |i, j, _, squared| {
        let q = squared.sqrt() * scale;
        let weight = (1.0 - 0.5 * q).powi(4) * (1.0 + 2.0 * q);
        rho[i] += gas[j][0] * weight;
        rho[j] += gas[i][0] * weight;
    });
    rho.iter_mut().for_each(|rho| *rho *= 21.0 / (16.0 * PI * h.powi(3)));
    let state =
        Vec::from_iter(gas.iter().zip(&rho).map(|(row, rho)| [(10.0 / 9.0 * row[7]).sqrt(), 2.0 / 3.0 * row[7] / rho]));
    let steepness = 105.0 / (16.0 * PI * h.powi(5));
    let mut sums = vec![[0.0; 4]; gas.len()];
    cells.for_each_pair(2.0 * h, |i, j, d, squared| {
        let closing: f64 = (0..3).map(|axis| d[axis] * (gas[i][4 + axis] - gas[j][4 + axis])).sum();
        let mu = h * closing.min(0.0) / (squared + 0.01 * h * h);
        let viscosity = (4.0 * mu - (state[i][0] + state[j][0])) * mu / (rho[i] + rho[j]);
        let slope = steepness * (1.0 - 0.5 * scale * squared.sqrt()).powi(3);
        let force = (state[i][1] + state[j][1] + viscosity) * slope;
        for (own, other, sign) in [(i, j, 1.0), (j, i, -1.0)] {
            (0..3).for_each(|axis| sums[own][axis] += sign * gas[other][0] * force * d[axis]);
            sums[own][3] -= gas[other][0] * (state[own][1] + 0.5 * viscosity) * slope * closing;
        }
    });
    let mut rates = vec![[0.0; 4]; gas.len()];
    cells.numbers.iter().zip(sums).for_each(|(&number, sum)| rates[number] = sum);
    rates
}

pub fn step(start: &[Row], h: f64, dt: f64) -> Vec<Row> {
    let advance = |now: &[Row], time: f64| {
        let next = |((start, now), rates): ((&Row, &Row), [f64; 4])| {
            from_fn(|column| match column {
                0 => start[0],
                1..4 => (start[column] + time * now[column + 3]).rem_euclid(1.0),
                _ => start[column] + time * rates[column - 4],
            })
        };
        Vec::from_iter(start.iter().zip(now).zip(rates(now, h)).map(next))
    };
    advance(&advance(start, dt / 2.0), dt)
}
