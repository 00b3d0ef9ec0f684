//! The operator, and its solve.

use ranktor::prelude::*;
use ranktor::{ConjugateGradient, Convergence, LinearOperator, Multigrid, Obstacle};

use crate::flags::{Flags, Preconditioning};

const HERE: [isize; 3] = [0; 3];

/// A cell on a wall has the equation u = 0. Such cells stay zero, so their neighbours need not leave them out.
#[derive(Clone)]
struct Laplace {
    wall: Field<u8, 3>,
}

impl LinearOperator<f64, 3> for Laplace {
    #[inline(always)]
    fn apply<C: Cell<3>>(&self, c: &C, u: &Field<f64, 3>) -> Value<f64, C::Lanes> {
        let u = |offset| c.get(u, offset);
        let around = u([-1, 0, 0]) + u([1, 0, 0]) + u([0, -1, 0]) + u([0, 1, 0]) + u([0, 0, -1]) + u([0, 0, 1]);
        c.get(&self.wall, HERE).eq(0).select(6.0 * u(HERE) - around, u(HERE))
    }
}

/// The source, which as a kernel clears itself on the walls.
pub struct Source {
    pub f: Field<f64, 3>,
    pub wall: Field<u8, 3>,
}

impl Kernel<3> for Source {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        c.set(&self.f, c.get(&self.wall, HERE).eq(0).select(c.get(&self.f, HERE), 0.0));
    }
}

/// The default boundary condition of `u`, a fixed value of zero, is the one that this problem needs.
pub async fn solve(
    u: &Field<f64, 3>,
    source: &Source,
    flags: &Flags,
    watch: impl Fn(Convergence) + 'static,
) -> ranktor::Result<Convergence> {
    u.grid().apply(source).await?;
    let laplace = Laplace { wall: source.wall.clone() };
    let solver = ConjugateGradient::new(&laplace).tolerance(flags.tolerance).watch(watch);
    match flags.preconditioner {
        Preconditioning::None => solver.solve(u, &source.f).await,
        Preconditioning::Multigrid => {
            let multigrid = Multigrid::builder(u).obstacles(&source.wall, Obstacle::Fixed).build()?;
            solver.preconditioner(&multigrid).solve(u, &source.f).await
        }
    }
}
