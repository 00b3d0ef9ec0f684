//! Halo exchanges, back to back.

use std::time::Instant;

use ranktor::prelude::*;

/// Returns the seconds for one exchange, with the ranks' cubes in a row. A warm-up of a tenth as many rounds precedes
/// the timed ones.
pub async fn seconds(world: &World, edge: usize) -> Result<f64, BoxError> {
    let size = [edge * world.size(), edge, edge];
    let cuts = (1..world.size()).map(|rank| rank * edge).collect();
    let grid = Grid::builder("cubes", size).periodic([true; 3]).cuts([cuts, vec![], vec![]]).build(world)?;
    let u = grid.field::<f64>("u").halo(1).build()?;
    let number = |[x, y, z]: [usize; 3]| ((x * edge + y) * edge + z) as f64;
    u.fill(number).await?;

    let rounds = (20_000_000 / (edge + 2).pow(2)).clamp(20, 100_000);
    let mut start = Instant::now();
    for round in 0..rounds / 10 + rounds {
        if round == rounds / 10 {
            start = Instant::now();
        }
        u.exchange().await?;
    }
    let seconds = start.elapsed().as_secs_f64() / rounds as f64;

    let corner = number([(world.rank() * edge + size[0] - 1) % size[0], edge - 1, edge - 1]);
    if u.read().await?[[0, 0, 0]] == corner { Ok(seconds) } else { Err("a corner of the halo is wrong".into()) }
}
