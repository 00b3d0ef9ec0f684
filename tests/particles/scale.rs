//! Many simulated ranks.

use ranktor::prelude::*;

use crate::common::{simulated, simulator};

/// The median of the bytes that a rank sends to build ghosts in blocks, to balance, and to build ghosts along the
/// curve.
fn usual_bytes(edge: usize) -> [u64; 3] {
    let job = simulator(edge * edge).run(async move |world| {
        let mut set =
            Particles::builder("dust", [0.0..edge as f64, 0.0..edge as f64]).periodic([true; 2]).build(&world)?;
        for number in 0..16 {
            let [x, y] = [(world.rank() / edge, number / 4), (world.rank() % edge, number % 4)];
            set.push([x, y].map(|(block, place)| block as f64 + 0.125 + 0.25 * place as f64))?;
        }
        let mut bytes = [0; 3];
        for (phase, bytes) in bytes.iter_mut().enumerate() {
            world.barrier().await?;
            let before = world.traffic();
            match phase {
                1 => drop(set.balance(|_| 1.0).await?),
                _ => set.build_ghosts(0.3, &[]).await?,
            }
            *bytes = (world.traffic() - before).bytes;
            assert!(set.len().abs_diff(16) <= 1);
        }
        Ok(bytes)
    });
    // The median leaves out the few ranks near the root of the collectives' tree.
    let mut ranks = job.unwrap();
    std::array::from_fn(|phase| {
        ranks.sort_by_key(|bytes| bytes[phase]);
        ranks[ranks.len() / 2][phase]
    })
}

#[test]
fn a_rank_s_traffic_for_ghosts_and_balancing_grows_only_by_one_broadcast_of_the_cuts() {
    let [few, many] = [6, 24].map(|edge| simulated(move || usual_bytes(edge)));
    // Balancing ends with a broadcast of the cuts, so that `owner` works for any position.
    let cuts = [0, 48 * 576, 0];
    assert!((0..3).all(|phase| many[phase] < 2 * few[phase] + cuts[phase]), "{few:?} on 36 ranks, and {many:?} on 576");
}
