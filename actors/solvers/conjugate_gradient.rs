//! Conjugate gradients for an operator of the user's.

use std::array::from_fn;
use std::rc::Rc;

use tokio::sync::Mutex;

use super::iteration::{Iteration, WorkFields};
use super::operator::{LinearOperator, Preconditioner, System, real};
use super::stopping::{Convergence, Stopping, epsilon, stopping_options};
use super::vector_kernels::{Largest, Product};
use crate::actors::grid::{Edge, Field, Side};
use crate::actors::kernel::{Cell, Element, Float, Kernel, Mask, RandomStream, Reduction, Value};
use crate::base::{Result, ensure};

/// Solves a linear system whose matrix is a stencil, with the same iterations and bits on any ranks and device.
///
/// The solver keeps up to six fields like the unknown from one solve to the next.
///
/// ```
/// use ranktor::prelude::*;
/// use ranktor::{ConjugateGradient, LinearOperator};
///
/// #[derive(Clone)]
/// struct Bending;
///
/// impl LinearOperator<f64, 1> for Bending {
///     #[inline(always)]
///     fn apply<C: Cell<1>>(&self, c: &C, x: &Field<f64, 1>) -> Value<f64, C::Lanes> {
///         2.0 * c.get(x, [0]) - c.get(x, [-1]) - c.get(x, [1])
///     }
/// }
///
/// ranktor::run(async |world| {
///     let grid = Grid::builder("string", [9]).build(&world)?;
///     let [x, b] = grid.field::<f64>("u").build_array()?;
///     b.fill(|_| 2.0).await?;
///     let report = ConjugateGradient::new(&Bending).solve(&x, &b).await?;
///     assert!(report.iterations == 5 && (x.max().await? - 25.0).abs() < 1e-9);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[must_use]
pub struct ConjugateGradient<'a, T, const D: usize, O, P = ()> {
    operator: &'a O,
    preconditioner: Option<&'a P>,
    stopping: Stopping,
    /// The lock keeps two solves from sharing the fields.
    kept: Mutex<Option<Kept<T, D>>>,
}

struct Kept<T, const D: usize> {
    /// The fingerprint of the unknown that the fields are modelled on.
    model: u64,
    fields: WorkFields<T, D>,
    /// Zeros with the unknown's boundary values, unless those are zero too.
    boundary: Option<Field<T, D>>,
    _number: Rc<usize>,
}

impl<'a, T: Float, O: LinearOperator<T, D>, const D: usize> ConjugateGradient<'a, T, D, O> {
    /// Creates a solver with no preconditioner.
    pub fn new(operator: &'a O) -> Self {
        Self { operator, preconditioner: None, stopping: Stopping::new::<T>(), kept: Mutex::default() }
    }
}

