//! Boundary conditions, staggered fields and `grow`, against a serial array that is padded one axis after the other.

use std::array::from_fn;

use ranktor::ndarray::{ArrayD, Axis, Dim, Dimension, IxDyn, concatenate};
use ranktor::prelude::*;

use crate::common::{assert_says, on, scaled};
use crate::reference::{Case, Dice, assert_holds, number, whole};

/// The number of layers by which a serial array is padded.
const PADDING: usize = 3;

#[derive(Clone, Debug)]
struct Walled<const D: usize> {
    /// `None` on a periodic axis.
    edges: [Option<[Edge<f64>; 2]>; D],
    staggered: [bool; D],
    halo: usize,
}

impl<const D: usize> Walled<D> {
    fn random(dice: &mut Dice, grid: &Grid<D>, halo: usize) -> Self {
        let mut edge = || {
            let value = dice.between(-9.0, 9.0);
            [Edge::Mirror, Edge::Fixed(value), Edge::Dirichlet(value), Edge::Neumann(value), Edge::Extrapolate]
                [dice.below(5)]
        };
        let edges = grid.periodic().map(|is_periodic| (!is_periodic).then(|| [edge(), edge()]));
        Self { edges, staggered: from_fn(|_| dice.toss()), halo }
    }

    /// Returns a field and its serial copy, with the same values.
    async fn build(&self, grid: &Grid<D>, name: &str) -> ranktor::Result<(Field<f64, D>, ArrayD<f64>)> {
        let mut builder = grid.field(name).halo(self.halo).staggered(self.staggered);
        for (axis, [low, high]) in (0..D).filter_map(|axis| Some((axis, self.edges[axis]?))) {
            builder = builder.edge(axis, Side::Low, low).edge(axis, Side::High, high);
        }
        let field = builder.build()?;
        assert_eq!(field.size(), from_fn(|axis| grid.size()[axis] + usize::from(self.has_last_face(axis))));
        let value = |cell| f64::from(number(cell) % 1009) / 7.0;
        field.fill(value).await?;
        let serial = self.with_wall_faces(whole(field.size(), value));
        Ok((field, serial))
    }

    fn has_last_face(&self, axis: usize) -> bool {
        self.staggered[axis] && self.edges[axis].is_some()
    }

    fn set_wall_faces(&self, values: &mut ArrayD<f64>, axis: usize) {
        for (edge, wall) in self.edges[axis].into_iter().flatten().zip([0, values.shape()[axis] - 1]) {
            if let (Edge::Dirichlet(value), true) = (edge, self.staggered[axis]) {
                values.index_axis_mut(Axis(axis), wall).fill(value);
            }
        }
    }

    fn with_wall_faces(&self, mut values: ArrayD<f64>) -> ArrayD<f64> {
        (0..D).for_each(|axis| self.set_wall_faces(&mut values, axis));
        values
    }

    fn padded(&self, values: &ArrayD<f64>) -> ArrayD<f64> {
        let mut all = values.clone();
        for axis in 0..D {
            self.set_wall_faces(&mut all, axis);
            let length = values.shape()[axis];
            let on_faces = usize::from(self.staggered[axis]);
            for (layer, side) in (0..PADDING).flat_map(|layer| [(layer, 0), (layer, 1)]) {
                let end = all.shape()[axis] - 1;
                let inward = |cells: usize| all.index_axis(Axis(axis), [cells, end - cells][side]).to_owned();
                let image = || inward(2 * layer + on_faces);
                let new = match self.edges[axis].map(|edges| edges[side]) {
                    None => inward(length - 1),
                    Some(Edge::Mirror) => image(),
                    Some(Edge::Fixed(value)) => inward(0).mapv(|_| value),
                    Some(Edge::Dirichlet(value)) => 2.0 * value - image(),
                    Some(Edge::Neumann(step)) => image() + (2 * layer + 1 + on_faces) as f64 * step,
                    Some(_) => (inward(0) - inward(1)) + inward(0),
                };
                let new = new.insert_axis(Axis(axis));
                all = concatenate(Axis(axis), &[[new.view(), all.view()], [all.view(), new.view()]][side]).unwrap();
            }
        }
        all
    }
}

