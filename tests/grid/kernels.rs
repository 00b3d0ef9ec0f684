//! Kernels give the bits of a serial loop, on any split.

use std::array::from_fn;
use std::cell::Cell as Shared;

use futures_util::FutureExt;
use ranktor::ndarray::{ArrayD, Dim, Dimension};
use ranktor::prelude::*;

use crate::common::{assert_fails, is_on_gpu, on, scaled, simulated, simulator, sleep_ms};
use crate::reference::{Case, Dice, assert_holds, number, whole};

/// `u` is doubled, `k` only read, `age` updated in place and `old` only written. The last two have other halos.
struct Mixed<const D: usize> {
    u: Field<f64, D>,
    k: Field<f64, D>,
    age: Field<u8, D>,
    old: Field<f64, D>,
    offsets: Vec<[isize; D]>,
    largest: Reduction<f64>,
    cells: Reduction<u32>,
}

impl<const D: usize> Kernel<D> for Mixed<D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let here = c.get(&self.u, [0; D]);
        let mut next = here / 3.0 + (c.index()[0] * 3 - c.index()[D - 1] + c.step()).cast::<f64>();
        for &offset in &self.offsets {
            next += 0.1 * c.get(&self.u, offset) - c.get(&self.k, offset);
        }
        c.set(&self.u, next);
        c.set(&self.age, c.get(&self.age, [0; D]) * 3 + 101);
        c.set(&self.old, here);
        c.reduce(&self.largest, Max(next));
        c.reduce(&self.cells, Sum(1));
    }
}

/// With a size, the case has room for waves of several steps.
async fn check_random<const D: usize>(world: &World, dice: &mut Dice, size: Option<[usize; D]>) -> Result<(), BoxError>
where
    Dim<[usize; D]>: Dimension,
{
    let case = match size {
        Some(size) if dice.toss() => Case::of_size(size, dice, world, 1..=2).mostly_fixed(dice),
        Some(size) => Case::of_size(size, dice, world, 1..=2),
        None => Case::random(dice, world, 1..=3),
    };
    let grid = case.grid(world)?;
    let steps = if size.is_some() { 4 + dice.below(6) } else { 1 + dice.below(4) };
    let along_axes = dice.toss();
    let offsets = (0..4).map(|_| {
        let only = dice.below(D);
        let distances: [isize; D] =
            case.halo.map(|[below, above]| dice.below(below + above + 1) as isize - below as isize);
        from_fn(|axis| if along_axes && axis != only { 0 } else { distances[axis] })
    });
    let kernel = Mixed {
        offsets: offsets.collect(),
        largest: Reduction::new(),
        cells: Reduction::new(),
        u: case.field(&grid, "u", f64::from).await?,
        k: case.field(&grid, "k", f64::from).await?,
        age: grid.field("age").halo([0, case.halo[0][0]][dice.below(2)]).build()?,
        old: grid.field("old").halo([4, case.halo[0][0]][dice.below(2)]).build()?,
    };
    let first_u = |cell| f64::from(number(cell)).sqrt();
    let first_k = |cell| 1.0 / f64::from(number(cell));
    kernel.u.fill(first_u).await?;
    kernel.k.fill(first_k).await?;
    let is_whole = dice.toss() || size.is_some();
    let region = case.size.map(|length| {
        let [one, other] = [(); 2].map(|()| dice.below(length + 1));
        if is_whole || dice.toss() { 0..length } else { one.min(other)..one.max(other) }
    });
    grid.iterate(&kernel, steps - 1).region(region.clone()).await?;
    kernel.k.exchange().await?;
    grid.apply(&kernel).region(region.clone()).first_step(steps - 1).fresh(&kernel.k).await?;

    let is_inside = |cell: [usize; D]| (0..D).all(|axis| region[axis].contains(&cell[axis]));
    let read = |array: &ArrayD<f64>, cell: [usize; D], offset: [isize; D]| {
        case.resolve(from_fn(|axis| cell[axis] as isize + offset[axis])).map_or_else(f64::from, |cell| array[&cell[..]])
    };
    let mut u = whole(case.size, first_u);
    let k = whole(case.size, first_k);
    let mut age = 0_u8;
    let mut old = u.clone();
    for step in 0..steps {
        let next = whole(case.size, |cell| {
            let terms = kernel.offsets.iter().map(|&offset| 0.1 * read(&u, cell, offset) - read(&k, cell, offset));
            let first = u[&cell[..]] / 3.0 + ((3 * cell[0] + step) as f64 - cell[D - 1] as f64);
            if is_inside(cell) { terms.fold(first, |next, term| next + term) } else { u[&cell[..]] }
        });
        old = std::mem::replace(&mut u, next);
        age = age.wrapping_mul(3).wrapping_add(101);
    }
    let inside = u.slice_each_axis(|axis| region[axis.axis.0].clone().into());
    let context = (&case, &kernel.offsets, &region, steps);
    assert_eq!(kernel.largest.get(), inside.fold(f64::NEG_INFINITY, |most, &cell| most.max(cell)), "{context:?}");
    assert_eq!(kernel.cells.get() as usize, inside.len(), "{context:?}");
    assert_holds(&kernel.u, &u, context).await?;
    assert_holds(&kernel.k, &k, context).await?;
    assert_holds(&kernel.old, &whole(case.size, |cell| if is_inside(cell) { old[&cell[..]] } else { 0.0 }), context)
        .await?;
    assert_holds(&kernel.age, &whole(case.size, |cell| if is_inside(cell) { age } else { 0 }), context).await
}

