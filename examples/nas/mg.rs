//! MG: V-cycles for Poisson's equation in a periodic cube, with stencils of 27 points.
//!
//! A coarse cell lies where the fine cell with twice its index plus one does.

use std::time::Instant;

use ranktor::prelude::*;

use crate::common::progress::Progress;
use crate::random::{numbers_from, row_starts};

type Cube = Field<f64, 3>;

const HERE: [isize; 3] = [0; 3];

/// Returns a cell's value, and the sums over its neighbours across faces, edges and corners.
#[inline(always)]
fn shells<L: Lanes>(at: impl Fn([isize; 3]) -> Value<f64, L>) -> [Value<f64, L>; 4] {
    let mut planes = [[Value::from(0.0); 3]; 3];
    unrolled!((plane, z) in [(0, -1), (1, 0), (2, 1)] {
        let sides = (at([-1, 0, z]) + at([1, 0, z])) + (at([0, -1, z]) + at([0, 1, z]));
        let corners = (at([-1, -1, z]) + at([-1, 1, z])) + (at([1, -1, z]) + at([1, 1, z]));
        planes[plane] = [at([0, 0, z]), sides, corners];
    });
    let [below, own, above] = planes;
    [own[0], own[1] + (below[0] + above[0]), own[2] + (below[1] + above[1]), below[2] + above[2]]
}

#[derive(Clone)]
struct Level {
    u: Cube,
    /// On all levels but the finest, the residual replaces the right-hand side.
    rhs: Cube,
    residual: Cube,
}

struct Residual(Level);

impl Kernel<3> for Residual {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        let [own, _, edges, corners] = shells(
            #[inline(always)]
            |offset| c.get(&self.0.u, offset),
        );
        let laplacian = -8.0 / 3.0 * own + 1.0 / 6.0 * edges + 1.0 / 12.0 * corners;
        c.set(&self.0.residual, c.get(&self.0.rhs, HERE) - laplacian);
    }
}

struct Smooth(Level);

impl Kernel<3> for Smooth {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        let [own, faces, edges, _] = shells(
            #[inline(always)]
            |offset| c.get(&self.0.residual, offset),
        );
        c.set(&self.0.u, c.get(&self.0.u, HERE) + (-3.0 / 8.0 * own + 1.0 / 32.0 * faces - 1.0 / 64.0 * edges));
    }
}

/// Restricts the residual, and starts the coarse level's correction at zero.
struct Restrict {
    fine: Cube,
    coarse: Level,
}

impl Kernel<3> for Restrict {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        let [own, faces, edges, corners] = shells(
            #[inline(always)]
            |[x, y, z]| c.get_fine(&self.fine, [x + 1, y + 1, z + 1]),
        );
        c.set(&self.coarse.rhs, 0.5 * own + 0.25 * faces + 0.125 * edges + 0.0625 * corners);
        c.set(&self.coarse.u, 0.0);
    }
}

/// Adds the trilinear interpolation of the coarse level's correction.
struct Interpolate {
    coarse: Cube,
    fine: Cube,
}

/// Returns twice the interpolation along one axis. A cell with an even index lies between two coarse ones.
#[inline(always)]
fn pair<C: Cell<3>>(
    c: &C,
    axis: usize,
    below: Value<f64, C::Lanes>,
    own: Value<f64, C::Lanes>,
) -> Value<f64, C::Lanes> {
    own + (c.index()[axis] & 1).eq(0).select(below, own)
}

impl Kernel<3> for Interpolate {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        let mut rows = [Value::from(0.0); 4];
        unrolled!((row, x, y) in [(0, -1, -1), (1, -1, 0), (2, 0, -1), (3, 0, 0)] {
            rows[row] = pair(c, 2, c.get_coarse(&self.coarse, [x, y, -1]), c.get_coarse(&self.coarse, [x, y, 0]));
        });
        let sum = pair(c, 0, pair(c, 1, rows[0], rows[1]), pair(c, 1, rows[2], rows[3]));
        c.set(&self.fine, c.get(&self.fine, HERE) + 0.125 * sum);
    }
}

