//! Deposit and gather, and the `plasma` example's fields.

#[path = "../../examples/plasma/yee.rs"]
#[allow(dead_code)]
mod yee;

use std::f64::consts::TAU;

use ranktor::ndarray::Array2;
use ranktor::prelude::*;

use crate::common::dice::Dice;
use crate::common::{assert_fails, on};

#[test]
fn deposit_and_gather_equal_serial_linear_weights() {
    on(&[1, 6]).seeds(40).passes(async |world| {
        let dice = &mut Dice::of(&world);
        let size = [1 + dice.below(7), 1 + dice.below(7)];
        let within = [0, 1].map(|_| dice.below(3) as f64 / 2.0);
        let grid = Grid::builder("torus", size).periodic([true; 2]).build(&world)?;
        let field = grid.field::<f64>("u").build()?;
        let mut set = Particles::builder("dust", [-1.0..2.0, 0.0..0.7]).grid(&grid).build(&world)?;
        let mut all = Vec::from_iter((0..30).map(|_| [dice.between(-1.0, 2.0), dice.between(0.0, 0.7)]));
        all.extend([[-1.0, 0.0], [2.0, 0.7].map(f64::next_down)]);
        for (id, &position) in (0..).zip(&all).filter(|_| world.rank() == 0) {
            set.push_with_id(id, position)?;
        }
        set.migrate().await?;
        let points = |[x, y]: [f64; 2]| {
            let at = [(x + 1.0) / 3.0 * size[0] as f64 - within[0], y / 0.7 * size[1] as f64 - within[1]];
            let along = |axis: usize, step: f64| {
                let point = at[axis].floor() + step;
                (point.rem_euclid(size[axis] as f64) as usize, 1.0 - (point - at[axis]).abs())
            };
            [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]
                .map(|[i, j]| ([along(0, i).0, along(1, j).0], along(0, i).1 * along(1, j).1))
        };
        let mut due = Array2::<f64>::zeros(size);
        let ids = set.ids().owned()?.to_vec();
        // The second adds to the first, whatever a gather has left in the halo.
        for _ in 0..2 {
            (0..).zip(&all).for_each(|(id, &at)| {
                points(at).into_iter().for_each(|(cell, weight)| due[cell] += f64::from(id) * weight)
            });
            set.deposit(&field, within, |row| ids[row] as f64).await?;
            let [rows, columns] = grid.block();
            assert!(
                field
                    .owned()
                    .await?
                    .indexed_iter()
                    .all(|((i, j), cell)| (cell - due[[rows.start + i, columns.start + j]]).abs() < 1e-9)
            );
            let mut values = Vec::new();
            set.gather(&field, within, |row, value| values.push((ids[row], value))).await?;
            let at =
                |id: u64| points(all[id as usize]).into_iter().map(|(cell, weight)| weight * due[cell]).sum::<f64>();
            assert!(values.len() == ids.len() && values.into_iter().all(|(id, value)| (value - at(id)).abs() < 1e-9));
        }
        Ok(())
    });
}

#[test]
fn a_field_of_another_grid_or_a_particle_beyond_the_halo_is_named() {
    on(&[1]).seeds(1).passes(async |world| {
        let [grid, other] = [8, 9].map(|cells| Grid::builder(&cells.to_string(), [cells]).build(&world).unwrap());
        let u = grid.field::<f32>("u").build()?;
        let v = other.field::<f32>("v").build()?;
        let mut set = Particles::builder("dust", [0.0..8.0]).grid(&grid).build(&world)?;
        set.push_with_id(7, [8.5])?;
        assert_fails(set.deposit(&v, [0.5], |_| 1.0).await, ErrorKind::Invalid, &["not on the grid", "\"v\""]);
        assert_fails(set.gather(&u, [0.0], |_, _| {}).await, ErrorKind::Invalid, &["id 7", "[8.5]", "migrate"]);
        assert_fails(set.gather(&u, [1.5], |_, _| {}).await, ErrorKind::Invalid, &["[1.5]"]);
        assert_fails(set.balance(|_| 1.0).await, ErrorKind::Invalid, &["grid"]);

        // Its cell's number rounds to more than there are.
        let grid = Grid::builder("fine", [50]).build(&world)?;
        let u = grid.field::<f64>("u").build()?;
        let mut set = Particles::builder("hair", [-5.5..5.5]).grid(&grid).build(&world)?;
        set.push([5.5_f64.next_down()])?;
        set.deposit(&u, [0.0], |_| 1.0).await?;
        assert_eq!(u.read().await?[51], 1.0);
        Ok(())
    });
}

#[test]
fn a_light_wave_in_vacuum_follows_the_yee_dispersion() {
    on(&[3]).seeds(2).passes(async |world| {
        let size = [12, 9];
        let modes = [3.0, 1.0];
        let dx = 0.1;
        let steps = 40;
        let fields = yee::Fields::new(&Grid::builder("box", size).periodic([true; 2]).build(&world)?, dx)?;
        let turns = [0, 1].map(|axis| TAU * modes[axis] / size[axis] as f64);
        let wave = |[i, j]: [usize; 2]| (turns[0] * i as f64 + turns[1] * j as f64).cos();
        fields.b.fill(wave).await?;
        for _ in 0..steps {
            fields.step().await?;
        }
        // The phase of one step. That of true light would be 0.07 radians more, and 2.8 more in all.
        let phase = 2.0 * (fields.dt / dx * (turns[0] / 2.0).sin().hypot((turns[1] / 2.0).sin())).asin();
        let [rows, columns] = fields.b.grid().block();
        let amplitude = (phase * f64::from(steps)).cos();
        let errors = fields.b.owned().await?;
        assert!(
            errors
                .indexed_iter()
                .all(|((i, j), b)| (b - amplitude * wave([rows.start + i, columns.start + j])).abs() < 1e-12)
        );
        Ok(())
    });
}
