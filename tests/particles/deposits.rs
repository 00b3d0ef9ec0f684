//! Kernels that gather from fields and deposit into them.

use std::array::from_fn;

use ranktor::ndarray::{Dim, Dimension, IntoDimension};
use ranktor::prelude::*;

use crate::cloud::{Jiggle, by_id};
use crate::common::dice::Dice;
use crate::common::{assert_fails, on};

const SHAPES: [Shape; 3] = [Shape::Nearest, Shape::Linear, Shape::Quadratic];

/// Deposits each particle's charge, and replaces that with the field's old value at the particle.
struct Swap<const D: usize> {
    field: Field<f64, D>,
    shapes: [Shape; D],
    charge: Column<f64>,
}

impl<const D: usize> ParticleKernel<D> for Swap<D> {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<D>) {
        p.deposit(&self.field, p.position(), self.shapes, p.get(&self.charge));
        p.set(&self.charge, p.gather(&self.field, p.position(), self.shapes));
    }
}

/// The weight of a point at this distance, in cells.
fn spline(shape: Shape, distance: f64) -> f64 {
    match (shape, distance.abs()) {
        (Shape::Nearest, x) => f64::from(x < 0.5),
        (Shape::Linear, x) => (1.0 - x).max(0.0),
        (Shape::Quadratic, x) if x < 0.5 => 0.75 - x * x,
        (Shape::Quadratic, x) => 0.5 * (1.5 - x).max(0.0).powi(2),
    }
}

/// Each axis is periodic, or lies between two mirrors. A cell has an edge of 0.5, and the box starts at -1.
struct Case<const D: usize> {
    size: [usize; D],
    periodic: [bool; D],
    staggered: [bool; D],
    shapes: [Shape; D],
    particles: Vec<([f64; D], f64)>,
}

fn initial<const D: usize>(point: [usize; D]) -> f64 {
    point.iter().fold(0.3, |value, &index| 1.7 * value + index as f64).sin()
}

