//! The built-in problem: Sedov's blast, in a cold gas of density 1.

use std::ops::Range;

use crate::gas::Row;

/// The smoothing length, in spacings of the lattice. A particle then has about 58 neighbours.
pub const SMOOTHING: f64 = 1.2;

/// Returns some of the particles of a cubic lattice with this many along each edge. Those within two spacings of the
/// centre share an energy of 1.
pub fn particles(edge: usize, ids: Range<usize>) -> impl Iterator<Item = (u64, Row)> {
    let from_centre = move |index: usize| index as f64 + 0.5 - edge as f64 / 2.0;
    let is_hot = move |site: [usize; 3]| site.iter().map(|&index| from_centre(index).powi(2)).sum::<f64>() <= 4.0;
    let first = (edge / 2).saturating_sub(3);
    let central = ranktor::ndarray::indices([edge.min(7); 3]).into_iter();
    let hot = central.filter(|&(i, j, k)| is_hot([first + i, first + j, first + k])).count();
    let mass = (edge as f64).powi(-3);
    ids.map(move |id| {
        let site = [id / edge / edge, id / edge % edge, id % edge];
        let [x, y, z] = site.map(|index| (index as f64 + 0.5) / edge as f64);
        (id as u64, [mass, x, y, z, 0.0, 0.0, 0.0, if is_hot(site) { 1.0 / (hot as f64 * mass) } else { 1e-5 }])
    })
}

/// Returns a step that is stable in the hot centre.
pub fn time_step(edge: usize) -> f64 {
    0.5 * (edge as f64).powf(-2.5)
}