fn at<const D: usize>(padded: &ArrayD<f64>, position: [isize; D]) -> f64 {
    padded[IxDyn(&position.map(|at| (at + PADDING as isize) as usize))]
}

fn random_grid<const D: usize>(world: &World, dice: &mut Dice) -> ranktor::Result<Grid<D>> {
    let longest = [3, scaled(world, [70, 45, 12], [40, 9, 4])[D - 1]][dice.below(2)];
    Case::of_size(from_fn(|_| PADDING + dice.below(longest)), dice, world, 1..=1).grid(world)
}

async fn check_halo<const D: usize>(world: &World, dice: &mut Dice) -> Result<(), BoxError>
where
    Dim<[usize; D]>: Dimension,
{
    let grid = random_grid::<D>(world, dice)?;
    let halo = 1 + dice.below(PADDING);
    let walled = Walled::random(dice, &grid, halo);
    let (field, serial) = walled.build(&grid, "u").await?;
    assert_holds(&field, &serial, &walled).await?;
    assert_eq!(field.sum().await?, world.sum(serial.iter().filter(|_| world.rank() == 0)).await?);
    let padded = walled.padded(&serial);
    for is_whole in [dice.toss(), true] {
        if is_whole {
            field.exchange().await?
        } else {
            field.exchange().start().await?.await?
        }
        for (index, &cell) in field.read().await?.view().into_dyn().indexed_iter() {
            let position: [isize; D] =
                from_fn(|axis| (field.block()[axis].start + index[axis]) as isize - halo as isize);
            assert_eq!(cell, at(&padded, position), "at {position:?} of {grid:?} cut at {:?}: {walled:?}", grid.cuts());
        }
    }
    Ok(())
}

#[test]
fn every_condition_gives_the_serial_halo_with_its_corners_on_any_split() {
    on(&[1, 2, 6]).passes(async |world| {
        let dice = &mut Dice::of(&world);
        for _ in 0..scaled(&world, 20, 2) {
            check_halo::<1>(&world, dice).await?;
            check_halo::<2>(&world, dice).await?;
            check_halo::<3>(&world, dice).await?;
        }
        Ok(())
    });
}

/// Smooths the first field, and adds a difference of it to the second, which may be staggered otherwise.
struct Coupled([Field<f64, 2>; 2]);

impl Kernel<2> for Coupled {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let [u, v] = &self.0;
        let [own, other] = c.get(&self.0, [0, 0]);
        let corner = c.get(u, [1, -1]);
        let smooth = 0.3 * (c.get(u, [-1, 0]) + c.get(u, [0, 1]) + corner) + 0.1 * other;
        c.set(u, smooth);
        c.set(v, other + (own - corner));
    }
}

#[test]
fn a_kernel_over_fields_of_any_staggering_sets_every_face_as_a_serial_loop_does() {
    on(&[1, 2, 6]).passes(async |world| {
        let dice = &mut Dice::of(&world);
        for _ in 0..scaled(&world, 30, 3) {
            let grid = random_grid::<2>(&world, dice)?;
            let walled = [(); 2].map(|()| Walled::random(dice, &grid, 2));
            let (u, mut serial_u) = walled[0].build(&grid, "u").await?;
            let (v, mut serial_v) = walled[1].build(&grid, "v").await?;
            let steps = 1 + dice.below(3);
            grid.iterate(&Coupled([u.clone(), v.clone()]), steps).await?;
            for _ in 0..steps {
                let old = [walled[0].padded(&serial_u), walled[1].padded(&serial_v)];
                let get = |field: usize, [x, y]: [usize; 2], [i, j]: [isize; 2]| {
                    at(&old[field], [x as isize + i, y as isize + j])
                };
                let smooth = |cell| {
                    0.3 * (get(0, cell, [-1, 0]) + get(0, cell, [0, 1]) + get(0, cell, [1, -1]))
                        + 0.1 * get(1, cell, [0, 0])
                };
                serial_u = walled[0].with_wall_faces(whole(u.size(), smooth));
                let added = |cell| get(1, cell, [0, 0]) + (get(0, cell, [0, 0]) - get(0, cell, [1, -1]));
                serial_v = walled[1].with_wall_faces(whole(v.size(), added));
            }
            assert_holds(&u, &serial_u, (&walled, grid.cuts())).await?;
            assert_holds(&v, &serial_v, (&walled, grid.cuts())).await?;
        }
        Ok(())
    });
}

