//! Kernels that read a finer or a coarser grid, and copies of boxes.

use std::array::from_fn;

use ranktor::prelude::*;

use crate::cells::{cut, indices, whole};
use crate::common::dice::Dice;
use crate::common::{assert_fails, on, scaled};

/// Adds two values of another grid to a field.
struct Across<const IS_FINE: bool> {
    from: Field<i32, 3>,
    to: Field<i64, 3>,
    offsets: [[isize; 3]; 2],
}

impl<const IS_FINE: bool> Kernel<3> for Across<IS_FINE> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        let read = |offset| if IS_FINE { c.get_fine(&self.from, offset) } else { c.get_coarse(&self.from, offset) };
        let [one, other] = self.offsets.map(|offset| read(offset).cast::<i64>());
        c.set(&self.to, c.get(&self.to, [0; 3]) + (one << 32) + other);
    }
}

fn label([x, y, z]: [usize; 3]) -> i32 {
    (1 + x + 100 * y + 10_000 * z) as i32
}

async fn check<const IS_FINE: bool>(
    world: &World,
    [from, to]: [&Grid<3>; 2],
    halved: [bool; 3],
    dice: &mut Dice,
) -> ranktor::Result<()> {
    let staggered = from_fn(|_| dice.below(4) == 0);
    let kernel = Across::<IS_FINE> {
        from: from.field("from").halo(3).staggered(staggered).edges(Edge::Fixed(7)).build()?,
        to: to.field("to").halo(0).staggered(staggered).build()?,
        offsets: from_fn(|_| from_fn(|_| dice.below(4) as isize - 1)),
    };
    let every = if dice.toss() { [1; 3] } else { from_fn(|_| 1 + dice.below(2)) };
    let first = every.map(|every| dice.below(every));
    kernel.from.fill(label).await?;
    to.iterate(&kernel, 2).every(first, every).await?;
    let size = kernel.from.size().map(|length| length as isize);
    let expected = indices(kernel.to.size()).map(|cell| {
        let [one, other] = kernel.offsets.map(|offset| {
            let place: [isize; 3] = from_fn(|axis| {
                let image =
                    [cell[axis], if IS_FINE { 2 * cell[axis] } else { cell[axis] / 2 }][usize::from(halved[axis])];
                let place = image as isize + offset[axis];
                if from.periodic()[axis] { place.rem_euclid(size[axis]) } else { place }
            });
            let is_inside = (0..3).all(|axis| (0..size[axis]).contains(&place[axis]));
            i64::from(if is_inside { label(place.map(|index| index as usize)) } else { 7 })
        });
        if (0..3).all(|axis| cell[axis] % every[axis] == first[axis]) { 2 * ((one << 32) + other) } else { 0 }
    });
    assert!(
        whole(world, &kernel.to).await?.into_iter().eq(expected),
        "{from:?} {:?} to {to:?} {:?}",
        from.cuts(),
        to.cuts()
    );
    Ok(())
}

async fn check_both(world: &World, fine: Grid<3>, dice: &mut Dice) -> ranktor::Result<Grid<3>> {
    let halved = from_fn(|_| dice.below(4) > 0);
    let coarse = fine.coarsen_along("coarse", halved)?;
    assert_eq!(coarse.size(), from_fn(|axis| fine.size()[axis].div_ceil(1 + usize::from(halved[axis]))));
    check::<true>(world, [&fine, &coarse], halved, dice).await?;
    check::<false>(world, [&coarse, &fine], halved, dice).await?;
    Ok(coarse)
}

#[test]
fn a_kernel_reads_a_grid_that_was_gathered_on_one_rank_and_the_reverse() {
    on(&[1, 6]).seeds(60).passes(async |world| {
        let mut dice = Dice::of(&world);
        for _ in 0..scaled(&world, 12, 2) {
            let size = [4, 5, 45].map(|most| 1 + dice.below(most));
            let fine = cut("fine", size, &world, &mut dice).periodic(from_fn(|_| dice.toss())).build(&world)?;
            let coarse = check_both(&world, fine, &mut dice).await?;
            assert_eq!(world.all_reduce(usize::from(!coarse.block()[0].is_empty()), |a, b| a + b).await?, 1);
        }
        Ok(())
    });
}

#[test]
fn large_grids_keep_their_ranks_at_even_odd_and_thin_cuts() {
    on(&[4]).seeds(0).passes(async |world| {
        let mut dice = Dice::of(&world);
        for cuts in [[vec![20], vec![], vec![30]], [vec![], vec![21], vec![33]], [vec![], vec![], vec![21, 22, 45]]] {
            let fine =
                Grid::builder("fine", [40, 45, 91]).cuts(cuts).periodic(from_fn(|_| dice.toss())).build(&world)?;
            let coarse = check_both(&world, fine, &mut dice).await?;
            assert!(world.all_reduce(usize::from(!coarse.block()[0].is_empty()), |a, b| a + b).await? >= 3);
        }
        Ok(())
    });
}

#[test]
fn a_field_of_the_wrong_grid_or_with_too_narrow_a_halo_is_named() {
    on(&[2]).seeds(2).passes(async |world| {
        let fine = Grid::builder("fine", [5; 3]).build(&world)?;
        let coarse = fine.coarsen("coarse")?;
        let from = fine.field("u").build()?;
        let to = coarse.field("v").build()?;
        let reversed = Across::<false> { from: from.clone(), to: to.clone(), offsets: [[0; 3]; 2] };
        assert_fails(coarse.apply(&reversed).await, ErrorKind::Invalid, &["\"u\"", "`get_coarse`", "`coarsen`"]);
        let far = Across::<true> { from, to, offsets: [[0, 2, 0]; 2] };
        assert_fails(coarse.apply(&far).await, ErrorKind::Invalid, &["\"u\"", "`.halo(2)`"]);
        assert_fails(coarse.apply(&far).grow(1).await, ErrorKind::Invalid, &["`grow`"]);
        Ok(())
    });
}

#[test]
fn a_copy_takes_any_box_to_any_place() {
    on(&[1, 5]).seeds(40).passes(async |world| {
        let mut dice = Dice::of(&world);
        let from = cut("from", [7, 6, 9], &world, &mut dice).build(&world)?.field("u").build()?;
        let to = cut("to", [4, 8, 5], &world, &mut dice).build(&world)?.field("u").build()?;
        from.fill(label).await?;
        let shape = [4, 3, 4].map(|most| dice.below(most + 1));
        let [start, place] = [[3, 0, 5], [0, 5, 1]].map(|most| most.map(|most| dice.below(most + 1)));
        let every = [1, 2, 1];
        let taken = from_fn(|axis| start[axis]..start[axis] + every[axis] * shape[axis]);
        let placed: [_; 3] = from_fn(|axis| place[axis]..place[axis] + shape[axis]);
        to.copy_from(&from).from_region(taken).taking([0, 1, 0], every).to_region(placed.clone()).await?;
        let expected = indices(to.size()).map(|cell| match (0..3).all(|axis| placed[axis].contains(&cell[axis])) {
            true => label(from_fn(|axis| start[axis] + (cell[axis] - place[axis] + 1) * every[axis] - 1)),
            false => 0,
        });
        assert!(whole(&world, &to).await?.into_iter().eq(expected));
        let beyond = to.copy_from(&from).from_region([4..8, 0..1, 0..1]).await;
        assert_fails(beyond, ErrorKind::Invalid, &["4..8", "[7, 6, 9]", "\"from\""]);
        Ok(())
    });
}
