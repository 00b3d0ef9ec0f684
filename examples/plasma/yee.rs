//! Maxwell's equations on Yee's staggered grid, for the fields that electrons in a plane make: Ex, Ey and Bz.

use ranktor::Result;
use ranktor::prelude::*;

/// The fields are staggered so that the charge lies at the corner of a cell. A current lies where its electric field
/// does.
#[derive(Clone)]
pub struct Fields {
    pub e: [Field<f64, 2>; 2],
    pub b: Field<f64, 2>,
    pub current: [Field<f64, 2>; 2],
    pub dx: f64,
    pub dt: f64,
}

/// Advances the magnetic field by half a step.
struct Faraday(Fields);

impl Kernel<2> for Faraday {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let Fields { e: [ex, ey], b, dx, dt, .. } = &self.0;
        let curl = (c.get(ey, [1, 0]) - c.get(ey, [0, 0])) - (c.get(ex, [0, 1]) - c.get(ex, [0, 0]));
        c.set(b, c.get(b, [0, 0]) - dt / dx / 2.0 * curl);
    }
}

struct Ampere(Fields);

impl Kernel<2> for Ampere {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let Fields { e: [ex, ey], b, current: [jx, jy], dx, dt } = &self.0;
        let curl = [c.get(b, [0, 0]) - c.get(b, [0, -1]), c.get(b, [-1, 0]) - c.get(b, [0, 0])];
        c.set(ex, c.get(ex, [0, 0]) + dt / dx * curl[0] - *dt * c.get(jx, [0, 0]));
        c.set(ey, c.get(ey, [0, 0]) + dt / dx * curl[1] - *dt * c.get(jy, [0, 0]));
    }
}

struct Gauss<'a>(&'a Fields, &'a Field<f64, 2>, Reduction<f64>);

impl Kernel<2> for Gauss<'_> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let Self(Fields { e: [ex, ey], dx, .. }, charge, largest) = self;
        let outflow = (c.get(ex, [0, 0]) - c.get(ex, [-1, 0])) + (c.get(ey, [0, 0]) - c.get(ey, [0, -1]));
        c.reduce(largest, Max((outflow / *dx - c.get(*charge, [0, 0])).abs()));
    }
}

impl Fields {
    /// Creates fields of zeros. The halo is 2 wide, because an electron's current reaches two cells beyond the one that
    /// it starts in.
    pub fn new(grid: &Grid<2>, dx: f64) -> Result<Self> {
        let field = |name, staggered| grid.field(name).halo(2).staggered(staggered).build();
        let e = [field("ex", [false, true])?, field("ey", [true, false])?];
        let current = [field("jx", [false, true])?, field("jy", [true, false])?];
        Ok(Self { e, b: field("bz", [false; 2])?, current, dx, dt: 0.95 * dx / 2_f64.sqrt() })
    }

    pub async fn step(&self) -> Result<()> {
        let grid = self.b.grid();
        let faraday = Faraday(self.clone());
        grid.apply(&faraday).await?;
        grid.apply(&Ampere(self.clone())).await?;
        grid.apply(&faraday).await
    }

    pub async fn energy(&self) -> Result<f64> {
        let mut squares = 0.0;
        for field in self.e.iter().chain([&self.b]) {
            squares += field.dot(field).await?;
        }
        Ok(squares / 2.0 * self.dx * self.dx)
    }

    /// The largest |div E - rho|.
    pub async fn gauss_error(&self, charge: &Field<f64, 2>) -> Result<f64> {
        let gauss = Gauss(self, charge, Reduction::new());
        self.b.grid().apply(&gauss).await.map(|()| gauss.2.get())
    }
}
