//! The operations that each representation of a kernel's values provides.

use super::number::{Binary, Comparison, Number, Unary};

pub trait Operations {
    type Of<T: Number>: Copy;
    type Mask: Copy;

    fn splat<T: Number>(number: T) -> Self::Of<T>;
    fn unary<T: Number>(operation: Unary, a: Self::Of<T>) -> Self::Of<T>;
    fn binary<T: Number>(operation: Binary, a: Self::Of<T>, b: Self::Of<T>) -> Self::Of<T>;
    fn fused<T: Number>(a: Self::Of<T>, b: Self::Of<T>, c: Self::Of<T>) -> Self::Of<T>;
    fn cast<T: Number, U: Number>(a: Self::Of<T>) -> Self::Of<U>;
    fn compare<T: Number>(comparison: Comparison, a: Self::Of<T>, b: Self::Of<T>) -> Self::Mask;
    /// `operation` is `BitAnd`, `BitOr` or `BitXor`.
    fn logic(operation: Binary, a: Self::Mask, b: Self::Mask) -> Self::Mask;
    fn not(a: Self::Mask) -> Self::Mask;
    fn select<T: Number>(mask: Self::Mask, a: Self::Of<T>, b: Self::Of<T>) -> Self::Of<T>;
}

/// How a [`Cell`](crate::Cell) holds its values. A helper function of a kernel is generic over this trait.
pub trait Lanes: Operations {}
