//! Fields that are read at opposite offsets stream in place, with the bits of a serial loop. Only the host does that.

use std::array::from_fn;

use futures_util::FutureExt;
use ranktor::ndarray::{ArrayD, Dim, Dimension};
use ranktor::prelude::*;

use crate::common::{assert_fails, is_on_gpu, on, scaled};
use crate::reference::{Case, Dice, assert_holds, number, whole};

/// Fields 0 and 1 are read at opposite offsets, and so are 2 and 3. `diffused` needs a second copy in any case.
struct Collide<const D: usize> {
    f: [Field<f64, D>; 4],
    offsets: [[isize; D]; 4],
    diffused: Field<f64, D>,
    /// Field 2 is set before field 3 is read, so it cannot take that one's place.
    sets_early: bool,
    total: Reduction<f64>,
}

impl<const D: usize> Kernel<D> for Collide<D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let [a, b, d] = [0, 1, 2].map(|i| c.get(&self.f[i], self.offsets[i]));
        let around = c.get(&self.diffused, self.offsets[0]) + c.get(&self.diffused, [0; D]);
        if self.sets_early {
            c.set(&self.f[2], 0.5 * d + b);
        }
        let e = c.get(&self.f[3], self.offsets[3]);
        if !self.sets_early {
            c.set(&self.f[2], 0.5 * d + b);
        }
        c.set(&self.f[0], 0.3 * a - e + around);
        c.set(&self.f[1], 0.7 * b + c.step().cast::<f64>());
        c.set(&self.f[3], e / 3.0 - a);
        c.set(&self.diffused, 0.4 * around + d);
        c.reduce(&self.total, Max(a));
    }
}

async fn check_random<const D: usize>(world: &World, dice: &mut Dice, size: Option<[usize; D]>) -> Result<(), BoxError>
where
    Dim<[usize; D]>: Dimension,
{
    let case = match size {
        Some(size) => Case::of_size(size, dice, world, 1..=2),
        None => Case::random(dice, world, 1..=3),
    };
    let case = if dice.below(4) > 0 { case.mostly_fixed(dice) } else { case };
    let grid = case.grid(world)?;
    let [one, other] = [(); 2].map(|()| {
        case.halo.map(|[below, above]| dice.below(2 * below.min(above) + 1) as isize - below.min(above) as isize)
    });
    let mut fields = Vec::new();
    let first = |i: usize, cell| f64::from(number(cell)).sqrt() + i as f64;
    for i in 0..5 {
        fields.push(case.field(&grid, &format!("f{i}"), f64::from).await?);
        fields[i].fill(|cell| first(i, cell)).await?;
    }
    let kernel = Collide {
        f: from_fn(|i| fields[i].clone()),
        offsets: [one, one.map(|it| -it), other, other.map(|it| -it)],
        diffused: fields[4].clone(),
        sets_early: dice.below(4) == 0,
        total: Reduction::new(),
    };
    // A rank may name a region where others do not. With the second call, the first one's copies are used again.
    let calls = [2 + dice.below(6), 2 + dice.below(3)];
    let all = case.size.map(|length| 0..length);
    let run = grid.iterate(&kernel, calls[0]);
    if world.rank() == 1 { run.region(all) } else { run }.await?;
    let run = grid.iterate(&kernel, calls[1]).first_step(calls[0]);
    if dice.below(4) == 0 {
        fields[1].exchange().await?;
        run.fresh(&fields[1]).await?;
    } else {
        run.await?;
    }

    let mut due: [ArrayD<f64>; 5] = from_fn(|i| whole(case.size, |cell| first(i, cell)));
    let mut largest = 0.0;
    for step in 0..calls[0] + calls[1] {
        let read = |i: usize, cell: [usize; D], offset: [isize; D]| {
            let position = from_fn(|axis| cell[axis] as isize + offset[axis]);
            case.resolve(position).map_or_else(f64::from, |cell| due[i][&cell[..]])
        };
        let next = whole(case.size, |cell| {
            let [a, b, d, e] = from_fn(|i| read(i, cell, kernel.offsets[i]));
            let around = read(4, cell, one) + read(4, cell, [0; D]);
            [0.3 * a - e + around, 0.7 * b + step as f64, 0.5 * d + b, e / 3.0 - a, 0.4 * around + d, a]
        });
        largest = next.fold(f64::NEG_INFINITY, |most, cell| most.max(cell[5]));
        due = from_fn(|i| next.map(|cell| cell[i]));
    }
    let context = (&case, kernel.offsets, kernel.sets_early, calls);
    assert_eq!(kernel.total.get(), largest, "{context:?}");
    for (field, due) in fields.iter().zip(&due) {
        assert_holds(field, due, context).await?;
    }
    Ok(())
}

