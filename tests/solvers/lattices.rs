//! Kernels over every second cell, and over one colour.

use std::array::from_fn;

use ranktor::ndarray::Array3;
use ranktor::prelude::*;

use crate::cells::{cut, indices, noise, whole};
use crate::common::dice::Dice;
use crate::common::{assert_fails, on, scaled};

struct Relax {
    u: Field<f64, 3>,
    marks: Field<u8, 3>,
    offsets: [[isize; 3]; 2],
    count: Reduction<i64>,
}

impl Kernel<3> for Relax {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        let [one, other] = self.offsets;
        c.set(&self.u, c.get(&self.u, [0; 3]) + c.get(&self.u, one) - 0.5 * c.get(&self.u, other));
        c.set(&self.marks, (c.index()[2] + 1).cast::<u8>());
        c.reduce(&self.count, Sum(c.index()[0] + 1));
    }
}

#[test]
fn a_step_updates_its_colour_or_its_lattice_in_place_and_nothing_else() {
    on(&[1, 4]).seeds(60).passes(async |world| {
        let mut dice = Dice::of(&world);
        for _ in 0..scaled(&world, 12, 2) {
            let size = [5, 5, 60].map(|most| 1 + dice.below(most));
            let periodic = from_fn(|_| dice.toss());
            let grid = cut("box", size, &world, &mut dice).periodic(periodic).build(&world)?;
            let colour = dice.toss().then(|| dice.below(2));
            let odd_axis = dice.below(3);
            let every: [usize; 3] = from_fn(|axis| if axis == odd_axis { 2 } else { 1 + dice.below(2) });
            let first = from_fn(|_| dice.below(3));
            let offsets =
                [-1, 1].map(|sign| from_fn(|axis| if axis == odd_axis { sign } else { 2 * dice.below(2) as isize }));
            let u = grid.field("u").halo(2).build()?;
            let kernel = Relax { u, marks: grid.field("marks").build()?, offsets, count: Reduction::new() };
            kernel.u.fill(|cell| noise(cell, 1)).await?;
            let steps = grid.iterate(&kernel, 5);
            if let Some(colour) = colour { steps.colour(colour) } else { steps.every(first, every) }.await?;

            let mut u = Array3::from_shape_fn(size, |cell| noise(cell.into(), 1));
            let mut marks = Array3::zeros(size);
            let mut count = 0;
            for step in 0..5 {
                let is_computed = |cell: &[usize; 3]| match colour {
                    Some(colour) => cell.iter().sum::<usize>() % 2 == (colour + step) % 2,
                    None => (0..3).all(|axis| {
                        cell[axis] >= first[axis] && (cell[axis] - first[axis]).is_multiple_of(every[axis])
                    }),
                };
                let old = u.clone();
                count = 0;
                for cell in indices(size).filter(is_computed) {
                    let [one, other] = offsets.map(|offset| {
                        let place: [usize; 3] = from_fn(|axis| match cell[axis] as isize + offset[axis] {
                            place if periodic[axis] => place.rem_euclid(size[axis] as isize) as usize,
                            place => place as usize,
                        });
                        *old.get(place).unwrap_or(&0.0)
                    });
                    u[cell] = old[cell] + one - 0.5 * other;
                    marks[cell] = cell[2] as u8 + 1;
                    count += cell[0] as i64 + 1;
                }
            }
            assert_eq!(whole(&world, &kernel.u).await?, u.as_slice().unwrap());
            assert_eq!(whole(&world, &kernel.marks).await?, marks.as_slice().unwrap());
            assert_eq!(kernel.count.get(), count);
        }
        Ok(())
    });
}

#[test]
fn a_read_of_a_cell_that_the_same_step_sets_is_refused() {
    on(&[2]).seeds(2).passes(async |world| {
        let grid = Grid::builder("box", [4; 3]).build(&world)?;
        let (u, marks) = (grid.field("u").build()?, grid.field("marks").build()?);
        let kernel = Relax { u, marks, offsets: [[0, 1, 0], [1, -1, 0]], count: Reduction::new() };
        assert_fails(grid.apply(&kernel).colour(0).await, ErrorKind::Invalid, &["\"u\"", "[1, -1, 0]", "same step"]);
        assert_fails(grid.apply(&kernel).every([0; 3], [2, 1, 2]).await, ErrorKind::Invalid, &["[0, 1, 0]"]);
        assert_fails(grid.apply(&kernel).every([0; 3], [2, 0, 3]).await, ErrorKind::Invalid, &["[2, 0, 3]", "1 or 2"]);
        Ok(grid.apply(&kernel).every([0; 3], [1, 2, 1]).await?)
    });
}
