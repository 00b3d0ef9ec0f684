//! Results that must not depend on how space is split.

use ranktor::CellList;
use ranktor::prelude::*;

use crate::common::{assert_fails, on};

/// One at the middle of each unit, whose id tells which.
async fn beads(world: &World) -> ranktor::Result<Particles<1>> {
    let mut beads = Particles::builder("beads", [0.0..12.0]).periodic([true]).build(world)?;
    for unit in (0..12).filter(|_| world.rank() == 0) {
        beads.push_with_id(100 + unit, [unit as f64 + 0.5])?;
    }
    beads.migrate().await.map(|_| beads)
}

#[test]
fn ghosts_have_their_ids_and_a_column_that_did_not_travel_cannot_be_read() {
    on(&[1, 3]).seeds(5).passes(async |world| {
        let mut beads = beads(&world).await?;
        let mass = beads.column::<f64>("mass")?;
        let spin = beads.device_column::<u8>("spin")?;
        mass.write()?.fill(2.0);
        spin.owned().write(0, vec![3; beads.len()]);
        beads.build_ghosts(1.0, &[]).await?;
        for (&id, [x]) in beads.ids().read()?.iter().zip(&*beads.positions().read()?) {
            assert_eq!(id, 100 + x.rem_euclid(12.0) as u64);
        }
        mass.write()?.fill(2.0);
        assert_fails(mass.read(), ErrorKind::Invalid, &["\"mass\"", "build_ghosts"]);
        assert_fails(beads.column::<u8>("late")?.read(), ErrorKind::Invalid, &["\"late\""]);
        assert_fails(spin.all().read(..).await, ErrorKind::Invalid, &["\"spin\"", "build_ghosts"]);
        assert_eq!((mass.owned()?[0], spin.owned().read(..).await?[0]), (2.0, 3));

        beads.refresh_ghosts(&[&mass, &spin]).await?;
        assert_eq!(*mass.read()?, vec![2.0; beads.len() + 2]);
        assert_eq!(*spin.all().read(..).await?, vec![3; beads.len() + 2]);
        beads.build_ghosts(1.0, &[]).await?;
        beads.migrate().await?;
        assert_eq!(mass.read()?.len(), spin.all().read(..).await?.len());
        Ok(())
    });
}

#[test]
fn a_point_has_all_its_neighbours_or_gets_an_error() {
    on(&[1, 3]).seeds(2).passes(async |world| {
        let mut beads = beads(&world).await?;
        let mut cells = CellList::new(1.2);
        assert_fails(cells.for_each_near([1.0], |_| ()), ErrorKind::Invalid, &["not built"]);
        for is_balanced in [false, true] {
            if is_balanced {
                beads.balance(|_| 1.0).await?;
            }
            beads.build_ghosts(2.0, &[]).await?;
            cells.build(&beads)?;
            let mut answered = 0;
            for unit in -6..18 {
                let mut near = 0;
                match cells.for_each_near([f64::from(unit) + 0.5], |_| near += 1) {
                    Ok(()) => (answered, _) = (answered + 1, assert_eq!(near, 3, "at {unit}")),
                    refused => assert_fails(refused, ErrorKind::Invalid, &["no ghosts"]),
                }
            }
            assert!(answered >= beads.len(), "{answered}");
        }
        Ok(())
    });
}

#[test]
fn any_spread_of_distinct_positions_balances() {
    on(&[4]).seeds(1).passes(async |world| {
        for (spacing, far) in [(1e-3, 3e6), (1e-3, 1e300), (1e-300, 1.0), (1.0, -f64::MAX)] {
            let mut stars =
                Particles::builder("stars", [0.0..1.0, 0.0..1.0, 0.0..1.0]).open([true; 3]).build(&world)?;
            for number in (0..1000).filter(|_| world.rank() == 0) {
                stars.push([number % 10, number / 10 % 10, number / 100].map(|at| spacing * f64::from(at)))?;
            }
            stars.push([far / (1 + world.rank()) as f64; 3])?;
            stars.balance(|_| 1.0).await?;
            assert!(stars.len().abs_diff(251) <= 3, "{} with one at {far:e}", stars.len());
        }
        Ok(())
    });
}

#[test]
fn an_even_load_between_mirrors_gives_an_even_density_wherever_the_points_lie() {
    on(&[1, 4]).seeds(2).passes(async |world| {
        let grid = Grid::builder("gap", [4, 6]).build(&world)?;
        let density = grid.field::<f64>("density").edges(Edge::Mirror).build()?;
        let mut ions = Particles::builder("ions", [0.0..4.0, 0.0..6.0]).grid(&grid).build(&world)?;
        for number in (world.rank()..16 * 24).step_by(world.size()) {
            ions.push([number % 16, number / 16].map(|at| (at as f64 + 0.5) / 4.0))?;
        }
        ions.migrate().await?;
        for within in [[0.0, 0.5], [0.5, 0.5], [1.0, 0.25], [0.75, 0.0]] {
            density.clear().await?;
            ions.deposit(&density, within, |_| 1.0 / 16.0).await?;
            assert_eq!((density.min().await?, density.max().await?), (1.0, 1.0), "within {within:?}");
        }
        Ok(())
    });
}
