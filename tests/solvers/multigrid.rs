//! The multigrid solver. A plain loop over the halo that an exchange leaves checks each solution.

use std::array::from_fn;

use ranktor::ndarray::{Dim, Dimension, IntoDimension};
use ranktor::prelude::*;
use ranktor::{Convergence, Multigrid, Obstacle};

use crate::cells::{assert_near, cut, indices, noise, whole};
use crate::common::dice::Dice;
use crate::common::{assert_fails, on, scaled};

#[derive(Debug)]
struct Case<const D: usize> {
    size: [usize; D],
    periodic: [bool; D],
    staggered: [bool; D],
    edges: [[Edge<f64>; 2]; D],
    spacing: [f64; D],
    helmholtz: f64,
    has_coefficient: bool,
    obstacle: Option<Obstacle>,
}

impl<const D: usize> Case<D>
where
    Dim<[usize; D]>: Dimension,
    [usize; D]: IntoDimension<Dim = Dim<[usize; D]>>,
{
    fn random(most: usize, dice: &mut Dice) -> Self {
        let kinds = [Edge::Mirror, Edge::Neumann(0.3), Edge::Dirichlet(2.0), Edge::Fixed(-1.0), Edge::User];
        let choices = if dice.below(3) == 0 { 2 } else { 5 };
        Self {
            size: from_fn(|_| 1 + dice.below(most)),
            periodic: from_fn(|_| dice.below(3) == 0),
            staggered: from_fn(|_| dice.below(4) == 0),
            edges: from_fn(|_| from_fn(|_| kinds[dice.below(choices)])),
            spacing: from_fn(|_| [1.0, 1.0, 1.3, 0.2][dice.below(4)]),
            helmholtz: [0.0, 0.0, 0.1][dice.below(3)],
            has_coefficient: dice.toss(),
            obstacle: [None, None, Some(Obstacle::Fixed), Some(Obstacle::NoFlux)][dice.below(4)],
        }
    }

    fn coefficient(&self, cell: [usize; D]) -> f64 {
        if self.has_coefficient { noise(cell, 2).exp() } else { 1.0 }
    }

    fn is_obstacle(&self, cell: [usize; D]) -> bool {
        self.obstacle.is_some() && noise(cell.map(|index| index / 2), 3) > 0.8
    }

    async fn unknown(&self, grid: &Grid<D>) -> ranktor::Result<Field<f64, D>> {
        let mut builder = grid.field("u").staggered(self.staggered);
        for axis in (0..D).filter(|&axis| !self.periodic[axis]) {
            builder = builder.edge(axis, Side::Low, self.edges[axis][0]).edge(axis, Side::High, self.edges[axis][1]);
        }
        let u = builder.build()?;
        u.fill_edges(|cell| cell.iter().sum::<isize>() as f64).await?;
        Ok(u)
    }

    /// Applies the operator to a field that one rank has all of. A point with no equation gets a NaN.
    async fn operator(&self, u: &Field<f64, D>) -> ranktor::Result<Vec<f64>> {
        u.exchange().await?;
        let size = u.size();
        let values = u.read().await?;
        let at = |cell: [isize; D]| values[cell.map(|index| (index + 1) as usize).into_dimension()];
        let apply = |cell: [usize; D]| {
            let place = cell.map(usize::cast_signed);
            let mut sum = if self.is_obstacle(cell) { f64::NAN } else { self.helmholtz * at(place) };
            for (axis, side) in (0..D).flat_map(|axis| [(axis, 0), (axis, 1)]) {
                let is_last = !self.periodic[axis] && cell[axis] == [0, size[axis] - 1][side];
                let step = 2 * side as isize - 1;
                let mut beside = place;
                beside[axis] += step;
                let mut other = cell;
                match self.edges[axis][side] {
                    _ if !is_last => other[axis] = beside[axis].rem_euclid(size[axis] as isize) as usize,
                    Edge::Dirichlet(_) if self.staggered[axis] => return f64::NAN,
                    // A point on such a wall has half a volume, so the flux from inside counts twice.
                    Edge::Mirror | Edge::Neumann(_) if self.staggered[axis] => {
                        other[axis] = (place[axis] - step) as usize;
                        beside[axis] = place[axis] - step;
                        let rise = if let Edge::Neumann(rise) = self.edges[axis][side] { rise } else { 0.0 };
                        sum -= 2.0 * self.coefficient(cell) * rise / self.spacing[axis].powi(2);
                    }
                    _ => {}
                }
                let k = match self.obstacle.filter(|_| self.is_obstacle(other)) {
                    Some(Obstacle::NoFlux) => 0.0,
                    Some(_) => self.coefficient(cell),
                    None => 2.0 / (1.0 / self.coefficient(cell) + 1.0 / self.coefficient(other)),
                };
                sum += k * (at(place) - at(beside)) / self.spacing[axis].powi(2);
            }
            sum
        };
        Ok(indices(size).map(apply).collect())
    }

    /// Solves for a right-hand side in row-major order, from a first guess that is right only in the obstacles.
    async fn solve(&self, world: &World, grid: &Grid<D>, rhs: &[f64]) -> ranktor::Result<(Convergence, Vec<f64>)> {
        let u = self.unknown(grid).await?;
        let size = u.size();
        let [f, k] = grid.field("given").staggered(self.staggered).build_array()?;
        let mask = grid.field("mask").staggered(self.staggered).build()?;
        u.fill(|cell| if self.is_obstacle(cell) { noise(cell, 1) } else { 0.5 }).await?;
        f.fill(|cell| rhs[(0..D).fold(0, |number, axis| number * size[axis] + cell[axis])]).await?;
        k.fill(|cell| if self.is_obstacle(cell) { f64::NAN } else { self.coefficient(cell) }).await?;
        mask.fill(|cell| u8::from(self.is_obstacle(cell))).await?;
        let mut builder = Multigrid::builder(&u).spacing(self.spacing).helmholtz(self.helmholtz).tolerance(1e-11);
        builder = if self.has_coefficient { builder.coefficient(&k) } else { builder };
        builder = if let Some(kind) = self.obstacle { builder.obstacles(&mask, kind) } else { builder };
        let report =
            builder.absolute_tolerance(1e-12).build()?.solve(&u, &f).await.inspect_err(|_| println!("{self:?}"))?;
        Ok((report, whole(world, &u).await?))
    }

    async fn check(&self, world: &World, alone: &World, dice: &mut Dice) -> ranktor::Result<()> {
        let serial = Grid::builder("box", self.size).periodic(self.periodic).build(alone)?;
        let u = self.unknown(&serial).await?;
        u.fill(|cell| noise(cell, 1)).await?;
        let rhs = self.operator(&u).await?;
        drop(u);
        let (report, solution) = self.solve(alone, &serial, &rhs).await?;
        let most = if self.obstacle.is_some() || self.has_coefficient { 45 } else { 18 };
        assert!(report.iterations <= most, "{report:?} for {self:?}");

        let u = self.unknown(&serial).await?;
        let mut values = solution.iter();
        u.write().await?.iter_mut().for_each(|cell| *cell = *values.next().unwrap());
        let known = |values: Vec<f64>| Vec::from_iter(values.into_iter().filter(|value| !value.is_nan()));
        assert_near(&known(self.operator(&u).await?), &known(rhs.clone()), 1e-7, self);
        assert!(
            indices(u.size())
                .zip(&solution)
                .all(|(cell, &u)| !self.is_obstacle(cell) || u == noise(cell, 1) || u == 2.0)
        );

        let split = cut("split box", self.size, world, dice).periodic(self.periodic).build(world)?;
        assert!(self.solve(world, &split, &rhs).await? == (report, solution), "{self:?}");
        Ok(())
    }
}

