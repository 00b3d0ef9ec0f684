//! Conjugate gradients for an operator of one's own.

use futures_util::future::{try_join3, try_join4};
use ranktor::prelude::*;
use ranktor::{ConjugateGradient, LinearOperator, Multigrid, Preconditioner};

use crate::cells::{assert_near, cut, indices, noise, whole};
use crate::common::dice::Dice;
use crate::common::{assert_fails, on, sleep_ms};

/// A multiple of the Laplacian with nine points.
#[derive(Clone)]
struct NinePoints(f64);

impl LinearOperator<f64, 2> for NinePoints {
    #[inline(always)]
    fn apply<C: Cell<2>>(&self, c: &C, x: &Field<f64, 2>) -> Value<f64, C::Lanes> {
        let sides = c.get(x, [-1, 0]) + c.get(x, [1, 0]) + c.get(x, [0, -1]) + c.get(x, [0, 1]);
        let corners = c.get(x, [-1, -1]) + c.get(x, [-1, 1]) + c.get(x, [1, -1]) + c.get(x, [1, 1]);
        self.0 * (10.0 / 3.0 * c.get(x, [0, 0]) - 2.0 / 3.0 * sides - 1.0 / 6.0 * corners)
    }
}

struct Multiply([Field<f64, 2>; 2]);

impl Kernel<2> for Multiply {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        c.set(&self.0[1], NinePoints(1.0).apply(c, &self.0[0]));
    }
}

/// Returns the iterations without and with multigrid, and the solutions.
async fn solve(world: &World, grid: Grid<2>, staggered: bool, scale: f64) -> ranktor::Result<Vec<(usize, Vec<f64>)>> {
    let field = |name| grid.field(name).staggered([staggered, false]);
    let x = field("x").edges(Edge::Dirichlet(scale)).edge(1, Side::High, Edge::Neumann(0.5 * scale)).build()?;
    let b = field("b").build()?;
    x.fill(|cell| scale * noise(cell, 1)).await?;
    let exact = whole(world, &x).await?;
    grid.apply(&Multiply([x.clone(), b.clone()])).await?;
    let multigrid = Multigrid::builder(&x).build()?;
    let solver = || ConjugateGradient::new(&NinePoints(1.0)).tolerance(1e-12);
    let mut results = Vec::new();
    for is_preconditioned in [false, true] {
        x.clear().await?;
        let report = match is_preconditioned {
            true => solver().preconditioner(&multigrid).solve(&x, &b).await?,
            false => solver().solve(&x, &b).await?,
        };
        let solution = whole(world, &x).await?;
        assert_near(&solution, &exact, 1e-8 * scale, report);
        results.push((report.iterations, solution));
    }
    Ok(results)
}

#[test]
fn boundary_values_and_any_scale_give_the_same_bits_on_any_ranks_and_multigrid_saves_iterations() {
    on(&[4]).seeds(6).passes(async |world| {
        let mut dice = Dice::of(&world);
        let alone = world.split(world.rank(), 0).await?;
        for (staggered, scale) in [(false, 1e200), (true, 1e-200)] {
            let serial = solve(&alone, Grid::builder("plate", [23, 30]).build(&alone)?, staggered, scale).await?;
            let split = cut("plate", [23, 30], &world, &mut dice).build(&world)?;
            assert!(solve(&world, split, staggered, scale).await? == serial);
            assert!(serial[1].0 < 20 && 4 * serial[1].0 < serial[0].0, "{} and {}", serial[0].0, serial[1].0);
        }
        Ok(())
    });
}

