//! Makes each elementary function a method of values.

use super::{exponential, trigonometric};
use crate::actors::kernel::number::{Float, Function};
use crate::actors::kernel::program::Program;
use crate::actors::kernel::value::{Elementary, Lanes, Value};

macro_rules! functions {
    ($($(#[$doc:meta])+ $method:ident($($other:ident)?) = $name:ident, $body:path;)+) => {
        impl Function {
            /// Traces the function's body. The last instruction is the result.
            pub(crate) fn program(self) -> Program {
                match self {
                    $(Self::$name => Program::of_function::<$name>()),+
                }
            }
        }

        $(
            struct $name;

            impl Elementary for $name {
                const FUNCTION: Function = Function::$name;

                #[inline(always)]
                fn evaluate<L: Lanes>(first: Value<f64, L>, _second: Value<f64, L>) -> Value<f64, L> {
                    $(let $other = _second;)?
                    $body(first $(, $other)?)
                }
            }
        )+

        /// These functions are within 2 units in the last place, and have the same bits on any device.
        impl<T: Float, L: Lanes> Value<T, L> {$(
            $(#[$doc])+
            #[inline(always)]
            pub fn $method(self $(, $other: impl Into<Self>)?) -> Self {
                let [.., second] = [self $(, $other.into())?];
                Value::<f64, L>::new(L::call::<$name>(self.cast::<f64>().lanes(), second.cast::<f64>().lanes())).cast()
            }
        )+}
    };
}

functions! {
    /// The exponential.
    exp() = Exp, exponential::exp;
    /// The natural logarithm.
    ln() = Ln, exponential::ln;
    /// The sine of an angle in radians.
    sin() = Sin, trigonometric::sin;
    /// The cosine of an angle in radians.
    cos() = Cos, trigonometric::cos;
    /// The tangent of an angle in radians.
    tan() = Tan, trigonometric::tan;
    /// The hyperbolic tangent.
    tanh() = Tanh, exponential::tanh;
    /// Raises the value to the power of `exponent`.
    powf(exponent) = Pow, exponential::pow;
    /// The angle of the point `(x, self)`, in radians.
    atan2(x) = Atan2, trigonometric::atan2;
}
