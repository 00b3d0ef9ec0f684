//! What a halo holds after `clear` and beyond the user's edges does not depend on the split. A field whose writer has
//! failed cannot be used until it is written anew.

use ranktor::prelude::*;

use crate::common::{assert_fails, on};
use crate::reference::{Case, Dice};

#[test]
fn clear_zeroes_the_halo_and_spares_the_user_s_cells() {
    on(&[1, 4]).seeds(40).passes(async |world| {
        let case = Case::<2>::random(&mut Dice::new(world.seed() as usize), &world, 0..=3);
        let u = case.field(&case.grid(&world)?, "u", u32::from).await?;
        u.fill(|_| 7).await?;
        u.exchange().await?;
        u.clear().await?;
        for (index, &cell) in u.read().await?.view().into_dyn().indexed_iter() {
            let due = case.resolve(case.locate(&u.grid().block(), &index).0).err().filter(|&number| number >= 100);
            assert_eq!(cell, due.map_or(0, u32::from), "at {index:?} of {case:?}");
        }
        Ok(())
    });
}

#[test]
fn corners_beyond_a_user_s_edge_come_from_the_rank_next_to_them() {
    on(&[1, 3]).seeds(10).passes(async |world| {
        let cuts = [vec![], Vec::from_iter((1..world.size()).map(|rank| 2 * rank))];
        let grid = Grid::builder("strip", [2, 6]).periodic([false, true]).cuts(cuts).build(&world)?;
        let u = grid.field::<usize>("u").edges(Edge::User).build()?;
        let [_, own] = grid.block();
        for (round, only) in [None, Some([[-1, -1], [-1, 1]])].into_iter().enumerate() {
            let mut cells = u.write_all().await?;
            own.clone().for_each(|y| cells[[0, 1 + y - own.start]] = 10 * round + y);
            drop(cells);
            only.into_iter()
                .fold(u.exchange(), |exchange, corners| exchange.directions(corners))
                .start()
                .await?
                .await?;
            let due = Vec::from_iter((own.start + 5..own.end + 7).map(|y| 10 * round + y % 6));
            assert_eq!(u.read().await?.row(0).to_vec(), due);
        }
        Ok(())
    });
}

struct Double(Field<u32, 1>, Field<u32, 1>);

impl Kernel<1> for Double {
    fn apply(&self, c: &mut impl Cell<1>) {
        c.set(&self.1, 2 * c.get(&self.0, [0]));
    }
}

#[test]
#[allow(unsafe_code)]
fn a_failed_foreign_write_fails_every_use_until_all_cells_are_set() {
    on(&[1, 2]).seeds(4).passes(async |world| {
        let grid = Grid::builder("rod", [8]).cuts([Vec::from_iter(1..world.size())]).build(&world)?;
        let u = grid.field::<u32>("u").build()?;
        let v = grid.field::<u32>("v").build()?;
        for cure in 0..4 {
            // SAFETY: it touches nothing.
            unsafe { Device::local(&world).foreign().writes_field(&u).call(|_| Err("no luck".into())) };
            for outcome in [
                grid.apply(&Double(u.clone(), v.clone())).await,
                u.sum().await.map(drop),
                u.exchange().await,
                u.accumulate().await,
                v.copy_from(&u).await,
                u.owned().await.map(drop),
                u.write().await.map(drop),
            ] {
                assert_fails(outcome, ErrorKind::Application, &["no luck"]);
            }
            match cure {
                0 => u.clear().await?,
                1 => u.fill(|_| 0).await?,
                2 => u.copy_from(&v).await?,
                _ => grid.apply(&Double(v.clone(), u.clone())).await?,
            }
            assert_eq!(u.sum().await?, 0);
        }
        Ok(())
    });
}
