//! Fields go from one split to another, whole or thinned out.

use std::array::from_fn;

use ranktor::ndarray::{Dim, Dimension};
use ranktor::prelude::*;

use crate::common::{assert_fails, on, scaled};
use crate::reference::{Case, Dice, assert_holds, number, whole};

async fn check_random<const D: usize>(world: &World, dice: &mut Dice) -> Result<(), BoxError>
where
    Dim<[usize; D]>: Dimension,
{
    let coarse = Case::<D>::random(dice, world, 0..=2);
    let most = [1, 3][dice.below(2)];
    let (first, every): ([usize; D], [usize; D]) = (from_fn(|_| dice.below(most)), from_fn(|_| 1 + dice.below(most)));
    let size = from_fn(|axis| first[axis] + coarse.size[axis] * every[axis] - dice.below(every[axis]));
    let fine = Case::of_size(size, dice, world, 0..=2);
    let small = coarse.field(&coarse.named_grid(world, "coarse")?, "u", u32::from).await?;
    let large = fine.field(&fine.named_grid(world, "fine")?, "u", u32::from).await?;
    let context = (&coarse, &fine, first, every);
    for round in 0..2 {
        large.fill(|cell| number(cell) + round).await?;
        if most == 1 { small.copy_from(&large) } else { small.copy_from(&large).taking(first, every) }.await?;
        let taken = |cell: [usize; D]| number::<D>(from_fn(|axis| first[axis] + cell[axis] * every[axis])) + round;
        assert_holds(&small, &whole(coarse.size, taken), context).await?;
    }
    large.fill(|_| 3).await?;
    large.copy_from(&small).placing(first, every).await?;
    let is_set = |cell: [usize; D]| {
        (0..D).all(|axis| cell[axis] >= first[axis] && (cell[axis] - first[axis]).is_multiple_of(every[axis]))
    };
    assert_holds(&large, &whole(size, |cell| if is_set(cell) { number(cell) + 1 } else { 3 }), context).await
}

#[test]
fn copies_between_random_splits_equal_a_serial_one() {
    on(&[1, 6]).seeds(60).passes(async |world| {
        let dice = &mut Dice::of(&world);
        for _ in 0..scaled(&world, 8, 1) {
            check_random::<1>(&world, dice).await?;
            check_random::<3>(&world, dice).await?;
        }
        Ok(())
    });
}

#[test]
fn a_grid_s_cuts_give_another_the_same_blocks_and_a_copy_that_cannot_be_is_named() {
    on(&[4]).seeds(4).passes(async |world| {
        let grid = Grid::builder("first", [40, 60]).build(&world)?;
        assert_eq!(Grid::builder("second", [40, 60]).cuts(grid.cuts()).build(&world)?.block(), grid.block());
        let field = |world: &World, size| Grid::builder("other", size).build(world)?.field::<u8>("v").build();
        let u = grid.field::<u8>("u").build()?;
        let v = field(&world, [20, 30])?;
        let apart = field(&world.split(0, 0).await?, [40, 60])?;
        assert_fails(u.copy_from(&v).await, ErrorKind::Invalid, &["\"v\"", "[20, 30]", "[40, 60]"]);
        assert_fails(v.copy_from(&u).taking([0; 2], [2, 0]).await, ErrorKind::Invalid, &["`every`"]);
        assert_fails(u.copy_from(&u).await, ErrorKind::Invalid, &["same field"]);
        assert_fails(u.copy_from(&apart).await, ErrorKind::Invalid, &["`World`"]);
        Ok(())
    });
}
