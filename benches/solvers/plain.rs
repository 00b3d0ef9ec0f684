//! The V-cycle of `Multigrid` in plain Rust, for a square whose edge is a power of two and has Dirichlet walls.

/// A level's arrays have a border of zeros.
pub struct Level {
    edge: usize,
    /// The conductances to the neighbour above and to the one on the left, and those to the walls.
    faces: [Vec<f64>; 2],
    walls: [Vec<f64>; 2],
    sink: Vec<f64>,
    pub u: Vec<f64>,
    pub f: Vec<f64>,
    spare: Vec<f64>,
    /// For the coarsest level, the banded Cholesky factor.
    factor: Vec<Vec<f64>>,
}

impl Level {
    /// `conductances` gives a cell's face and wall along an axis.
    fn new(edge: usize, conductances: impl Fn(usize, usize, usize) -> [f64; 2]) -> Self {
        let zeros = || vec![0.0; (edge + 2) * (edge + 2)];
        let [sink, u, f, spare] = std::array::from_fn(|_| zeros());
        let mut level =
            Self { edge, faces: [zeros(), zeros()], walls: [zeros(), zeros()], sink, u, f, spare, factor: Vec::new() };
        for (i, j, axis) in ranktor::ndarray::indices((edge, edge, 2)) {
            let at = level.at(i, j);
            [level.faces[axis][at], level.walls[axis][at]] = conductances(i, j, axis);
            level.sink[at] += level.walls[axis][at];
        }
        level
    }

    pub fn at(&self, i: usize, j: usize) -> usize {
        (i + 1) * (self.edge + 2) + j + 1
    }

    pub fn all(edge: usize, k: impl Fn([usize; 2]) -> f64) -> Vec<Self> {
        let mut levels = vec![Self::new(edge, |i, j, axis| {
            let index = [i, j][axis];
            let face = if index == 0 { 0.0 } else { 2.0 / (1.0 / k([i, j]) + 1.0 / k([i + axis - 1, j - axis])) };
            [face, if index == 0 || index == edge - 1 { 2.0 * k([i, j]) } else { 0.0 }]
        })];
        while let Some(fine) = levels.last().filter(|fine| fine.edge > 16) {
            levels.push(Self::new(fine.edge / 2, |i, j, axis| {
                let [along, across] = if axis == 0 { [fine.edge + 2, 1] } else { [1, fine.edge + 2] };
                let half = |at: usize| if fine.faces[axis][at] > 0.0 { 0.5 / fine.faces[axis][at] } else { 0.0 };
                let series =
                    |conductance: f64, resistance: f64| conductance / (1.0 + (conductance * resistance).min(1.0));
                let lines = [0, across].map(|line| line + fine.at(2 * i, 2 * j));
                let face = |at: usize| series(fine.faces[axis][at], half(at - along) + half(at + along));
                let wall = |at: usize| {
                    series(fine.walls[axis][at], half(at + along))
                        + series(fine.walls[axis][at + along], half(at + along))
                };
                [face(lines[0]) + face(lines[1]), wall(lines[0]) + wall(lines[1])]
            }));
        }
        levels.last_mut().expect("there is a level").factorise();
        levels
    }

    /// Row `p` of the factor has the columns from `p - edge` to `p`.
    fn factorise(&mut self) {
        let n = self.edge;
        for p in 0..n * n {
            let at = self.at(p / n, p % n);
            let [up, left] = &self.faces;
            let mut row = vec![0.0; n + 1];
            [row[0], row[n - 1], row[n]] =
                [-up[at], -left[at], self.sink[at] + up[at] + up[at + n + 2] + left[at] + left[at + 1]];
            for column in n.saturating_sub(p)..n {
                let other = &self.factor[p + column - n];
                row[column] = (row[column]
                    - row[..column].iter().zip(&other[n - column..]).map(|(a, b)| a * b).sum::<f64>())
                    / other[n];
            }
            row[n] = (row[n] - row[..n].iter().map(|a| a * a).sum::<f64>()).sqrt();
            self.factor.push(row);
        }
    }