struct Cross(Field<f64, 2>, Field<f64, 2>);

impl Kernel<2> for Cross {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        c.set(&self.1, 0.4 * c.get(&self.0, [-1, 1]) - 0.5 * c.get(&self.0, [1, -1]));
    }
}

#[test]
fn steps_in_cache_keep_the_conditions() {
    on(&[1, 2]).seeds(10).with(|builder| builder.cache_size(64 << 10)).passes(async |world| {
        let dice = &mut Dice::of(&world);
        for _ in 0..scaled(&world, 8, 2) {
            let grid = Grid::builder("sheet", [150, 70]).periodic([dice.toss(), dice.toss()]).build(&world)?;
            let walled = Walled { staggered: [false; 2], ..Walled::random(dice, &grid, 1) };
            let (u, mut serial) = walled.build(&grid, "u").await?;
            grid.iterate(&Cross(u.clone(), u.clone()), 7).await?;
            for _ in 0..7 {
                let old = walled.padded(&serial);
                let next = |[x, y]: [isize; 2]| 0.4 * at(&old, [x - 1, y + 1]) - 0.5 * at(&old, [x + 1, y - 1]);
                serial = whole(u.size(), |cell| next(cell.map(|at| at as isize)));
            }
            assert_holds(&u, &serial, &walled).await?;
        }
        Ok(())
    });
}

struct AlongRows(Field<f64, 2>);

impl Kernel<2> for AlongRows {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        c.set(&self.0, 0.4 * c.get(&self.0, [0, -1]) + 0.5 * c.get(&self.0, [0, 1]));
    }
}

#[test]
fn steps_in_cache_spare_the_last_face_and_the_rows_that_are_being_sent() {
    on(&[1, 2]).seeds(6).with(|builder| builder.cache_size(128 << 10)).passes(async |world| {
        let grid = Grid::builder("sheet", [80, 256]).cuts([vec![40; world.size() - 1], vec![]]).build(&world)?;
        for (edge, is_staggered, first) in
            [(Edge::Extrapolate, false, 0), (Edge::Mirror, true, 0), (Edge::Mirror, true, 1)]
        {
            let walled = Walled { edges: [Some([edge; 2]); 2], staggered: [false, is_staggered], halo: 1 };
            let (u, mut serial) = walled.build(&grid, "u").await?;
            grid.iterate(&AlongRows(u.clone()), 3).region([0..80, first..first + 256]).await?;
            for _ in 0..3 {
                let old = walled.padded(&serial);
                let get = |[x, y]: [usize; 2], offset| at(&old, [x as isize, y as isize + offset]);
                let is_computed = |[_, y]: [usize; 2]| (first..first + 256).contains(&y);
                serial = whole(u.size(), |cell| {
                    if is_computed(cell) { 0.4 * get(cell, -1) + 0.5 * get(cell, 1) } else { get(cell, 0) }
                });
            }
            assert_holds(&u, &serial, (&walled, first)).await?;
        }
        Ok(())
    });
}

