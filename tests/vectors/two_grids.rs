//! Reads from a coarser grid, whose cells each fill two lanes.

use ranktor::prelude::*;

use crate::with_each_simd;

struct Refine(Field<f64, 2>, Field<f64, 2>);

impl Kernel<2> for Refine {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        c.set(&self.1, c.get_coarse(&self.0, [0, 0]));
    }
}

#[test]
fn each_lane_reads_the_coarse_cell_that_covers_it() {
    with_each_simd(2, async |world| {
        for (length, cut) in [(4, 2), (22, 7), (64, 32), (70, 33)] {
            let grid = Grid::builder("fine", [4, length]).cuts([vec![], vec![cut]]).build(&world)?;
            let kernel = Refine(grid.coarsen("coarse")?.field("u").build()?, grid.field("u").build()?);
            kernel.0.fill(|[x, y]| (100 * x + y) as f64).await?;
            grid.apply(&kernel).await?;
            let first = grid.block()[1].start;
            for ((x, y), &value) in kernel.1.owned().await?.indexed_iter() {
                assert_eq!(value, (100 * (x / 2) + (first + y) / 2) as f64, "cell {x}, {y} of {length}");
            }
        }
        Ok(())
    });
}
