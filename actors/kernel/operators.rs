//! The operators of values.

use std::ops::*;

use super::number::{Binary, Integer, Number, Unary};
use super::value::{Lanes, Value};

impl<T: Number, L: Lanes> Neg for Value<T, L> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self::new(L::unary(Unary::Neg, self.lanes()))
    }
}

impl<T: Integer, L: Lanes> Not for Value<T, L> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self::new(L::unary(Unary::Not, self.lanes()))
    }
}

macro_rules! operator {
    ($kind:ident: $name:ident, $method:ident, $assign:ident, $assign_method:ident) => {
        impl<T: $kind, L: Lanes, R: Into<Self>> $name<R> for Value<T, L> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: R) -> Self {
                Self::new(L::binary(Binary::$name, self.lanes(), other.into().lanes()))
            }
        }

        impl<T: $kind, L: Lanes, R: Into<Self>> $assign<R> for Value<T, L> {
            #[inline(always)]
            fn $assign_method(&mut self, other: R) {
                *self = $name::$method(*self, other);
            }
        }

        with_plain_left!($name, $method; $kind);
    };
}

macro_rules! with_plain_left {
    ($name:ident, $method:ident; Number) => {
        with_plain_left!($name, $method; f32, f64);
        with_plain_left!($name, $method; Integer);
    };
    ($name:ident, $method:ident; Integer) => {
        with_plain_left!($name, $method; i8, i16, i32, i64, u8, u16, u32, u64);
    };
    ($name:ident, $method:ident; $($plain:ty),+) => {$(
        impl<L: Lanes> $name<Value<$plain, L>> for $plain {
            type Output = Value<$plain, L>;

            #[inline(always)]
            fn $method(self, other: Value<$plain, L>) -> Self::Output {
                $name::$method(Value::<$plain, L>::from(self), other)
            }
        }
    )+};
}

operator!(Number: Add, add, AddAssign, add_assign);
operator!(Number: Sub, sub, SubAssign, sub_assign);
operator!(Number: Mul, mul, MulAssign, mul_assign);
operator!(Number: Div, div, DivAssign, div_assign);
operator!(Number: Rem, rem, RemAssign, rem_assign);
operator!(Integer: BitAnd, bitand, BitAndAssign, bitand_assign);
operator!(Integer: BitOr, bitor, BitOrAssign, bitor_assign);
operator!(Integer: BitXor, bitxor, BitXorAssign, bitxor_assign);
operator!(Integer: Shl, shl, ShlAssign, shl_assign);
operator!(Integer: Shr, shr, ShrAssign, shr_assign);