#[test]
fn random_stencils_on_random_splits_and_regions_have_the_bits_of_a_serial_loop() {
    on(&[1, 2, 3, 6]).passes(async |world| {
        let dice = &mut Dice::of(&world);
        for _ in 0..scaled(&world, 15, 1) {
            check_random::<1>(&world, dice, None).await?;
            check_random::<2>(&world, dice, None).await?;
            check_random::<3>(&world, dice, None).await?;
        }
        Ok(())
    });
}

#[test]
fn steps_that_are_taken_together_in_cache_have_those_bits_too() {
    on(&[1, 3]).seeds(12).with(|job| job.cache_size(20_000)).passes(async |world| {
        let dice = &mut Dice::of(&world);
        for _ in 0..scaled(&world, 6, 2) {
            let flat = [40 + dice.below(60), 1 + dice.below(70)];
            let deep = [40 + dice.below(9), 18 + dice.below(9), 1 + dice.below(6)];
            check_random(&world, dice, Some(flat)).await?;
            check_random(&world, dice, Some(deep)).await?;
        }
        Ok(())
    });
}

#[test]
fn so_have_those_over_rows_that_are_too_long_for_the_cache() {
    on(&[1, 2]).seeds(4).with(|job| job.cache_size(150_000)).passes(async |world| {
        let dice = &mut Dice::of(&world);
        let line = [16_000 + dice.below(3000)];
        let flat = [16 + dice.below(9), 2100 + dice.below(90)];
        check_random(&world, dice, Some(line)).await?;
        check_random(&world, dice, Some(flat)).await
    });
}

/// Adds the cells at two offsets.
struct AddTwo(Field<u32, 2>, [[isize; 2]; 2]);

impl Kernel<2> for AddTwo {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        c.set(&self.0, c.get(&self.0, self.1[0]) + c.get(&self.0, self.1[1]));
    }
}

#[test]
fn only_the_first_of_the_steps_in_cache_sees_a_fresh_halo_in_place_of_a_fixed_edge() {
    on(&[1]).seeds(1).with(|job| job.cache_size(20_000)).passes(async |world| {
        let grid = Grid::builder("strip", [400, 20]).build(&world)?;
        let u = grid.field("u").edges(Edge::Fixed(7)).build()?;
        u.clear().await?;
        grid.iterate(&AddTwo(u.clone(), [[-1, 0], [0, 0]]), 4).fresh(&u).await?;
        assert_holds(&u, &whole([400, 20], |[row, _]| *[21, 21, 7].get(row).unwrap_or(&0)), "fresh").await
    });
}