#[test]
fn a_grown_kernel_leaves_the_wall_s_value_in_the_halo_too() {
    on(&[2]).seeds(4).passes(async |world| {
        let grid = Grid::builder("sheet", [4, 6]).cuts([vec![], vec![3]]).build(&world)?;
        let u = grid.field("u").staggered([true, false]).edges(Edge::Dirichlet(7.0)).build()?;
        grid.apply(&Noise(u.clone())).grow(1).await?;
        assert!(u.read().await?.row(1).iter().all(|&value| value == 7.0));
        Ok(())
    });
}

#[test]
fn the_directions_of_a_dirichlet_field_may_start_in_any_order() {
    on(&[2]).seeds(10).passes(async |world| {
        let grid = Grid::builder("rod", [8]).cuts([vec![4]]).build(&world)?;
        let u = grid.field("u").edges(Edge::Dirichlet(5.0)).build()?;
        u.fill(|[x]| x as f64).await?;
        for arrival in [[1, -1], [-1, 1]][world.rank()].map(|side| u.exchange().directions([[side]]).enqueue()) {
            arrival.await?;
        }
        let cells = u.read().await?;
        assert_eq!([cells[0], cells[5]], [[10.0, 4.0], [3.0, 3.0]][world.rank()]);
        Ok(())
    });
}

#[test]
fn a_grown_kernel_fills_the_halo_that_the_next_one_takes_as_fresh() {
    on(&[1, 2, 6]).passes(async |world| {
        let dice = &mut Dice::of(&world);
        let grid = random_grid::<2>(&world, dice)?;
        let walled = Walled { staggered: [false; 2], ..Walled::random(dice, &grid, 2) };
        let (u, serial) = walled.build(&grid, "u").await?;
        let [v, w] = grid.field("v").build_array()?;
        grid.apply(&Cross(u, v.clone())).grow(1).await?;
        grid.apply(&Cross(v.clone(), w.clone())).fresh(&v).await?;
        let old = walled.padded(&serial);
        let first = |x, y| 0.4 * at(&old, [x - 1, y + 1]) - 0.5 * at(&old, [x + 1, y - 1]);
        let second = |[x, y]: [isize; 2]| 0.4 * first(x - 1, y + 1) - 0.5 * first(x + 1, y - 1);
        assert_holds(&w, &whole(grid.size(), |cell| second(cell.map(|at| at as isize))), &walled).await
    });
}

#[test]
fn a_straight_line_meets_each_condition_at_the_wall() {
    on(&[3]).seeds(4).passes(async |world| {
        let grid = Grid::builder("rod", [8]).build(&world)?;
        for (is_staggered, high) in [false, true]
            .into_iter()
            .flat_map(|it| [Edge::Dirichlet(17.0), Edge::Neumann(2.0), Edge::Extrapolate].map(|edge| (it, edge)))
        {
            let builder = grid.field::<f32>("u").halo(2).staggered([is_staggered]);
            let u = builder.edge(0, Side::Low, Edge::Neumann(-2.0)).edge(0, Side::High, high).build()?;
            let line = |index: f32| 1.0 + 2.0 * (index + u.within()[0] as f32);
            u.fill(|[x]| line(x as f32)).await?;
            u.exchange().await?;
            let first = u.block()[0].start as f32 - 2.0;
            assert!(
                u.read().await?.indexed_iter().all(|(index, &value)| value == line(first + index as f32)),
                "{high:?}"
            );
        }
        Ok(())
    });
}

