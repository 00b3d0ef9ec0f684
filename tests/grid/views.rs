//! Views, and loops written by hand.

use ranktor::ndarray::s;
use ranktor::prelude::*;

use crate::common::{assert_fails, on, scaled};
use crate::reference::{assert_holds, number, whole};

#[test]
fn an_operation_that_conflicts_with_a_view_names_its_line() {
    on(&[2]).passes(async |world| {
        let u = Grid::builder("line", [10]).build(&world)?.field::<u8>("u").build()?;
        let owned = u.owned().await?;
        let line = format!("views.rs:{}", line!() - 1);
        assert_fails(u.fill(|_| 1).await, ErrorKind::Conflict, &["field \"u\"", &line]);
        assert_fails(u.write().await, ErrorKind::Conflict, &[&line]);
        // The halo is not part of that view, and readers do not conflict.
        u.exchange().await?;
        let with_halo = u.read().await?;
        let line = format!("views.rs:{}", line!() - 1);
        assert_fails(u.exchange().await, ErrorKind::Conflict, &[&line]);
        assert_fails(u.exchange().start().await, ErrorKind::Conflict, &[&line]);
        drop((owned, with_halo));

        let writing = u.write().await?;
        let line = format!("views.rs:{}", line!() - 1);
        assert_fails(u.owned().await, ErrorKind::Conflict, &[&line]);
        drop(writing);
        Ok(u.fill(|_| 1).await?)
    });
}

#[test]
fn a_view_outlives_its_field_and_does_not_count_against_quiet() {
    on(&[2]).passes(async |world| {
        let u = Grid::builder("line", [scaled(&world, 1 << 20, 100)]).build(&world)?.field::<u32>("u").build()?;
        u.fill(|_| 7).await?;
        let cells = u.owned().await?;
        drop(u);
        world.quiet().await?;
        assert!(cells.iter().all(|&cell| cell == 7));
        Ok(())
    });
}

#[test]
fn a_step_by_hand_overlaps_its_interior_with_the_exchange() {
    on(&[1, 3]).passes(async |world| {
        let grid = Grid::builder("ring", [30]).periodic([true]).build(&world)?;
        let u = grid.field::<u32>("u").build()?;
        let next = grid.field::<u32>("next").halo(0).build()?;
        let length = grid.block()[0].len();
        u.fill(number).await?;

        let arrival = u.exchange().start().await?;
        let from = u.owned().await?;
        let mut to = next.write().await?;
        to.slice_mut(s![1..length - 1]).assign(&(&from.slice(s![..-2]) + &from.slice(s![2..])));
        drop(from);
        arrival.await?;
        let from = u.read().await?;
        for rim in [0, length - 1] {
            to[rim] = from[rim] + from[rim + 2];
        }
        drop(to);

        assert_holds(&next, &whole([30], |[x]| number([(x + 29) % 30]) + number([(x + 1) % 30])), "by hand").await
    });
}