#[test]
fn steps_in_cache_see_a_fixed_edge_in_the_mirror_of_a_short_row() {
    on(&[1]).seeds(1).with(|job| job.cache_size(20_000)).passes(async |world| {
        let grid = Grid::builder("column", [10_000, 1]).build(&world)?;
        let u = grid.field("u").halo(2).edges(Edge::Fixed(7)).edge(1, Side::Low, Edge::Mirror).build()?;
        grid.iterate(&AddTwo(u.clone(), [[0, -2], [0, 0]]), 4).await?;
        assert_holds(&u, &whole([10_000, 1], |_| 28), "mirrored").await
    });
}

/// Moves everything one cell along the first axis, or as far as it is told on each call.
struct Shift {
    u: Field<u32, 3>,
    distance: Shared<isize>,
    drift: isize,
}

impl Shift {
    fn new(u: &Field<u32, 3>, distance: isize) -> Self {
        Self { u: u.clone(), distance: distance.into(), drift: 0 }
    }
}

impl Kernel<3> for Shift {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        c.set(&self.u, c.get(&self.u, [-self.distance.replace(self.distance.get() + self.drift), 0, 0]));
    }
}

fn torus(world: &World, name: &str, size: [usize; 3]) -> ranktor::Result<Field<u32, 3>> {
    Grid::builder(name, size).periodic([true; 3]).build(world)?.field("u").build()
}

#[test]
fn blocks_of_many_tiles_miss_no_cell() {
    on(&[2]).seeds(1).passes(async |world| {
        for size in [[20, 150, 300], [5, 2, 300_000]] {
            let u = torus(&world, "large", size)?;
            u.fill(number).await?;
            u.grid().iterate(&Shift::new(&u, 1), 3).await?;
            assert_holds(&u, &whole(size, |[x, y, z]| number([(x + size[0] - 3) % size[0], y, z])), size).await?;
        }
        Ok(())
    });
}

#[test]
fn other_tasks_run_during_a_long_kernel_and_their_views_wait_for_its_end() {
    on(&[1]).passes(async |world| {
        let u = torus(&world, "large", [64; 3])?;
        u.fill(|[x, ..]| x as u32).await?;
        let seen = u.clone();
        let corner = actix::spawn(async move { seen.owned().await.map(|cells| cells[[0, 0, 0]]) });
        u.grid().iterate(&Shift::new(&u, 1), 10).await?;
        assert_eq!(corner.await??, 54);
        Ok(())
    });
}

#[test]
fn a_kernel_that_cannot_run_is_refused_by_name() {
    struct Hasty(Field<u32, 3>);

    impl Kernel<3> for Hasty {
        fn apply(&self, c: &mut impl Cell<3>) {
            c.set(&self.0, 1);
            c.set(&self.0, c.get(&self.0, [0; 3]) + 1);
        }
    }

    on(&[2]).passes(async |world| {
        let u = torus(&world, "here", [4; 3])?;
        let elsewhere = torus(&world, "there", [4; 3])?;
        let grid = u.grid();
        assert_fails(grid.apply(&Shift::new(&u, 2)).await, ErrorKind::Invalid, &["Shift", "field \"u\"", "halo(2)"]);
        let lopsided = grid.field("lopsided").halo_at(0, Side::Low, 0).build()?;
        assert_fails(grid.apply(&Shift::new(&lopsided, 1)).await, ErrorKind::Invalid, &["at -1 along axis 0"]);
        let beyond = grid.apply(&Shift::new(&u, 1)).region([0..4, 2..5, 0..4]).await;
        assert_fails(beyond, ErrorKind::Invalid, &["2..5", "[4, 4, 4]"]);
        assert_fails(grid.apply(&Hasty(u)).await, ErrorKind::Invalid, &["Hasty", "field \"u\"", "after setting"]);
        assert_fails(grid.apply(&Shift::new(&elsewhere, 1)).await, ErrorKind::Invalid, &["\"here\"", "\"there\""]);
        Ok(())
    });
}

