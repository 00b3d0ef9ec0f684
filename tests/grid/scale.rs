//! Many simulated ranks, and many rows. `scripts/bench scale` goes further, and measures memory.

use ranktor::prelude::*;

use crate::common::{on, simulated, simulator, sleep_ms};

/// The most messages that any rank sends in a halo step, an `all_reduce` and a `quiet`.
fn most_messages(edge: usize, seed: u64) -> [u64; 3] {
    let job = simulator(edge.pow(3)).seed(seed).run(async move |world| {
        let cuts = std::array::from_fn(|_| (1..edge).map(|part| 2 * part).collect());
        let u = Grid::builder("box", [2 * edge; 3]).periodic([true; 3]).cuts(cuts).build(&world)?.field("u").build()?;
        u.fill(|_| 1_u8).await?;
        u.exchange().await?;
        let mut counts = [0; 3];
        for (phase, count) in counts.iter_mut().enumerate() {
            sleep_ms(1000).await;
            let before = world.traffic();
            match phase {
                0 => u.exchange().await?,
                1 => assert_eq!(world.all_reduce(1, |a, b| a + b).await?, world.size()),
                _ => world.quiet().await?,
            }
            *count = (world.traffic() - before).messages;
        }
        assert_eq!(u.read().await?.sum(), 64);
        Ok(counts)
    });
    job.unwrap().into_iter().fold([0; 3], |most, own| std::array::from_fn(|phase| most[phase].max(own[phase])))
}

#[test]
fn a_rank_s_messages_grow_with_the_logarithm_of_the_job_at_most() {
    // Seed 0 has one host. Seed 2 has several, so the depths of both levels of the tree are rounded up.
    for (edge, seed, depth) in [(4, 0, 6), (8, 0, 9), (8, 2, 10)] {
        let [halo, all_reduce, quiet] = simulated(move || most_messages(edge, seed));
        assert!(halo == 26 && all_reduce == depth && quiet <= 3 * depth, "{halo}, {all_reduce}, {quiet} at {edge}");
    }
}

struct Number(Field<u32, 2>);

impl Kernel<2> for Number {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let [row, column] = c.index();
        c.set(&self.0, c.get(&self.0, [0, 0]) + (row * 1000 + column).cast::<u32>());
    }
}

/// A GPU launches at most 65,535 blocks along the rows.
#[test]
fn a_kernel_reaches_each_cell_of_a_very_tall_grid_once() {
    on(&[1]).seeds(0).passes(async |world| {
        let grid = Grid::builder("tower", [1_100_003, 2]).build(&world)?;
        let kernel = Number(grid.field("numbers").build()?);
        grid.apply(&kernel).await?;
        let cells = kernel.0.owned().await?;
        assert!(cells.indexed_iter().all(|((row, column), &number)| number as usize == row * 1000 + column));
        Ok(())
    });
}
