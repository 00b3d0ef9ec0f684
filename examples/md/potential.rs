//! The Lennard-Jones coefficients of each pair of kinds of atoms.

use ranktor::Neighbour;
use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Coefficients {
    pub epsilon: f64,
    pub sigma: f64,
    pub cutoff: f64,
}

impl Coefficients {
    /// Returns 48 epsilon sigma^12, 24 epsilon sigma^6, and the square of the cutoff.
    fn factors(self) -> [f64; 3] {
        let sixth = self.sigma.powi(6);
        [48.0 * self.epsilon * sixth * sixth, 24.0 * self.epsilon * sixth, self.cutoff * self.cutoff]
    }
}

/// The coefficients of all pairs of kinds, row by row.
#[derive(Serialize, Deserialize)]
pub struct Mixture(pub Vec<Coefficients>);

impl Mixture {
    pub fn pure(cutoff: f64) -> Self {
        Self(vec![Coefficients { epsilon: 1.0, sigma: 1.0, cutoff }])
    }

    pub fn cutoff(&self) -> f64 {
        self.0.iter().fold(0.0, |longest, pair| pair.cutoff.max(longest))
    }
}

/// A mixture, for kernels.
pub struct Potential {
    pub kind: Column<u32>,
    kinds: u32,
    /// The factors of the first pair, which serve for all unless there is a table.
    factors: [f64; 3],
    table: Option<Buffer<f64>>,
    pub smallest_sigma: f64,
    pub largest_epsilon: f64,
}

impl Potential {
    pub fn new(world: &World, Mixture(pairs): &Mixture, kind: Column<u32>) -> Self {
        let table = pairs.iter().any(|&pair| pair != pairs[0]).then(|| {
            let table = Device::local(world).alloc(3 * pairs.len());
            table.write(0, Vec::from_iter(pairs.iter().flat_map(|pair| pair.factors())));
            table
        });
        let interacting = pairs.iter().filter(|pair| pair.epsilon * pair.sigma > 0.0);
        Self {
            kind,
            kinds: pairs.len().isqrt() as u32,
            factors: pairs[0].factors(),
            table,
            smallest_sigma: interacting.clone().fold(f64::MAX.sqrt(), |smallest, pair| pair.sigma.min(smallest)),
            largest_epsilon: interacting.fold(0.0, |largest, pair| pair.epsilon.max(largest)),
        }
    }

    /// Returns the factors of repulsion and attraction, if all pairs have the same.
    #[inline(always)]
    pub fn pure<L: Lanes>(&self) -> Option<[Value<f64, L>; 2]> {
        self.table.is_none().then_some([self.factors[0].into(), self.factors[1].into()])
    }

    /// Returns those factors for an atom and its neighbour. They are 0 beyond the pair's own cutoff.
    #[inline(always)]
    pub fn between<P: Particle<3>>(&self, p: &P, other: &Neighbour<P, 3>) -> [Value<f64, P::Lanes>; 2] {
        let Some(table) = &self.table else { return [self.factors[0].into(), self.factors[1].into()] };
        let first = ((p.get(&self.kind) * self.kinds + other.get(&self.kind)) * 3).cast::<i64>();
        let is_near = other.squared().lt(p.lookup(table, first + 2));
        [is_near.select(p.lookup(table, first), 0.0), is_near.select(p.lookup(table, first + 1), 0.0)]
    }
}