#[test]
fn a_kernel_that_strays_from_its_trace_is_stopped_before_it_reads() {
    on(&[1]).with(|job| job.device(ranktor::DeviceKind::Host)).fails(
        ErrorKind::Panic,
        &["Shift", "traced"],
        async |world| {
            let u = torus(&world, "small", [4; 3])?;
            Ok(u.grid().apply(&Shift { drift: 1 << 40, ..Shift::new(&u, 1) }).await?)
        },
    );
}

#[test]
fn ranks_that_iterate_differently_end_the_job_instead_of_hanging() {
    on(&[2]).fails(ErrorKind::Mismatch, &["grid \"small\"", "for 3 steps", "for 4 steps"], async |world| {
        let u = torus(&world, "small", [8; 3])?;
        Ok(u.grid().iterate(&Shift::new(&u, 1), 3 + world.rank()).await?)
    });
}

#[test]
fn the_rim_is_exchanged_only_once_it_is_computed_over_many_steps() {
    on(&[3]).passes(async |world| {
        let size = [9, 2, 3];
        let steps = 40;
        let u = torus(&world, "small", size)?;
        u.fill(number).await?;
        u.grid().iterate(&Shift::new(&u, 1), steps).await?;
        assert_holds(&u, &whole(size, |[x, y, z]| number([(x + 9 * steps - steps) % 9, y, z])), size).await
    });
}

/// Polls a call at most so many times, and lets the rank's other tasks run after each.
async fn drop_after(polls: usize, call: impl IntoFuture) {
    let mut call = std::pin::pin!(call.into_future());
    for _ in 0..polls {
        if call.as_mut().now_or_never().is_some() {
            break;
        }
        tokio::task::yield_now().await;
    }
}

#[test]
fn a_first_step_that_is_dropped_while_it_prepares_spoils_no_later_one() {
    on(&[2]).seeds(20).passes(async |world| {
        for polls in [1, 4, 16, 64, 256] {
            let u = torus(&world, "small", [4; 3])?;
            let grid = u.grid();
            let shift = Shift::new(&u, 1);
            u.fill(number).await?;
            if world.rank() == 0 {
                drop_after(polls, grid.iterate(&shift, 0)).await;
            } else {
                grid.iterate(&shift, 0).await?;
            }
            grid.apply(&shift).await?;
            assert_holds(&u, &whole([4; 3], |[x, y, z]| number([(x + 3) % 4, y, z])), polls).await?;
        }
        Ok(())
    });
}

/// Drops a run that has begun. On a GPU a run first waits for other threads, for any number of polls, so it may take
/// several tries there.
async fn drop_halfway(u: &Field<u32, 3>, shift: &Shift) {
    let drop_run = || drop_after(200, u.grid().iterate(shift, 1 << 40));
    drop_run().await;
    while is_on_gpu() && u.sum().await.is_ok() {
        drop_run().await;
    }
}

#[test]
fn a_run_that_is_dropped_halfway_leaves_no_cells_of_different_steps_to_be_read() {
    on(&[1]).seeds(3).passes(async |world| {
        let u = torus(&world, "small", [4; 3])?;
        let shift = Shift::new(&u, 1);
        u.grid().apply(&shift).await?;
        drop_halfway(&u, &shift).await;
        assert_fails(u.sum().await, ErrorKind::Invalid, &["field \"u\"", "Shift", "dropped", "`fill`"]);
        assert_fails(u.grid().apply(&shift).await, ErrorKind::Invalid, &["dropped"]);
        u.fill(|_| 2).await?;
        assert_eq!(u.sum().await?, 128);
        Ok(())
    });
}

#[test]
fn a_field_without_valid_cells_gets_none_from_a_step_that_is_dropped_before_it_sets_them() {
    struct Copy(Field<u32, 3>, Field<u32, 3>);

    impl Kernel<3> for Copy {
        #[inline(always)]
        fn apply(&self, c: &mut impl Cell<3>) {
            c.set(&self.1, c.get(&self.0, [1, 0, 0]));
        }
    }

    on(&[1]).seeds(10).passes(async |world| {
        let u = torus(&world, "flat", [1, 4, 4])?;
        let copy = Copy(u.grid().field("twos").build()?, u.clone());
        copy.0.fill(|_| 2).await?;
        let shift = Shift::new(&u, 1);
        u.grid().apply(&shift).await?;
        for polls in 1..6 {
            u.fill(|_| 0).await?;
            drop_halfway(&u, &shift).await;
            drop_after(polls, u.grid().apply(&copy)).await;
            match u.sum().await {
                Ok(sum) => assert_eq!(sum, 32),
                failed => assert_fails(failed, ErrorKind::Invalid, &["field \"u\"", "dropped"]),
            }
        }
        Ok(())
    });
}