impl<'a, T: Float, O: LinearOperator<T, D>, P: Preconditioner<T, D>, const D: usize> ConjugateGradient<'a, T, D, O, P> {
    /// Sets the preconditioner, such as a [`Multigrid`](crate::Multigrid) for a similar operator.
    pub fn preconditioner<Q: Preconditioner<T, D>>(self, preconditioner: &'a Q) -> ConjugateGradient<'a, T, D, O, Q> {
        let Self { operator, stopping, kept, .. } = self;
        ConjugateGradient { operator, preconditioner: Some(preconditioner), stopping, kept }
    }

    stopping_options!("1,000, plus 20 for each cell along each axis");

    /// Solves for `x`, which holds the first guess and has the boundary conditions. Every rank awaits this. Solves
    /// on one grid run in the order of their calls.
    ///
    /// If the operator gives zero for a constant, the solution has a mean of zero. The errors have the kinds
    /// [`NotFinite`](crate::ErrorKind::NotFinite), [`Incompatible`](crate::ErrorKind::Incompatible) and
    /// [`NotConverged`](crate::ErrorKind::NotConverged), and leave `x` unchanged.
    pub async fn solve(&self, x: &Field<T, D>, b: &Field<T, D>) -> Result<Convergence> {
        // The number is taken now, since the ranks reach the end of an earlier solve at different points of the
        // program.
        let model = x.state.description.fingerprint;
        let has_fields = self.kept.try_lock().is_ok_and(|kept| kept.as_ref().is_some_and(|kept| kept.model == model));
        let number = (!has_fields).then(|| x.grid().unused_number());
        x.state.grid.solves.run(Box::pin(self.solve_alone(x, b, number))).await
    }

    async fn solve_alone(&self, x: &Field<T, D>, b: &Field<T, D>, number: Option<Rc<usize>>) -> Result<Convergence> {
        let label = format!("conjugate gradients for {x:?}");
        self.stopping.check(&label)?;
        check_alike(&label, x, b)?;
        let mut kept = self.kept.lock().await;
        let model = x.state.description.fingerprint;
        let reused = kept.take().filter(|kept| kept.model == model);
        let Kept { fields, boundary, .. } = kept.insert(reused.map_or_else(|| Kept::new(x, number), Ok)?);
        let system = Interior::new(self.operator.clone(), x);
        let is_singular = is_singular(&system, fields).await?;
        fields.solution.copy_from(x).await?;
        if let Some(boundary) = boundary {
            boundary.copy_user_edges(x).await?;
        }
        let kernel = MoveBoundaryValues {
            system: system.clone(),
            boundary: boundary.clone(),
            b: b.clone(),
            rhs: fields.rhs.clone(),
        };
        x.grid().apply(&kernel).await?;
        if let Some(preconditioner) = self.preconditioner {
            preconditioner.prepare().await?;
        }
        let most = 1000 + 20 * x.size().iter().sum::<usize>();
        let Self { preconditioner, ref stopping, .. } = *self;
        Iteration { label, fields, system: &system, preconditioner, stopping, most, is_singular }.solve(x).await
    }
}

/// Checks that two fields have their values at the same points.
pub(super) fn check_alike<T: Float, U: Element, const D: usize>(
    label: &str,
    one: &Field<T, D>,
    other: &Field<U, D>,
) -> Result<()> {
    let is_alike = Rc::ptr_eq(&one.state.grid, &other.state.grid) && one.within() == other.within();
    ensure!(is_alike, Invalid, "{label}: {other:?} must have the same grid and staggering");
    Ok(())
}

impl<T: Float, const D: usize> Kept<T, D> {
    fn new(x: &Field<T, D>, number: Option<Rc<usize>>) -> Result<Self> {
        let number = number.unwrap_or_else(|| x.grid().unused_number());
        let build = |name: &str, change: fn(Edge<f64>) -> Edge<f64>| {
            let name = format!("{name} of solver {number}");
            let mut builder = x.grid().field(&name).staggered(x.within().map(|within| within == 0.0));
            for (axis, side) in itertools::iproduct!(0..D, [Side::Low, Side::High]) {
                builder = builder.halo_at(axis, side, x.halo()[axis][side as usize]);
                if let Some(edges) = x.edges(axis) {
                    builder = builder.edge(axis, side, change(edges[side as usize]).map(real));
                }
            }
            builder.build()
        };
        let has_values = (0..D).filter_map(|axis| x.edges(axis)).flatten().any(|edge| edge != homogeneous(edge));
        let boundary = has_values.then(|| build("boundary values", |edge| edge)).transpose()?;
        let fields = WorkFields::new(|name| build(name, homogeneous))?;
        Ok(Self { model: x.state.description.fingerprint, fields, boundary, _number: number })
    }
}

/// Returns the same kind of boundary condition, with a value of zero.
fn homogeneous(edge: Edge<f64>) -> Edge<f64> {
    if edge == Edge::User { Edge::Fixed(0.0) } else { edge.map(|_| 0.0) }
}

/// The user's operator without the faces on Dirichlet walls, whose values are given.
#[derive(Clone)]
struct Interior<O, const D: usize> {
    operator: O,
    /// The first and the last index of the unknowns along each axis, if some faces are given.
    unknowns: Option<[[i64; 2]; D]>,
}

impl<O, const D: usize> Interior<O, D> {
    fn new<T: Float>(operator: O, x: &Field<T, D>) -> Self {
        let range = |axis: usize| {
            let edges = x.edges(axis).filter(|_| x.within()[axis] == 0.0);
            let [low, high] = edges.map_or([0; 2], |edges| edges.map(|edge| matches!(edge, Edge::Dirichlet(_)).into()));
            [low, x.size()[axis] as i64 - 1 - high]
        };
        Self { operator, unknowns: x.state.description.sets_wall_faces().then(|| from_fn(range)) }
    }
}

impl<T: Float, O: LinearOperator<T, D>, const D: usize> LinearOperator<T, D> for Interior<O, D> {
    #[inline(always)]
    fn apply<C: Cell<D>>(&self, c: &C, x: &Field<T, D>) -> Value<T, C::Lanes> {
        self.is_unknown(c).select(self.operator.apply(c, x), T::ZERO)
    }
}

impl<T: Float, O: LinearOperator<T, D>, const D: usize> System<T, D> for Interior<O, D> {
    #[inline(always)]
    fn is_unknown<C: Cell<D>>(&self, c: &C) -> Mask<C::Lanes> {
        let mut is_unknown = Value::from(0_i64).eq(0);
        if let Some(unknowns) = &self.unknowns {
            let index = c.index();
            for axis in 0..D {
                is_unknown = is_unknown & index[axis].ge(unknowns[axis][0]) & index[axis].le(unknowns[axis][1]);
            }
        }
        is_unknown
    }
}

/// Subtracts from the right-hand side what the operator makes of the boundary values alone.
struct MoveBoundaryValues<T, S, const D: usize> {
    system: S,
    boundary: Option<Field<T, D>>,
    b: Field<T, D>,
    rhs: Field<T, D>,
}

impl<T: Float, S: System<T, D>, const D: usize> Kernel<D> for MoveBoundaryValues<T, S, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let mut rhs = c.get(&self.b, [0; D]);
        if let Some(boundary) = &self.boundary {
            rhs -= self.system.apply(c, boundary);
        }
        c.set(&self.rhs, self.system.is_unknown(c).select(rhs, T::ZERO));
    }
}