/// Builds the levels, from the finest to the one with 2 cells along each axis.
fn levels(world: &World, size: usize) -> ranktor::Result<Vec<Level>> {
    let mut grid = Grid::builder("cube", [size; 3]).periodic([true; 3]).build(world)?;
    let [u, rhs, residual] = grid.field("field").build_array()?;
    let mut levels = vec![Level { u, rhs, residual }];
    while grid.size()[0] > 2 {
        grid = grid.coarsen(&format!("level {}", levels.len()))?;
        let [u, rhs] = grid.field("field").build_array()?;
        levels.push(Level { u, residual: rhs.clone(), rhs });
    }
    Ok(levels)
}

async fn v_cycle(levels: &[Level]) -> ranktor::Result<()> {
    for [fine, coarse] in levels.array_windows() {
        coarse.u.grid().apply(&Restrict { fine: fine.residual.clone(), coarse: coarse.clone() }).await?;
    }
    let coarsest = &levels[levels.len() - 1];
    coarsest.u.grid().apply(&Smooth(coarsest.clone())).await?;
    for [fine, coarse] in levels.array_windows().rev() {
        let grid = fine.u.grid();
        grid.apply(&Interpolate { coarse: coarse.u.clone(), fine: fine.u.clone() }).await?;
        grid.apply(&Residual(fine.clone())).await?;
        grid.apply(&Smooth(fine.clone())).await?;
    }
    Ok(())
}

/// Puts a charge of -1 in the cells with the 10 smallest random numbers, and of 1 in those with the 10 largest.
async fn place_charges(world: &World, rhs: &Cube, seed: u64) -> ranktor::Result<()> {
    fn extremes(mut cells: Vec<(f64, usize)>) -> Vec<(f64, usize)> {
        cells.sort_by(|one, other| one.0.total_cmp(&other.0));
        cells.drain(10.min(cells.len())..cells.len().saturating_sub(10).max(10.min(cells.len())));
        cells
    }
    let grid = rhs.grid();
    let mut own: Vec<(f64, usize)> = Vec::new();
    for start in row_starts(&grid) {
        let mut random = numbers_from(seed, start);
        let ordinary = if own.len() == 20 { own[9].0..own[10].0 } else { 0.0..0.0 };
        let row = (start..start + grid.block()[2].len()).map(|cell| (random(), cell));
        own.extend(row.filter(|(number, _)| !ordinary.contains(number)));
        own = extremes(own);
    }
    let charges = world.all_reduce(own, |one, other| extremes([one, other].concat())).await?;
    let [_, height, width] = grid.size();
    let charge = |cell: usize| {
        charges.iter().position(|charge| charge.1 == cell).map_or(0.0, |it| if it < 10 { -1.0 } else { 1.0 })
    };
    rhs.fill(|[x, y, z]| charge((x * height + y) * width + z)).await
}

/// Returns the root mean square of the last residual, and the seconds that the benchmark counts.
pub async fn run(
    world: &World,
    size: usize,
    steps: usize,
    seed: u64,
    progress: &Progress,
) -> ranktor::Result<(f64, f64)> {
    let levels = levels(world, size)?;
    let finest = &levels[0];
    let grid = finest.u.grid();
    // As in the original, one cycle touches all memory before the clock starts.
    v_cycle(&levels).await?;
    finest.u.clear().await?;
    place_charges(world, &finest.rhs, seed).await?;
    world.barrier().await?;

    let start = Instant::now();
    grid.apply(&Residual(finest.clone())).await?;
    for step in 1..=steps {
        v_cycle(&levels).await?;
        grid.apply(&Residual(finest.clone())).await?;
        progress.reach(step as f64 / steps as f64);
    }
    let square = finest.residual.dot(&finest.residual).await?;
    Ok(((square / (size as f64).powi(3)).sqrt(), start.elapsed().as_secs_f64()))
}
