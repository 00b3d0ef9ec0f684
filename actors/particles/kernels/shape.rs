//! The weights with which a particle reads from the points of a field around it, and adds to them.

use crate::actors::geometry::Bounds;
use crate::actors::grid::{Field, FieldState};
use crate::actors::kernel::{Element, Lanes, Value};

/// How a particle is spread over the points of a field, along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The nearest point gets everything (NGP).
    Nearest,
    /// The two points around the particle share it linearly (cloud-in-cell, CIC).
    Linear,
    /// The three nearest points share it as a quadratic spline (triangular-shaped cloud, TSC).
    Quadratic,
}

/// One shape serves for all axes.
impl<const D: usize> From<Shape> for [Shape; D] {
    #[inline(always)]
    fn from(shape: Shape) -> Self {
        [shape; D]
    }
}

/// The numbers that locate a position along one axis among a rank's points of a field and their halo. See
/// [`AxisWeights::new`] for their names.
pub(super) type AxisFrame = [f64; 12];

pub(super) fn frame<T: Element, const D: usize>(field: &Field<T, D>, bounds: &Bounds<D>, axis: usize) -> AxisFrame {
    let FieldState { grid, description, .. } = &*field.state;
    let inner = 3 - D + axis;
    let [low, high] = bounds[axis];
    let cells = grid.decomposition.size()[inner] as f64;
    let layout = &description.layout;
    let [below, above] = layout.halo[inner];
    let corner = layout.origin.at(layout.halo.map(|[below, _]| -(below as isize))).first;
    let wall = |side: usize, face: f64| {
        if description.staggered[inner] && field.mirrors()[axis][side] { face } else { f64::NAN }
    };
    [
        low,
        high,
        cells / (high - low),
        cells.next_down(),
        field.within()[axis],
        description.block[inner].start as f64 - below as f64,
        (below + layout.shape[inner] + above) as f64,
        if grid.periodic[inner] { cells } else { 0.0 },
        layout.origin.strides[inner] as f64,
        if axis == 0 { corner as f64 } else { 0.0 },
        wall(0, 0.0),
        wall(1, cells),
    ]
}

/// Adding this to a number of at most 51 bits rounds it to a whole one, which then stands in the low bits of the sum.
pub(super) const ROUNDER: f64 = (3_u64 << 51) as f64;

/// Converts the sum of a number and [`ROUNDER`] to an integer. Before AVX-512, a cast takes many instructions.
#[inline(always)]
pub(super) fn whole_part<L: Lanes>(sum: Value<f64, L>) -> Value<i64, L> {
    sum.reinterpret::<i64>() - ROUNDER.to_bits() as i64
}

/// The points that a particle touches along one axis.
#[derive_where::derive_where(Clone, Copy)]
pub(super) struct AxisWeights<L: Lanes> {
    count: usize,
    weights: [Value<f64, L>; 3],
    /// The offset of the first point in the field's memory. It is far below zero if the rank lacks any of the points.
    offset: Value<f64, L>,
    stride: Value<f64, L>,
    /// The index of the first point in the whole field, and those of the points that lie on a mirror.
    first: Value<f64, L>,
    mirrors: [Value<f64, L>; 2],
}

impl<L: Lanes> AxisWeights<L> {
    /// The weights for an axis that the grid does not have.
    #[inline(always)]
    pub fn single() -> Self {
        let zero = Value::from(0.0);
        Self { count: 1, weights: [1.0.into(); 3], offset: zero, stride: zero, first: zero, mirrors: [zero; 2] }
    }

    #[inline(always)]
    pub fn new(frame: [Value<f64, L>; 12], x: Value<f64, L>, shape: Shape) -> Self {
        let [low, high, scale, last, within, start, points, period, stride, corner, low_mirror, high_mirror] = frame;
        let cell = (x - low) * scale;
        // Rounding must not move a position inside the box past the last face.
        let at = x.lt(high).select(cell.min(last), cell) - within;
        let point = if shape == Shape::Linear { at.floor() } else { (at + 0.5).floor() };
        let part = at - point;
        let (count, first, weights) = match shape {
            Shape::Nearest => (1, point, [1.0.into(); 3]),
            Shape::Linear => (2, point, [1.0 - part, part, part]),
            Shape::Quadratic => {
                (3, point - 1.0, [0.5 * (0.5 - part).powi(2), 0.75 - part * part, 0.5 * (0.5 + part).powi(2)])
            }
        };
        // A particle that has been wrapped may still be on the rank at the other end.
        let most = points - count as f64;
        let local = first - start;
        let local = local.lt(0.0).select(local + period, local.gt(most).select(local - period, local));
        let offset = (local.ge(0.0) & local.le(most)).select(local * stride + corner, -(1_i64 << 48) as f64);
        Self { count, weights, offset, stride, first, mirrors: [low_mirror, high_mirror] }
    }

    /// Adds the weight of the particle's image to a point that lies on a mirror. Those beyond the mirror are folded
    /// back when the halo is accumulated.
    #[inline(always)]
    pub fn with_images(mut self) -> Self {
        for number in 0..self.count {
            let point = self.first + number as f64;
            let weight = self.weights[number];
            self.weights[number] =
                (point.eq(self.mirrors[0]) | point.eq(self.mirrors[1])).select(weight + weight, weight);
        }
        self
    }
}

/// Calls `each` with the index in the field's memory, and the weight, of every point that a particle touches.
#[inline(always)]
pub(super) fn for_each_point<L: Lanes>(
    [x, y, z]: &[AxisWeights<L>; 3],
    mut each: impl FnMut(Value<i64, L>, Value<f64, L>),
) {
    let mut plane = x.offset + y.offset + z.offset + ROUNDER;
    for i in 0..x.count {
        let mut row = plane;
        for j in 0..y.count {
            let mut point = row;
            for k in 0..z.count {
                each(whole_part(point), x.weights[i] * y.weights[j] * z.weights[k]);
                point += z.stride;
            }
            row += y.stride;
        }
        plane += x.stride;
    }
}