    fn solve(&mut self) {
        let n = self.edge;
        let mut x = vec![0.0; n + n * n];
        for (p, row) in self.factor.iter().enumerate() {
            let known: f64 = row[..n].iter().zip(&x[p..]).map(|(a, b)| a * b).sum();
            x[n + p] = (self.f[self.at(p / n, p % n)] - known) / row[n];
        }
        for (p, row) in self.factor.iter().enumerate().rev() {
            let solved = x[n + p] / row[n];
            x[p..p + n].iter_mut().zip(row).for_each(|(x, a)| *x -= a * solved);
            self.u[(p / n + 1) * (n + 2) + p % n + 1] = solved;
        }
    }

    /// Sets each cell of `spare` from its value, its right-hand side, the operator's result and the diagonal.
    fn sweep(&mut self, next: impl Fn(f64, f64, f64, f64) -> f64) {
        let n = self.edge;
        for i in 0..n {
            let start = self.at(i, 0);
            let [here, above, below, before, after] =
                [start, start - n - 2, start + n + 2, start - 1, start + 1].map(|at| &self.u[at..][..n]);
            let [up, down] = [start, start + n + 2].map(|at| &self.faces[0][at..][..n]);
            let [left, right] = [start, start + 1].map(|at| &self.faces[1][at..][..n]);
            let [sink, f] = [&self.sink, &self.f].map(|values| &values[start..][..n]);
            for (j, out) in self.spare[start..][..n].iter_mut().enumerate() {
                let u = here[j];
                let product = sink[j] * u
                    + up[j] * (u - above[j])
                    + down[j] * (u - below[j])
                    + left[j] * (u - before[j])
                    + right[j] * (u - after[j]);
                *out = next(u, f[j], product, sink[j] + up[j] + down[j] + left[j] + right[j]);
            }
        }
    }

    fn smooth(&mut self, weight: f64) {
        self.sweep(|u, f, product, diagonal| u + weight * (f - product) / diagonal);
        std::mem::swap(&mut self.u, &mut self.spare);
    }
}

pub fn v_cycle(levels: &mut [Level], sweeps: usize) {
    let [fine, coarser @ ..] = levels else { return };
    if coarser.is_empty() {
        return fine.solve();
    }
    let lowest = 1.0 / sweeps as f64;
    let node = |sweep: usize| (std::f64::consts::PI * (sweep as f64 + 0.5) / sweeps as f64).cos();
    let weights = Vec::from_iter((0..sweeps).map(|sweep| 2.0 / (2.0 + lowest + (2.0 - lowest) * node(sweep))));
    fine.sweep(|_, f, _, diagonal| weights[0] * f / diagonal);
    std::mem::swap(&mut fine.u, &mut fine.spare);
    weights[1..].iter().for_each(|&weight| fine.smooth(weight));
    fine.sweep(|_, f, product, _| f - product);
    let n = fine.edge;
    for i in 0..n / 2 {
        let [one, other] = [2 * i, 2 * i + 1].map(|row| fine.spare[fine.at(row, 0)..][..n].chunks_exact(2));
        let start = coarser[0].at(i, 0);
        coarser[0].f[start..].iter_mut().zip(one.zip(other)).for_each(|(f, (a, b))| *f = a[0] + a[1] + b[0] + b[1]);
    }
    v_cycle(coarser, 4);
    for i in 0..n {
        let start = fine.at(i, 0);
        for (pair, change) in fine.u[start..][..n].chunks_exact_mut(2).zip(&coarser[0].u[coarser[0].at(i / 2, 0)..]) {
            pair.iter_mut().for_each(|u| *u += change);
        }
    }
    weights.into_iter().for_each(|weight| fine.smooth(weight));
}
