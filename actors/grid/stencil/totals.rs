//! Built-in kernels over whole fields: sums, dot products, extremes, and clearing.

use crate::actors::grid::field::Field;
use crate::actors::grid::pattern::Motion;
use crate::actors::grid::transfer::Transfer;
use crate::actors::kernel::{Cell, Kernel, Number, Reduction};
use crate::base::{Result, error};
use crate::remote::{Max, Min, Sum};

/// Defines kernels that reduce one or two fields.
macro_rules! kernels {
    ($($name:ident: [$($field:ident),+] -> $result:ty = $term:expr;)+) => {$(
        struct $name<T: Number, const D: usize> {
            $($field: Field<T, D>,)+
            total: Reduction<$result>,
        }

        impl<T: Number, const D: usize> Kernel<D> for $name<T, D> {
            #[inline(always)]
            fn apply(&self, c: &mut impl Cell<D>) {
                $(let $field = c.get(&self.$field, [0; D]);)+
                c.reduce(&self.total, $term);
            }
        }

        impl<T: Number, const D: usize> $name<T, D> {
            #[track_caller]
            fn of($($field: &Field<T, D>),+) -> impl Future<Output = Result<$result>> + use<T, D> {
                let grid = [$($field),+][0].grid();
                let site = std::panic::Location::caller();
                let kernel = Self { $($field: $field.clone(),)+ total: Reduction::new() };
                async move { grid.apply(&kernel).called_at(site).await.map(|()| kernel.total.get()) }
            }
        }
    )+};
}

kernels! {
    FieldSum: [u] -> T::Wide = Sum(u.cast::<T::Wide>());
    FieldDot: [u, v] -> T::Wide = Sum(u.cast::<T::Wide>() * v.cast::<T::Wide>());
    FieldMin: [u] -> T = Min(u);
    FieldMax: [u] -> T = Max(u);
}

struct FieldClear<T, const D: usize>(Field<T, D>);

impl<T: Number, const D: usize> Kernel<D> for FieldClear<T, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        c.set(&self.0, T::zeroed());
    }
}

/// Every rank awaits these methods, and gets the same result. They run as kernels on the field's device.
impl<T: Number, const D: usize> Field<T, D> {
    /// Sets all cells to zero, and the halo too. Cells beyond an [`Edge::User`](crate::Edge::User) keep their values,
    /// and a face on a Dirichlet wall gets that wall's.
    #[track_caller]
    pub fn clear(&self) -> impl Future<Output = Result<()>> + use<T, D> {
        let kernel = FieldClear(self.clone());
        let site = std::panic::Location::caller();
        let halo = Transfer::new(&self.state, Motion::Clear);
        async move {
            kernel.0.grid().apply(&kernel).called_at(site).await?;
            halo.whole().await
        }
    }

    /// Returns the sum of all cells, computed in `f64`, `i64` or `u64`.
    #[track_caller]
    pub fn sum(&self) -> impl Future<Output = Result<T::Wide>> + use<T, D> {
        FieldSum::of(self)
    }

    /// Returns the dot product with another field of the same grid and staggering, computed in the same type as
    /// [`Self::sum`].
    #[track_caller]
    pub fn dot(&self, other: &Self) -> impl Future<Output = Result<T::Wide>> + use<T, D> {
        let agrees = self.within() == other.within();
        let unlike = (!agrees)
            .then(|| error!(Invalid, "{self:?} and {other:?} are not staggered alike, so they have no dot product"));
        let dot = FieldDot::of(self, other);
        async move { unlike.map_or(Ok(dot), Err)?.await }
    }

    /// Returns the smallest value, or NaN if any cell is NaN.
    #[track_caller]
    pub fn min(&self) -> impl Future<Output = Result<T>> + use<T, D> {
        FieldMin::of(self)
    }

    /// Returns the largest value, or NaN if any cell is NaN.
    #[track_caller]
    pub fn max(&self) -> impl Future<Output = Result<T>> + use<T, D> {
        FieldMax::of(self)
    }
}