#[test]
fn any_size_edge_coefficient_and_obstacle_is_solved_with_the_same_bits_on_any_ranks() {
    on(&[4]).seeds(12).passes(async |world| {
        let alone = world.split(world.rank(), 0).await?;
        let mut dice = Dice::of(&world);
        for _ in 0..scaled(&world, 3, 1) {
            Case::<1>::random(700, &mut dice).check(&world, &alone, &mut dice).await?;
            Case::<2>::random(50, &mut dice).check(&world, &alone, &mut dice).await?;
            Case::<3>::random(14, &mut dice).check(&world, &alone, &mut dice).await?;
        }
        Ok(())
    });
}

#[test]
fn many_small_problems_are_solved_on_one_rank() {
    on(&[1]).seeds(0).passes(async |world| {
        let mut dice = Dice::new(5);
        for most in (0..60).map(|round| [2, 5, 40][round % 3]) {
            Case::<2>::random(most, &mut dice).check(&world, &world, &mut dice).await?;
        }
        Ok(())
    });
}

#[test]
fn the_iterations_do_not_grow_with_the_size_and_the_error_is_of_second_order() {
    on(&[3]).seeds(0).passes(async |world| {
        let mut results = Vec::new();
        for n in [33, 257] {
            let grid = Grid::builder("square", [n; 2]).build(&world)?;
            let u = grid.field("u").edge(0, Side::Low, Edge::Dirichlet(0.0)).edges(Edge::Mirror).build()?;
            let f = grid.field("f").build()?;
            let pi = std::f64::consts::PI;
            let place = |index: usize| pi * (index as f64 + 0.5) / n as f64;
            let exact = |[x, y]: [usize; 2]| (place(x) / 2.0).sin() * place(y).cos();
            f.fill(|cell| 1.25 * pi * pi * exact(cell)).await?;
            let report = Multigrid::builder(&u).spacing([1.0 / n as f64; 2]).build()?.solve(&u, &f).await?;
            let errors = indices([n; 2]).zip(whole(&world, &u).await?).map(|(cell, u)| (u - exact(cell)).abs());
            results.push((report.iterations, errors.fold(0.0, f64::max) * (n * n) as f64));
        }
        assert!(results[1].0 <= results[0].0 + 2 && (results[1].1 / results[0].1 - 1.0).abs() < 0.01, "{results:?}");
        Ok(())
    });
}