impl<const D: usize> Case<D>
where
    Dim<[usize; D]>: Dimension,
    [usize; D]: IntoDimension<Dim = Dim<[usize; D]>>,
{
    /// Returns the field at each point that this rank owns, and the particles' values.
    async fn run(&self, world: &World, balances: bool) -> Result<(Vec<([usize; D], f64)>, Vec<f64>), BoxError> {
        let mut parts = [1; D];
        parts[0] = world.size().min(2);
        parts[D - 1] *= world.size() / parts[0];
        let cuts = from_fn(|axis| (1..parts[axis]).map(|part| part * self.size[axis] / parts[axis]).collect());
        let mut grid = Grid::builder("mesh", self.size).periodic(self.periodic).cuts(cuts).build(world)?;
        let mut set = Particles::builder("ions", self.size.map(|cells| -1.0..0.5 * cells as f64 - 1.0))
            .grid(&grid)
            .build(world)?;
        let charge = set.column("charge")?;
        for (id, &(at, own)) in self.particles.iter().enumerate().skip(world.rank()).step_by(world.size()) {
            let row = set.push_with_id(id as u64, at)?;
            charge.write()?[row] = own;
        }
        match balances {
            true => grid = set.balance_grid(|_| 1.0).await?.0,
            false => drop(set.migrate().await?),
        }
        let field = grid.field("rho").halo(2).staggered(self.staggered).edges(Edge::Mirror).build()?;
        field.fill(initial).await?;
        let swap = Swap { field, shapes: self.shapes, charge };
        set.apply(&swap).await?;
        let block = swap.field.block();
        let cells = swap.field.owned().await?;
        let point = |mut number: usize| {
            let mut point = [0; D];
            for axis in (0..D).rev() {
                point[axis] = block[axis].start + number % block[axis].len();
                number /= block[axis].len();
            }
            point
        };
        let points = cells.iter().enumerate().map(|(number, &value)| (point(number), value));
        Ok((points.collect(), by_id(world, &set, &swap.charge).await?))
    }

    /// Returns the weight that a particle and its images have at a point, and how many of those images are the same.
    fn weight(&self, at: [f64; D], point: [usize; D]) -> (f64, f64) {
        let along = |axis: usize| {
            let x = (at[axis] + 1.0) * 2.0;
            let cells = self.size[axis] as f64;
            let place = point[axis] as f64 + if self.staggered[axis] { 0.0 } else { 0.5 };
            let images = if self.periodic[axis] { [x, x - cells, x + cells] } else { [x, -x, 2.0 * cells - x] };
            let is_on_mirror = !self.periodic[axis] && (place == 0.0 || place == cells);
            (images.iter().map(|x| spline(self.shapes[axis], x - place)).sum::<f64>(), 1.0 + f64::from(is_on_mirror))
        };
        (0..D).map(along).fold((1.0, 1.0), |all, own| (all.0 * own.0, all.1 * own.1))
    }

    async fn check(world: &World, alone: &World, dice: &mut Dice) -> Result<(), BoxError> {
        let size = from_fn(|_| 3 + dice.below(5));
        let mut particle =
            || (size.map(|cells| dice.between(0.0, 1.0).powi(2) * 0.5 * cells as f64 - 1.0), dice.between(-9.0, 9.0));
        let particles = Vec::from_iter((0..37).map(|_| particle()));
        let shapes = from_fn(|_| SHAPES[dice.below(3)]);
        let case =
            Self { size, periodic: from_fn(|_| dice.toss()), staggered: from_fn(|_| dice.toss()), shapes, particles };
        let (serial, serial_values) = case.run(alone, false).await?;
        let (own, values) = case.run(world, dice.toss()).await?;
        assert!(values == serial_values && own.iter().all(|point| serial.contains(point)));
        for &(point, value) in &own {
            let due = initial(point)
                + case.particles.iter().map(|&(at, charge)| charge * case.weight(at, point).0).sum::<f64>();
            assert!((value - due).abs() < 1e-12, "{value} and {due} at {point:?}");
        }
        for (&(at, _), value) in case.particles.iter().zip(values) {
            let term = |&(point, _): &(_, f64)| initial(point) * case.weight(at, point).0 / case.weight(at, point).1;
            assert!((value - serial.iter().map(term).sum::<f64>()).abs() < 1e-12, "{value} at {at:?}");
        }
        Ok(())
    }
}

#[test]
fn each_shape_has_its_weights_and_the_same_bits_on_any_ranks() {
    on(&[1, 2, 6]).seeds(30).passes(async |world| {
        let alone = world.split(world.rank(), 0).await?;
        let dice = &mut Dice::of(&world);
        Case::<1>::check(&world, &alone, dice).await?;
        Case::<2>::check(&world, &alone, dice).await?;
        Case::<3>::check(&world, &alone, dice).await
    });
}

fn rod(world: &World, cells: usize) -> ranktor::Result<(Particles<1>, Swap<1>)> {
    let grid = Grid::builder("rod", [cells]).periodic([true]).build(world)?;
    let mut set = Particles::builder("ions", [0.0..cells as f64]).grid(&grid).build(world)?;
    let swap = Swap { field: grid.field("rho").build()?, shapes: [Shape::Linear], charge: set.column("charge")? };
    Ok((set, swap))
}

#[test]
fn amounts_of_any_size_cancel_exactly_and_a_wrapped_particle_needs_no_migration() {
    on(&[1, 2]).seeds(2).passes(async |world| {
        let (mut set, swap) = rod(&world, 80)?;
        for scale in [1e-300, 1.0, 1e290, 0.0] {
            set.retain(|_| false)?;
            swap.field.clear().await?;
            for charge in [1e17, 1.0, -1e17].into_iter().filter(|_| world.rank() == 0) {
                let row = set.push([-0.25])?;
                swap.charge.write()?[row] = charge * scale;
            }
            set.apply(&Jiggle(0.0)).await?;
            set.apply(&swap).await?;
            assert!((swap.field.max().await? - 0.75 * scale).abs() <= 1e-6 * scale);
        }
        Ok(())
    });
}

