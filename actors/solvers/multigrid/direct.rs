//! Solves the coarsest level on the host, by the factorisation `L D L^T`.
//!
//! Eliminating a point leaves a smaller network of conductances. As in the algorithm of Grassmann, Taksar and Heyman,
//! each pivot is found as the sum of a point's conductances. So nothing cancels, and a pivot that should be zero is.

/// A zero pivot belongs to a region whose constant is free. The solution is then zero at that point.
#[derive(Default)]
pub(super) struct Factorisation {
    /// Each row of `L`, from its first element that is not zero up to the diagonal.
    rows: Vec<Vec<f64>>,
    inverse_pivots: Vec<f64>,
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    let length = one.len().min(other.len());
    let (one, other) = (one[one.len() - length..].as_chunks::<4>(), other[other.len() - length..].as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in one.0.iter().zip(other.0) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    one.1.iter().zip(other.1).fold((sums[0] + sums[1]) + (sums[2] + sums[3]), |sum, (a, b)| sum + a * b)
}

impl Factorisation {
    /// Takes each point's conductance to zero, and the conductances between pairs of points.
    pub fn new(mut sinks: Vec<f64>, links: impl Iterator<Item = (usize, usize, f64)>) -> Self {
        let count = sinks.len();
        let mut rows = vec![Vec::new(); count];
        for (one, other, conductance) in links.filter(|&(one, other, conductance)| one != other && conductance > 0.0) {
            let row = &mut rows[one.max(other)];
            row.resize(row.len().max(one.abs_diff(other)), 0.0);
            row[one.abs_diff(other) - 1] += conductance;
        }
        // Until the end, a row has the nearest point first.
        let mut inverse_pivots = Vec::new();
        let mut neighbours = Vec::new();
        for point in 0..count {
            neighbours.clear();
            neighbours
                .extend((point + 1..count).filter_map(|later| Some((later, *rows[later].get(later - point - 1)?))));
            let pivot = neighbours.iter().fold(sinks[point], |sum, (_, conductance)| sum + conductance);
            let inverse = if pivot.is_normal() { 1.0 / pivot } else { 0.0 };
            for (number, &(later, conductance)) in neighbours.iter().enumerate() {
                let share = conductance * inverse;
                sinks[later] += share * sinks[point];
                let row = &mut rows[later];
                neighbours[..number]
                    .iter()
                    .for_each(|&(other, conductance)| row[later - other - 1] += share * conductance);
                row[later - point - 1] = -share;
            }
            inverse_pivots.push(inverse);
        }
        rows.iter_mut().for_each(|row| row.reverse());
        Self { rows, inverse_pivots }
    }

    /// Replaces a right-hand side with its solution.
    pub fn solve(&self, values: &mut [f64]) {
        for (point, row) in self.rows.iter().enumerate() {
            values[point] -= dot(row, &values[..point]);
        }
        values.iter_mut().zip(&self.inverse_pivots).for_each(|(value, inverse)| *value *= inverse);
        for (point, row) in self.rows.iter().enumerate().rev() {
            let solved = values[point];
            values[point - row.len()..point]
                .iter_mut()
                .zip(row)
                .for_each(|(value, element)| *value -= element * solved);
        }
    }
}