#[test]
fn a_singular_an_indefinite_and_a_broken_operator_are_told_apart() {
    on(&[2]).seeds(2).passes(async |world| {
        let grid = Grid::builder("torus", [12, 9]).periodic([true; 2]).build(&world)?;
        let [x, b] = grid.field("x").build_array()?;
        let solver = ConjugateGradient::new(&NinePoints(1.0)).tolerance(1e-12);
        x.fill(|cell| noise(cell, 1)).await?;
        let mean = x.sum().await? / 108.0;
        grid.apply(&Multiply([x.clone(), b.clone()])).await?;
        x.fill(|_| 1e30).await?;
        solver.solve(&x, &b).await?;
        let expected = Vec::from_iter(indices([12, 9]).map(|cell| noise(cell, 1) - mean));
        assert_near(&whole(&world, &x).await?, &expected, 1e-9, "the singular problem");

        assert_fails(
            ConjugateGradient::new(&NinePoints(-1.0)).solve(&x, &b).await,
            ErrorKind::NotConverged,
            &["positive definite"],
        );
        assert_fails(
            ConjugateGradient::new(&NinePoints(f64::NAN)).solve(&x, &b).await,
            ErrorKind::NotFinite,
            &["operator"],
        );
        b.fill(|_| 0.25).await?;
        assert_fails(solver.solve(&x, &b).await, ErrorKind::Incompatible, &["\"x0\"", "2.5e-1"]);
        x.fill(|_| f64::INFINITY).await?;
        assert_fails(solver.solve(&x, &b).await, ErrorKind::NotFinite, &["first guess"]);
        let elsewhere = Grid::builder("other", [12, 9]).build(&world)?.field("b").build()?;
        assert_fails(solver.solve(&x, &elsewhere).await, ErrorKind::Invalid, &["\"other\"", "same grid"]);
        Ok(())
    });
}

#[test]
fn boundary_values_outlast_a_huge_first_guess() {
    on(&[3]).seeds(2).passes(async |world| {
        let grid = Grid::builder("plate", [7, 9]).build(&world)?;
        let x = grid.field("x").edges(Edge::Dirichlet(1.0)).edge(1, Side::Low, Edge::User).build()?;
        let solver = ConjugateGradient::new(&NinePoints(1.0));
        x.fill_edges(|_| 1.0).await?;
        x.fill(|_| 1e30).await?;
        solver.solve(&x, &grid.field("b").build()?).await?;
        assert_near(&whole(&world, &x).await?, &[1.0; 63], 1e-7, "a constant");
        Ok(())
    });
}

/// Preconditions with a solve of its own.
struct InnerSolve(Multigrid<f64, 2>);

impl Preconditioner<f64, 2> for InnerSolve {
    async fn precondition(&self, z: &Field<f64, 2>, r: &Field<f64, 2>) -> ranktor::Result<()> {
        z.clear().await?;
        self.0.solve(z, r).await.map(drop)
    }
}

#[test]
fn solves_and_reductions_that_overlap_on_one_grid_give_what_they_give_alone() {
    on(&[3]).seeds(6).passes(async |world| {
        let grid = Grid::builder("plate", [12, 9]).build(&world)?;
        let [x, y, z] = grid.field("unknown").edges(Edge::Dirichlet(0.0)).build_array()?;
        let b = grid.field("b").build()?;
        b.fill(|cell| noise(cell, 1)).await?;
        let inner = InnerSolve(Multigrid::builder(&x).build()?);
        let plain = ConjugateGradient::new(&NinePoints(1.0));
        let nested = ConjugateGradient::new(&NinePoints(2.0)).tolerance(1e-3).preconditioner(&inner);
        let sums = async || {
            let mut sums = Vec::new();
            for _ in 0..30 {
                sums.push(b.sum().await?);
            }
            Ok(sums)
        };
        let mut results = Vec::new();
        for overlaps in [false, true] {
            let (one, two, three) = (plain.solve(&x, &b), nested.solve(&y, &b), inner.0.solve(&z, &b));
            let reports = match overlaps {
                true => try_join4(one, two, three, sums()).await?,
                false => (one.await?, two.await?, three.await?, sums().await?),
            };
            let mut solutions = Vec::new();
            for field in [&x, &y, &z] {
                solutions.push(whole(&world, field).await?);
                field.clear().await?;
            }
            results.push((reports, solutions));
        }
        assert!(results[0] == results[1]);
        Ok(())
    });
}

#[test]
fn a_solver_that_is_dropped_earlier_on_one_rank_does_not_disturb_the_solves_that_wait() {
    on(&[2]).seeds(4).passes(async |world| {
        let grid = Grid::builder("plate", [8, 6]).build(&world)?;
        let [x, y, z] = grid.field("unknown").edges(Edge::Dirichlet(0.0)).build_array()?;
        let b = grid.field("b").build()?;
        b.fill(|cell| noise(cell, 1)).await?;
        let solve = async |unknown| {
            let solver = ConjugateGradient::new(&NinePoints(1.0));
            let report = solver.solve(unknown, &b).await;
            sleep_ms(200 * world.rank() as u64).await;
            report
        };
        let (one, two, three) = try_join3(solve(&x), solve(&y), solve(&z)).await?;
        assert!(one == two && two == three && whole(&world, &x).await? == whole(&world, &z).await?);
        Ok(())
    });
}
