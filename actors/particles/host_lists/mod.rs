//! Neighbour lists for loops of your own on the host. Internally a position always has three axes; with fewer
//! dimensions, the leading ones are zero.

mod cell_list;
mod verlet;

pub use cell_list::CellList;
pub use verlet::VerletList;

/// Two particles on one rank. The rank owns the first; the second is owned too, or is a ghost.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pair<const D: usize> {
    /// The row of the first particle.
    pub first: usize,
    /// The row of the second particle.
    pub second: usize,
    /// The first position minus the second.
    pub offset: [f64; D],
    /// The square of their distance.
    pub squared: f64,
}

impl<const D: usize> Pair<D> {
    #[inline(always)]
    fn of(positions: &[[f64; D]], first: usize, second: usize) -> Self {
        let offset: [f64; D] = std::array::from_fn(|axis| positions[first][axis] - positions[second][axis]);
        Self { first, second, offset, squared: offset.iter().map(|x| x * x).sum() }
    }
}
