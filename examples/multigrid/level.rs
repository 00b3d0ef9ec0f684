//! One level of the hierarchy, its kernels, and the V-cycle.
//!
//! A level has n x n inner points, 1 / (n + 1) apart. Its odd points are those of the next coarser level.

use ranktor::prelude::*;

type Plane = Field<f64, 2>;

/// Clones share the fields.
#[derive(Clone)]
pub struct Level {
    pub spacing: f64,
    pub u: Plane,
    pub f: Plane,
    k: Plane,
    residual: Plane,
    blurred: Plane,
    /// The coarser level's correction, at the odd points. The other points stay zero.
    correction: Plane,
}

impl Level {
    /// Builds the levels, from the finest to the one with a single point.
    pub async fn all(world: &World, depth: u32, k: fn(f64, f64) -> f64) -> ranktor::Result<Vec<Self>> {
        let mut levels: Vec<Self> = Vec::new();
        for n in (1..=depth).rev().map(|level| (1 << level) - 1) {
            let mut grid = Grid::builder(&format!("level {n}"), [n, n]);
            // With the finer level's cuts halved, copies between the two levels need no communication.
            if let Some(finer) = levels.last() {
                grid = grid.cuts(finer.u.grid().cuts().map(|cuts| cuts.iter().map(|cut| cut / 2).collect()));
            }
            levels.push(Self::new(&grid.build(world)?, k).await?);
        }
        Ok(levels)
    }

    async fn new(grid: &Grid<2>, coefficient: fn(f64, f64) -> f64) -> ranktor::Result<Self> {
        let spacing = 1.0 / (grid.size()[0] + 1) as f64;
        let k = grid.field("k").edges(Edge::User).build()?;
        let at = |[i, j]: [isize; 2]| coefficient((i + 1) as f64 * spacing, (j + 1) as f64 * spacing);
        k.fill(|index| at(index.map(usize::cast_signed))).await?;
        k.fill_edges(at).await?;
        let [u, f, residual, blurred, correction] =
            ["u", "f", "residual", "blurred", "correction"].map(|name| grid.field(name).build());
        Ok(Self { spacing, u: u?, f: f?, k, residual: residual?, blurred: blurred?, correction: correction? })
    }

    /// This point's residual, and its entry on the matrix's diagonal.
    #[inline(always)]
    fn defect<C: Cell<2>>(&self, c: &C) -> [Value<f64, C::Lanes>; 2] {
        let u = c.get(&self.u, [0, 0]);
        let k = c.get(&self.k, [0, 0]);
        let mut residual = c.get(&self.f, [0, 0]);
        let mut diagonal = Value::from(0.0);
        unrolled!(side in [[-1, 0], [1, 0], [0, -1], [0, 1]] {
            let face = (k + c.get(&self.k, side)) * (0.5 / (self.spacing * self.spacing));
            residual += face * (c.get(&self.u, side) - u);
            diagonal += face;
        });
        [residual, diagonal]
    }

    pub async fn residual_norm(&self) -> ranktor::Result<f64> {
        self.u.grid().apply(&Residual(self.clone())).await?;
        Ok(self.spacing * self.residual.dot(&self.residual).await?.sqrt())
    }
}

/// Applies the weights [1 2 1] x [1 2 1] / 16. That is full-weighting restriction, and times 4 bilinear interpolation.
#[inline(always)]
fn blur<C: Cell<2>>(c: &C, field: &Plane) -> Value<f64, C::Lanes> {
    let mut sum = Value::from(0.0);
    unrolled!((i, weight) in [(-1, 1.0), (0, 2.0), (1, 1.0)] {
        sum += weight * (c.get(field, [i, -1]) + 2.0 * c.get(field, [i, 0]) + c.get(field, [i, 1]));
    });
    sum / 16.0
}

/// Gauss-Seidel on the red points in even steps, and on the black ones in odd steps.
struct Relax(Level);

impl Kernel<2> for Relax {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let [i, j] = c.index();
        let u = c.get(&self.0.u, [0, 0]);
        let [residual, diagonal] = self.0.defect(c);
        c.set(&self.0.u, ((i + j + c.step()) & 1).eq(0).select(u + residual / diagonal, u));
    }
}

struct Residual(Level);

impl Kernel<2> for Residual {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        c.set(&self.0.residual, self.0.defect(c)[0]);
    }
}

struct Restrict(Level);

impl Kernel<2> for Restrict {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        c.set(&self.0.blurred, blur(c, &self.0.residual));
    }
}

struct Correct(Level);

impl Kernel<2> for Correct {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        c.set(&self.0.u, c.get(&self.0.u, [0, 0]) + 4.0 * blur(c, &self.0.correction));
    }
}

/// Runs one V-cycle. A single sweep solves the coarsest level.
pub async fn v_cycle(levels: &[Level]) -> ranktor::Result<()> {
    let fine = &levels[0];
    let grid = levels[0].u.grid();
    grid.iterate(&Relax(fine.clone()), 2).await?;
    let Some(coarse) = levels.get(1) else { return Ok(()) };
    grid.apply(&Residual(fine.clone())).await?;
    grid.apply(&Restrict(fine.clone())).await?;
    coarse.f.copy_from(&fine.blurred).taking([1, 1], [2, 2]).await?;
    coarse.u.clear().await?;
    Box::pin(v_cycle(&levels[1..])).await?;
    fine.correction.copy_from(&coarse.u).placing([1, 1], [2, 2]).await?;
    grid.apply(&Correct(fine.clone())).await?;
    grid.iterate(&Relax(fine.clone()), 2).await
}