#[test]
fn a_stray_particle_and_an_amount_that_is_not_finite_are_errors_on_all_ranks() {
    on(&[2]).seeds(3).passes(async |world| {
        let (mut set, swap) = rod(&world, 200)?;
        (world.rank() == 0).then(|| set.push([150.0])).transpose()?;
        assert_fails(set.apply(&swap).await, ErrorKind::Invalid, &["field \"rho\"", "`migrate`"]);
        set.migrate().await?;
        swap.charge.write()?.fill(f64::NAN);
        assert_fails(set.apply(&swap).await, ErrorKind::Invalid, &["not finite", "field \"rho\""]);
        assert_eq!(swap.field.sum().await?, 0.0);
        Ok(())
    });
}

#[test]
fn moving_the_cuts_of_a_grid_evens_out_its_particles_and_keeps_its_fields() {
    on(&[1, 4]).seeds(4).passes(async |world| {
        let (mut set, swap) = rod(&world, 400)?;
        swap.field.fill(|[x]| x as f64).await?;
        for number in (world.rank()..200).step_by(world.size()) {
            set.push([number as f64 / 2.0])?;
        }
        let (grid, _) = set.balance_grid(|_| 1.0).await?;
        assert_eq!(set.len(), 200 / world.size());
        let moved = Swap { field: grid.field("rho").build()?, charge: swap.charge.clone(), ..swap };
        moved.field.copy_from(&swap.field).await?;
        set.apply(&moved).await?;
        assert_eq!(by_id(&world, &set, &moved.charge).await?[100], 49.5);
        if world.size() > 1 {
            assert_fails(set.apply(&swap).await, ErrorKind::Invalid, &["not on the grid"]);
        }
        Ok(())
    });
}

/// Deposits in one field at the particle, and in another far from it.
struct Twice([Field<f64, 1>; 2]);

impl ParticleKernel<1> for Twice {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<1>) {
        p.deposit(&self.0[0], p.position(), Shape::Linear, 1.0);
        p.deposit(&self.0[1], [p.position()[0] + 100.0], Shape::Linear, 1.0);
    }
}

#[test]
fn a_call_that_fails_in_one_field_deposits_in_none() {
    on(&[2]).seeds(2).passes(async |world| {
        let (mut set, swap) = rod(&world, 200)?;
        let twice = Twice([swap.field.grid().field("near").build()?, swap.field]);
        (world.rank() == 0).then(|| set.push([50.0])).transpose()?;
        assert_fails(set.apply(&twice).await, ErrorKind::Invalid, &["field \"rho\""]);
        assert_eq!(twice.0[0].sum().await?, 0.0);
        Ok(())
    });
}

#[test]
fn a_small_amount_keeps_its_digits_beside_a_far_larger_one() {
    on(&[1, 3]).passes(async |world| {
        let amounts = [1.1e300, 3.3, 0.0, 7.7e-9, 5.5e-20, 9.9e-200, 1.3e-300];
        let grid = Grid::builder("mesh", [amounts.len()]).build(&world)?;
        let mut set = Particles::builder("ions", [0.0..amounts.len() as f64]).grid(&grid).build(&world)?;
        let charge = set.column("charge")?;
        for cell in grid.block()[0].clone() {
            let row = set.push([cell as f64 + 0.5])?;
            charge.write()?[row] = amounts[cell];
        }
        let swap = Swap { field: grid.field("rho").build()?, shapes: [Shape::Linear], charge };
        set.apply(&swap).await?;
        assert_eq!(swap.field.owned().await?.as_row(), &amounts[grid.block()[0].clone()]);
        Ok(())
    });
}