#[test]
fn a_coefficient_that_jumps_or_changes_between_solves_is_followed() {
    on(&[2]).seeds(0).passes(async |world| {
        let grid = Grid::builder("wall", [90, 40]).periodic([false, true]).build(&world)?;
        let u = grid.field::<f64>("u").edges(Edge::Dirichlet(0.0)).edge(0, Side::High, Edge::Dirichlet(1.0)).build()?;
        let [f, k] = grid.field("given").build_array()?;
        let solver = Multigrid::builder(&u).coefficient(&k).tolerance(1e-13).build()?;
        for layer in [31..32, 44..47] {
            k.fill(|[x, _]| if layer.contains(&x) { 1e-4 } else { 1.0 }).await?;
            assert!(solver.solve(&u, &f).await?.iterations < 40);
            let resistance = 90.0 + (1e4 - 1.0) * layer.len() as f64;
            assert!((u.min().await? * resistance - 0.5).abs() < 1e-6);
        }
        assert_eq!(solver.solve(&u, &f).await?.iterations, 0);
        Ok(())
    });
}

#[test]
fn single_precision_is_solved_and_a_singular_solution_has_no_mean() {
    on(&[2]).seeds(2).passes(async |world| {
        let grid = Grid::builder("torus", [45, 31]).periodic([true; 2]).build(&world)?;
        let [u, f] = grid.field::<f32>("u").build_array()?;
        u.fill(|_| 101_325.0).await?;
        f.fill(|cell| f32::from(cell == [3, 4]) - f32::from(cell == [30, 20])).await?;
        let report = Multigrid::builder(&u).build()?.solve(&u, &f).await?;
        assert!(report.residual <= 1e-4 && report.iterations < 8, "{report:?}");
        assert!(u.sum().await?.abs() < 1e-2 && (u.max().await? + u.min().await?).abs() < 1e-3 && u.max().await? > 0.5);
        Ok(())
    });
}

#[test]
fn air_over_water_is_solved_in_single_precision_and_isolated_cells_keep_out_of_the_mean() {
    on(&[1]).seeds(0).passes(async |world| {
        let grid = Grid::builder("tank", [64, 64]).build(&world)?;
        let [u, f, k] = grid.field::<f32>("u").edges(Edge::Mirror).build_array()?;
        f.fill(|cell| f32::from(cell == [60, 4]) - f32::from(cell == [50, 20])).await?;
        let solver = Multigrid::builder(&u).coefficient(&k).build()?;
        for scale in (10..20).map(|tenths| 0.1 * tenths as f32) {
            k.fill(|[x, y]| if [x, y] == [5, 5] { 0.0 } else { scale * if x < 43 { 1.0 } else { 1e-3 } }).await?;
            u.fill(|_| 300.0).await?;
            assert!(solver.solve(&u, &f).await?.iterations < 12);
            assert!((u.sum().await? - 300.0).abs() < 1.0 && u.owned().await?[[5, 5]] == 300.0);
        }
        Ok(())
    });
}