#[test]
fn a_fresh_halo_is_not_exchanged_and_a_region_is_computed_while_other_parts_are_under_way() {
    struct Look(Field<u32, 3>, Field<u32, 3>);

    impl Kernel<3> for Look {
        fn apply(&self, c: &mut impl Cell<3>) {
            c.set(&self.1, c.get(&self.0, [1, 0, 0]));
        }
    }

    on(&[2]).seeds(40).passes(async |world| {
        let grid =
            Grid::builder("pair", [8, 2, 2]).cuts([vec![4], vec![], vec![]]).periodic([true; 3]).build(&world)?;
        let look = Look(grid.field("u").build()?, grid.field("seen").build()?);
        let [rows, ..] = grid.block();
        look.0.fill(number).await?;
        // Rank 0's exchange cannot end before the barrier.
        let early = (world.rank() == 0).then(|| look.0.exchange().enqueue());
        grid.apply(&look).fresh(&look.0).region([rows.start..rows.end - 1, 0..2, 0..2]).await?;
        world.barrier().await?;
        let _under_way = early.unwrap_or_else(|| look.0.exchange().enqueue());
        grid.apply(&look).fresh(&look.0).region([rows.end - 1..rows.end, 0..2, 0..2]).await?;
        assert_holds(&look.1, &whole([8, 2, 2], |[x, y, z]| number([(x + 1) % 8, y, z])), "").await?;

        look.0.fill(|_| 1).await?;
        grid.apply(&look).fresh(&look.0).await?;
        let stale = |[x, y, z]: [usize; 3]| if x % 4 == 3 { number([(x + 1) % 8, y, z]) } else { 1 };
        assert_holds(&look.1, &whole([8, 2, 2], stale), "").await
    });
}

/// Adds one to what it reads at this offset, and counts its calls.
struct Count(Field<u64, 1>, isize, Shared<usize>);

impl Kernel<1> for Count {
    fn apply(&self, c: &mut impl Cell<1>) {
        self.2.set(self.2.get() + 1);
        c.set(&self.0, c.get(&self.0, [self.1]) + 1);
    }
}

#[test]
fn what_is_read_only_at_offset_zero_needs_no_second_copy() {
    on(&[1]).seeds(1).with(|builder| builder.memory_limit(120_000)).passes(async |world| {
        let u = Grid::builder("rod", [10_000]).build(&world)?.field("u").build()?;
        u.grid().iterate(&Count(u.clone(), 0, 0.into()), 3).await?;
        assert_eq!(u.min().await?, 3);
        u.clear().await?;
        assert_eq!(u.max().await?, 0);
        assert_fails(u.grid().apply(&Count(u.clone(), 1, 0.into())).await, ErrorKind::Memory, &["field \"u\""]);
        Ok(())
    });
}

#[test]
fn the_interior_is_computed_while_a_neighbour_is_late() {
    let job = async |world: World| {
        let u = Grid::builder("rod", [2000]).cuts([vec![1000]]).build(&world)?.field("u").build()?;
        let kernel = std::rc::Rc::new(Count(u.clone(), 1, 0.into()));
        let grid = u.grid();
        sleep_ms(100 * world.rank() as u64).await;
        let own = kernel.clone();
        let step = async move |kernel: std::rc::Rc<Count>| grid.apply(&*kernel).await;
        let step = actix::spawn(async move { step(own).await });
        sleep_ms(50).await;
        assert!(kernel.2.get() > 20 && step.is_finished() == (world.rank() == 1));
        Ok(step.await??)
    };
    simulated(move || simulator(2).sweep(10, job)).unwrap();
}