/// Sets a field to ones, or to random signs.
struct Signs<T, const D: usize> {
    field: Field<T, D>,
    stream: Option<RandomStream>,
}

impl<T: Float, const D: usize> Kernel<D> for Signs<T, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let mut sign = Value::from(1.0);
        if let Some(stream) = &self.stream {
            sign = c.random(stream).lt(0.5).select(-1.0, 1.0);
        }
        c.set(&self.field, sign.cast::<T>());
    }
}

/// Returns whether the operator gives zero for a constant in every cell, up to rounding. Its result for random signs is
/// the measure of that rounding.
async fn is_singular<T: Float, S: System<T, D>, const D: usize>(system: &S, fields: &WorkFields<T, D>) -> Result<bool> {
    let grid = fields.rhs.grid();
    let products = [fields.product.clone(), fields.residual.clone()];
    for (product, stream) in products.iter().zip([None, Some(RandomStream::new(0))]) {
        let direction = fields.direction.clone();
        grid.apply(&Signs { field: direction.clone(), stream }).await?;
        grid.apply(&Product {
            system: system.clone(),
            direction,
            product: product.clone(),
            curvature: Reduction::new(),
        })
        .await?;
    }
    let search = Largest { fields: products, largest: Default::default() };
    grid.apply(&search).await?;
    let [of_ones, of_signs] = search.largest.map(|largest| largest.get().convert::<f64>());
    Ok(of_ones <= 2.0 * epsilon::<T>() * of_signs)
}
