//! Every operation on every type gives what Rust's own does.

use std::fmt::Debug;

use ranktor::prelude::*;
use ranktor::{BoxError, Float, Number};

use crate::common::on;

/// Two inputs, and an output for each operation.
struct Arithmetic<T>([Buffer<T>; 2], Vec<Buffer<T>>, T);

impl<T: Number> Kernel<1> for Arithmetic<T> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<1>) {
        let (a, b) = (c.get(&self.0[0], [0]), c.get(&self.0[1], [0]));
        let results =
            [a + b, a - b, a * b, a / b, a.min(b), a.max(b), -a, a.abs(), a.mul_add(b, self.2), a * b + self.2];
        self.1.iter().zip(results).for_each(|(to, result)| c.set(to, result));
    }
}

async fn check<T: Number + Debug>(device: &Device, values: &[T], due: fn(T, T, T) -> [T; 10]) -> Result<(), BoxError> {
    let pairs = Vec::from_iter(values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])));
    let (inputs, outputs) =
        ([(); 2].map(|()| device.alloc(pairs.len())), Vec::from_iter((0..10).map(|_| device.alloc(pairs.len()))));
    (0..2).for_each(|side| drop(inputs[side].write(0, Vec::from_iter(pairs.iter().map(|pair| pair[side])))));
    device.launch(Arithmetic(inputs, outputs.clone(), values[0])).enqueue();
    for (operation, output) in outputs.iter().enumerate() {
        for (&[a, b], got) in pairs.iter().zip(output.read(..).await?.iter()) {
            // As text, all NaNs are alike and the two zeros are not.
            assert_eq!(
                format!("{got:?}"),
                format!("{:?}", due(a, b, values[0])[operation]),
                "operation {operation} of {a:?} and {b:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn arithmetic_has_the_same_bits_on_every_device() {
    on(&[1]).seeds(1).passes(async |world| {
        let device = Device::local(&world);
        macro_rules! integers {
            ($($type:ty),+) => {$(
                check::<$type>(&device, &[99, 0, 1, !0, !6, <$type>::MIN, <$type>::MAX], |a, b, c| {
                    let (quotient, fused) = (if b == 0 { 0 } else { a.wrapping_div(b) }, a.wrapping_mul(b).wrapping_add(c));
                    let (negated, absolute) = (a.wrapping_neg(), a.abs_diff(0) as $type);
                    [a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b), quotient, a.min(b), a.max(b), negated, absolute, fused, fused]
                }).await?;
            )+};
        }
        macro_rules! floats {
            ($($type:ty),+) => {$(
                let values = [-0.01, 0.1, 0.0, -0.0, 3.0, <$type>::MIN_POSITIVE, <$type>::MAX, <$type>::NEG_INFINITY, <$type>::NAN];
                check::<$type>(&device, &values, |a, b, c| {
                    [a + b, a - b, a * b, a / b, if b < a { b } else { a }, if b > a { b } else { a }, -a, a.abs(), a.mul_add(b, c), a * b + c]
                }).await?;
            )+};
        }
        integers!(i8, i16, i32, i64, u8, u16, u32, u64);
        floats!(f32, f64);
        Ok(())
    });
}

struct Functions<T>([Buffer<T>; 5]);

impl<T: Float> Kernel<1> for Functions<T> {
    fn apply(&self, c: &mut impl Cell<1>) {
        let x = c.get(&self.0[0], [0]);
        self.0.iter().zip([x.sqrt(), x.exp(), x.ln(), x.sin(), x.cos()]).for_each(|(to, result)| c.set(to, result));
    }
}

#[test]
fn functions_are_right_to_a_few_last_places() {
    async fn check<T: Float + Into<f64>>(device: &Device, x: T, tolerance: f64) -> Result<(), BoxError> {
        let buffers = [(); 5].map(|()| device.alloc(1));
        buffers[0].write(0, vec![x]);
        device.launch(Functions(buffers.clone())).enqueue();
        for (buffer, function) in buffers.iter().zip([f64::sqrt, f64::exp, f64::ln, f64::sin, f64::cos]) {
            assert!((buffer.read(..).await?[0].into() / function(x.into()) - 1.0).abs() < tolerance);
        }
        Ok(())
    }

    on(&[1]).seeds(1).passes(async |world| {
        check(&Device::local(&world), 2.3_f32, 1e-6).await?;
        check(&Device::local(&world), 2.3_f64, 2e-15).await
    });
}
