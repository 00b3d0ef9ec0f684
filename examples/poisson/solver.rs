//! Conjugate gradients, in three kernels an iteration. Each dot product is reduced by the kernel that makes its terms.

use ranktor::prelude::*;

/// `u` is the solution, `r` the residual, `p` the direction of search and `q` the operator applied to it.
pub struct Fields {
    pub wall: Field<u8, 3>,
    pub u: Field<f64, 3>,
    pub r: Field<f64, 3>,
    p: Field<f64, 3>,
    q: Field<f64, 3>,
}

impl Fields {
    /// The default boundary condition, a fixed value of zero, is the one that this problem needs.
    pub fn new(grid: &Grid<3>) -> ranktor::Result<Self> {
        let field = |name| grid.field(name).build();
        Ok(Self { wall: grid.field("wall").build()?, u: field("u")?, r: field("r")?, p: field("p")?, q: field("q")? })
    }
}

const HERE: [isize; 3] = [0; 3];

/// Clears the source on walls, and divides it by `scale`.
struct Prepare {
    wall: Field<u8, 3>,
    r: Field<f64, 3>,
    scale: f64,
    largest: Reduction<f64>,
}

impl Kernel<3> for Prepare {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        let r = c.get(&self.wall, HERE).eq(0).select(c.get(&self.r, HERE) / self.scale, 0.0);
        c.set(&self.r, r);
        c.reduce(&self.largest, Max(r.abs()));
    }
}

/// Updates the search direction.
struct UpdateDirection {
    r: Field<f64, 3>,
    p: Field<f64, 3>,
    beta: f64,
}

impl Kernel<3> for UpdateDirection {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        c.set(&self.p, c.get(&self.r, HERE) + self.beta * c.get(&self.p, HERE));
    }
}

struct Laplace {
    wall: Field<u8, 3>,
    p: Field<f64, 3>,
    q: Field<f64, 3>,
    pq: Reduction<f64>,
}

impl Kernel<3> for Laplace {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        let p = |offset| c.get(&self.p, offset);
        let here = p(HERE);
        let around = p([-1, 0, 0]) + p([1, 0, 0]) + p([0, -1, 0]) + p([0, 1, 0]) + p([0, 0, -1]) + p([0, 0, 1]);
        let q = c.get(&self.wall, HERE).eq(0).select(6.0 * here - around, 0.0);
        c.set(&self.q, q);
        c.reduce(&self.pq, Sum(here * q));
    }
}

struct Advance {
    u: Field<f64, 3>,
    r: Field<f64, 3>,
    p: Field<f64, 3>,
    q: Field<f64, 3>,
    alpha: f64,
    scale: f64,
    rr: Reduction<f64>,
}

impl Kernel<3> for Advance {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        let r = c.get(&self.r, HERE) - self.alpha * c.get(&self.q, HERE);
        c.set(&self.u, c.get(&self.u, HERE) + self.alpha * self.scale * c.get(&self.p, HERE));
        c.set(&self.r, r);
        c.reduce(&self.rr, Sum(r * r));
    }
}

/// Solves for the source in `r`, and calls `watch` with each relative residual. Returns the number of iterations and
/// the last residual, or `None` if the source is not finite.
pub async fn solve(fields: &Fields, tolerance: f64, watch: impl Fn(f64)) -> ranktor::Result<Option<(usize, f64)>> {
    let Fields { wall, u, r, p, q } = fields;
    let grid = fields.u.grid();
    // With the source scaled to at most 1, no square overflows or underflows.
    let prepare = Prepare { wall: wall.clone(), r: r.clone(), scale: 1.0, largest: Reduction::new() };
    grid.apply(&prepare).await?;
    let scale = prepare.largest.get();
    if scale == 0.0 || !scale.is_finite() {
        return Ok(scale.is_finite().then_some((0, 0.0)));
    }
    grid.apply(&Prepare { scale, ..prepare }).await?;

    let mut turn = UpdateDirection { r: r.clone(), p: p.clone(), beta: 0.0 };
    let laplace = Laplace { wall: wall.clone(), p: p.clone(), q: q.clone(), pq: Reduction::new() };
    let u = u.clone();
    let r = r.clone();
    let p = p.clone();
    let q = q.clone();
    let mut advance = Advance { u, r, p, q, alpha: 0.0, scale, rr: Reduction::new() };
    let first = turn.r.dot(&turn.r).await?;
    let mut rr = first;
    let mut iterations = 0;
    while (rr / first).sqrt() > tolerance {
        grid.apply(&turn).await?;
        grid.apply(&laplace).await?;
        advance.alpha = rr / laplace.pq.get();
        grid.apply(&advance).await?;
        turn.beta = advance.rr.get() / rr;
        rr = advance.rr.get();
        iterations += 1;
        watch((rr / first).sqrt());
    }
    Ok(Some((iterations, (rr / first).sqrt())))
}
