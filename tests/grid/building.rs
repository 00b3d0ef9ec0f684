//! Grids and fields that are described wrongly, differently, or too large.

use ranktor::FieldBuilder;
use ranktor::prelude::*;

use crate::common::{assert_fails, on};

/// Ranks that differ must not exchange data, whose lengths would not fit.
async fn exchange<T: ranktor::Element>(
    world: &World,
    describe: impl FnOnce(FieldBuilder<T, 2>) -> FieldBuilder<T, 2>,
) -> Result<(), BoxError> {
    let grid = Grid::builder("box", [600, 600]).build(world)?;
    Ok(describe(grid.field("u")).build()?.exchange().await?)
}

#[test]
fn a_field_with_another_halo_on_one_rank_is_a_named_error() {
    let words = ["field \"u\"", "rank 0 asks for a halo of 1, rank 1 for a halo of 2", "build it alike"];
    on(&[2]).fails(ErrorKind::Mismatch, &words, async |world| {
        exchange::<f64>(&world, |field| field.halo(1 + world.rank())).await
    });
}

#[test]
fn a_field_with_another_type_on_one_rank_is_a_named_error() {
    on(&[4]).fails(ErrorKind::Mismatch, &["field \"u\"", "`f64`, rank 3 for", "`i64`"], async |world| {
        if world.rank() == 3 {
            exchange::<i64>(&world, |field| field).await
        } else {
            exchange::<f64>(&world, |field| field).await
        }
    });
}

#[test]
fn a_field_with_another_edge_on_one_rank_is_a_named_error() {
    on(&[2]).fails(ErrorKind::Mismatch, &["field \"u\"", "High end of axis 1"], async |world| {
        exchange(&world, |field| field.edge(1, Side::High, Edge::Fixed(world.rank()))).await
    });
}

#[test]
fn a_grid_with_another_size_on_one_rank_is_a_named_error() {
    on(&[2]).fails(ErrorKind::Mismatch, &["grid \"box\"", "[600, 600]", "[600, 601]"], async |world| {
        let grid = Grid::builder("box", [600, 600 + world.rank()]).build(&world)?;
        Ok(grid.field::<f64>("u").build()?.exchange().await?)
    });
}

#[test]
fn a_description_that_makes_no_sense_is_refused() {
    on(&[2]).passes(async |world| {
        let builder = || Grid::builder("box", [4, 5]);
        assert_fails(Grid::builder("flat", [4, 0]).build(&world), ErrorKind::Invalid, &["\"flat\"", "[4, 0]"]);
        assert_fails(builder().cuts([vec![], vec![6]]).build(&world), ErrorKind::Invalid, &["[6]", "axis 1"]);
        assert_fails(builder().cuts([vec![3, 1], vec![]]).build(&world), ErrorKind::Invalid, &["[3, 1]"]);
        assert_fails(builder().cuts([vec![1], vec![1]]).build(&world), ErrorKind::Invalid, &["4 blocks", "2 ranks"]);

        let grid = builder().periodic([true, false]).build(&world)?;
        assert_fails(builder().build(&world), ErrorKind::Invalid, &["grid \"box\" exists"]);
        let field = || grid.field::<u8>("u");
        assert_fails(field().edge(0, Side::Low, Edge::Mirror).build(), ErrorKind::Invalid, &["axis 0 is periodic"]);
        assert_fails(field().edge(2, Side::Low, Edge::Mirror).build(), ErrorKind::Invalid, &["no axis 2"]);
        let _first = field().build()?;
        assert_fails(field().build(), ErrorKind::Invalid, &["field \"u\" of grid \"box\" exists"]);
        Ok(())
    });
}

#[test]
fn a_size_that_fits_in_no_memory_is_refused_at_once() {
    on(&[2]).passes(async |world| {
        for (size, halo) in
            [([100_000; 3], 1), ([usize::MAX; 3], 1), ([1 << 21; 3], 0), ([2; 3], usize::MAX), ([2; 3], 50_000)]
        {
            let grid = Grid::builder("vast", size).build(&world)?;
            let outcome = async { grid.field::<f64>("u").halo(halo).build()?.exchange().await };
            // A rank with no cells needs no memory.
            if !grid.block()[0].is_empty() {
                assert_fails(outcome.await, ErrorKind::Memory, &["field \"u\"", "memory"]);
            }
        }
        Ok(())
    });
}

#[test]
fn running_out_of_memory_lists_what_holds_it_and_dropping_a_field_returns_it() {
    on(&[1]).with(|job| job.memory_limit(5 << 20)).passes(async |world| {
        let grid = Grid::builder("line", [2 << 20]).build(&world)?;
        let field = |name| grid.field::<u8>(name).build();
        let first = field("first")?;
        let second = field("second")?;
        let third = field("third")?;
        first.fill(|_| 1).await?;
        second.fill(|_| 2).await?;
        let words =
            ["\"third\"", "5.0 MiB", "\"first\" of grid \"line\" 2.0 MiB", "\"second\"", "RANKTOR_MEMORY_LIMIT"];
        assert_fails(third.fill(|_| 3).await, ErrorKind::Memory, &words);
        drop(first);
        assert!(third.owned().await?.iter().all(|&cell| cell == 0));
        Ok(())
    });
}