#[test]
fn solvers_and_spectra_that_are_still_alive_do_not_block_new_ones() {
    on(&[2]).seeds(2).passes(async |world| {
        let old = Grid::builder("mesh", [20, 20]).build(&world)?;
        let mut ions = Particles::builder("ions", [0.0..1.0, 0.0..1.0]).grid(&old).build(&world)?;
        let (new, _) = ions.balance_grid(|_| 1.0).await?;
        let mut kept = Vec::new();
        for grid in [&old, &old, &new] {
            let [u, f] = grid.field::<f64>(&format!("u {}", kept.len())).build_array()?;
            let spectrum = ranktor::Fft::<f64, 2>::real(grid)?.spectrum("u")?;
            let solver = Multigrid::builder(&u).build()?;
            assert_eq!(solver.solve(&u, &f).await?.iterations, 0);
            kept.push((spectrum, solver));
        }
        Ok(())
    });
}

#[test]
fn each_failure_says_which_it_is_and_leaves_the_unknown_alone() {
    on(&[3]).seeds(2).passes(async |world| {
        let grid = Grid::builder("plate", [30, 21]).build(&world)?;
        let u = grid.field::<f64>("u").edges(Edge::Mirror).build()?;
        let [f, k] = grid.field("given").build_array()?;
        let solve = async |builder: ranktor::MultigridBuilder<f64, 2>| builder.build()?.solve(&u, &f).await;
        let plain = || Multigrid::builder(&u);
        u.fill(|_| 3.0).await?;
        f.fill(|cell| 2.0 + noise(cell, 0) * 1e-9).await?;
        assert_fails(solve(plain()).await, ErrorKind::Incompatible, &["\"u\"", "incompatible", "mean"]);
        f.fill(|cell| noise(cell, 0)).await?;
        let damped = || plain().helmholtz(0.01);
        assert_fails(solve(damped().max_iterations(2)).await, ErrorKind::NotConverged, &["after 2 iterations"]);
        assert_fails(solve(damped().tolerance(1e-20)).await, ErrorKind::NotConverged, &["rounding"]);
        assert_fails(solve(damped().tolerance(f64::NAN)).await, ErrorKind::Invalid, &["tolerance of NaN"]);
        assert_fails(solve(plain().helmholtz(-1.0)).await, ErrorKind::Invalid, &["Helmholtz", "-1"]);
        assert_fails(solve(plain().spacing([1.0, 0.0])).await, ErrorKind::Invalid, &["[1.0, 0.0]"]);
        for (bad, kind, word) in [(-2.0, ErrorKind::Invalid, "negative"), (f64::NAN, ErrorKind::NotFinite, "NaN")] {
            k.fill(|cell| if cell == [29, 3] { bad } else { 1.0 }).await?;
            assert_fails(solve(damped().coefficient(&k)).await, kind, &["coefficient", word]);
        }
        assert_fails(solve(Multigrid::builder(&k)).await, ErrorKind::Invalid, &["same kinds of edges"]);
        let free = grid.field::<f64>("free").edges(Edge::Extrapolate).build()?;
        assert_fails(Multigrid::builder(&free).build(), ErrorKind::Invalid, &["Extrapolate"]);

        // A wall divides the plate into two regions, and neither has a right-hand side that sums to zero.
        let mask = grid.field("mask").build()?;
        mask.fill(|[x, _]| u8::from(x == 12)).await?;
        f.fill(|cell| f64::from(cell == [3, 4]) - f64::from(cell == [20, 4])).await?;
        assert_fails(solve(plain().obstacles(&mask, Obstacle::NoFlux)).await, ErrorKind::NotConverged, &["cut off"]);
        f.fill(|cell| if cell == [20, 4] { f64::NAN } else { 0.0 }).await?;
        assert_fails(solve(damped()).await, ErrorKind::NotFinite, &["right-hand side", "NaN"]);
        assert_eq!([u.min().await?, u.max().await?], [3.0; 2]);
        Ok(())
    });
}