#[test]
fn streaming_has_the_bits_of_a_serial_loop_on_any_split() {
    if is_on_gpu() {
        return;
    }
    on(&[1, 2, 3, 6]).passes(async |world| {
        let dice = &mut Dice::of(&world);
        for _ in 0..scaled(&world, 10, 1) {
            check_random::<1>(&world, dice, None).await?;
            check_random::<2>(&world, dice, None).await?;
            check_random::<3>(&world, dice, None).await?;
        }
        Ok(())
    });
}

#[test]
fn ranks_that_stream_in_place_work_with_ranks_that_use_temporal_blocking() {
    if is_on_gpu() {
        return;
    }
    on(&[1, 3]).seeds(12).with(|job| job.cache_size(40_000)).passes(async |world| {
        let dice = &mut Dice::of(&world);
        for _ in 0..scaled(&world, 4, 1) {
            let size = [40 + dice.below(60), 1 + dice.below(30)];
            check_random(&world, dice, Some(size)).await?;
        }
        Ok(())
    });
}

/// Moves one field up the rod, and the other down.
struct Pass([Field<u64, 1>; 2]);

impl Kernel<1> for Pass {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<1>) {
        c.set(&self.0, [c.get(&self.0[0], [-1]), c.get(&self.0[1], [1])]);
    }
}

async fn filled_rod(world: &World) -> ranktor::Result<Pass> {
    let fields = Grid::builder("rod", [5000]).periodic([true]).build(world)?.field("f").build_array::<2>()?;
    for field in &fields {
        field.fill(|[x]| x as u64).await?;
    }
    Ok(Pass(fields))
}

#[test]
fn an_even_number_of_steps_needs_no_second_copy_on_the_host() {
    on(&[1]).seeds(1).with(|job| job.memory_limit(100_000)).passes(async |world| {
        let pass = filled_rod(&world).await?;
        let grid = pass.0[0].grid();
        let even = grid.iterate(&pass, 6).await;
        if is_on_gpu() {
            assert_fails(even, ErrorKind::Memory, &["field \"f"]);
            return Ok(());
        }
        even?;
        assert_holds(&pass.0[0], &whole([5000], |[x]| (x as u64 + 4994) % 5000), "up").await?;
        assert_holds(&pass.0[1], &whole([5000], |[x]| (x as u64 + 6) % 5000), "down").await?;
        assert_fails(grid.iterate(&pass, 7).await, ErrorKind::Memory, &["field \"f"]);
        Ok(())
    });
}

#[test]
fn a_run_that_is_dropped_halfway_leaves_no_displaced_cells_to_be_read() {
    if is_on_gpu() {
        return;
    }
    on(&[1]).seeds(3).passes(async |world| {
        let pass = filled_rod(&world).await?;
        let grid = pass.0[0].grid();
        let mut run = grid.iterate(&pass, 1 << 40).into_future();
        for _ in 0..20 {
            assert!((&mut run).now_or_never().is_none());
            tokio::task::yield_now().await;
        }
        drop(run);
        assert_fails(pass.0[1].sum().await, ErrorKind::Invalid, &["field \"f", "`iterate`", "dropped", "`fill`"]);
        pass.0[1].fill(|_| 2).await?;
        assert_eq!(pass.0[1].sum().await?, 10_000);
        Ok(())
    });
}