#[test]
fn a_staggered_field_is_saved_with_its_last_face_and_gets_an_even_deposit() {
    on(&[4]).seeds(4).passes(async |world| {
        let folder = tempfile::tempdir()?;
        let path = world.broadcast(0, Some(folder.path().to_owned())).await?;
        let grid = Grid::builder("box", [6, 5]).build(&world)?;
        let builder = grid.field::<f64>("u").staggered([true, false]).edges(Edge::Mirror);
        let [u, loaded] = builder.build_array()?;
        let mut particles = Particles::builder("even", [0.0..6.0, 0.0..5.0]).grid(&grid).build(&world)?;
        let [rows, columns] = grid.block();
        for (x, y) in rows.flat_map(|x| columns.clone().map(move |y| (x as f64, y as f64))) {
            particles.push([x + 0.25, y + 0.5])?;
            particles.push([x + 0.75, y + 0.5])?;
        }
        assert_says(&particles.deposit(&u, [0.5; 2], |_| 1.0).await.unwrap_err().to_string(), &["staggered"]);
        particles.deposit(&u, u.within(), |_| 1.0).await?;
        assert_holds(&u, &whole([7, 5], |_| 2.0), "the density").await?;

        u.fill(|[x, y]| (x + 10 * y) as f64).await?;
        let positions = particles.positions().owned()?.to_vec();
        particles
            .gather(&u, u.within(), |row, value| {
                assert_eq!(value, positions[row][0] + 10.0 * (positions[row][1] - 0.5))
            })
            .await?;
        u.save(path.join("u.npy")).await?;
        assert_eq!(ranktor::npy_shape(path.join("u.npy"))?, [7, 5]);
        loaded.load(path.join("u.npy")).await?;
        assert_holds(&loaded, &whole([7, 5], |[x, y]| (x + 10 * y) as f64), "the file").await?;
        let checkpoints = ranktor::Checkpoints::new(&world, path.join("saved"));
        checkpoints.save(ranktor::State::new().field(&u)).await?;
        u.clear().await?;
        assert_eq!(u.max().await?, 0.0);
        assert!(checkpoints.restore(ranktor::State::new().field(&u)).await?);
        assert_holds(&u, &whole([7, 5], |[x, y]| (x + 10 * y) as f64), "the checkpoint").await?;
        Ok(world.barrier().await?)
    });
}

struct Noise(Field<f64, 2>);

impl Kernel<2> for Noise {
    fn apply(&self, c: &mut impl Cell<2>) {
        c.set(&self.0, c.random(&RandomStream::new(0)));
    }
}

#[test]
fn what_cannot_hold_is_refused_by_name() {
    on(&[2]).seeds(2).passes(async |world| {
        let grid = Grid::builder("sheet", [4, 1]).build(&world)?;
        let says = |error: ranktor::Error, words: &[&str]| assert_says(&error.to_string(), words);
        says(grid.field("count").edges(Edge::Dirichlet(1_u8)).build().unwrap_err(), &["count", "`f64`"]);
        says(grid.field("wide").halo(2).edges(Edge::Neumann(1.0)).build().unwrap_err(), &["wide", "1 cells of axis 1"]);
        says(grid.field::<f32>("flat").edges(Edge::Extrapolate).build().unwrap_err(), &["flat", "at least 2 cells"]);

        let [u, v] = grid.field::<f64>("u").build_array()?;
        let wide = grid.field("wide").halo(2).build()?;
        let faces = grid.field("faces").staggered([true, false]).build()?;
        let given = grid.field("given").edges(Edge::User).build()?;
        says(grid.apply(&Cross(u.clone(), v.clone())).grow(1).await.unwrap_err(), &["u0", "`grow`", ".halo(2)"]);
        says(grid.apply(&Cross(u.clone(), v.clone())).grow(usize::MAX).await.unwrap_err(), &["u0", "`grow`"]);
        says(u.dot(&faces).await.unwrap_err(), &["u0", "faces", "staggered"]);
        says(grid.apply(&Cross(u, faces)).await.unwrap_err(), &["u0", "+2 along axis 0", "last face"]);
        says(grid.apply(&Cross(wide.clone(), given)).grow(1).await.unwrap_err(), &["given", "Edge::User"]);
        let ring = Grid::builder("ring", [4, 4]).periodic([false, true]).build(&world)?;
        says(ring.apply(&Noise(ring.field("noise").build()?)).grow(1).await.unwrap_err(), &["Noise", "periodic"]);
        says(grid.apply(&Cross(wide, v)).grow(1).region([0..1, 0..1]).await.unwrap_err(), &["Cross", "`region`"]);
        Ok(())
    });
}
