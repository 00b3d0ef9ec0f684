//! Every operation on every type gives what Rust's own does.

use std::fmt::Debug;
use std::marker::PhantomData;

use ranktor::prelude::*;
use ranktor::{Float, Integer, Number};

use crate::with_each_simd;

/// Two inputs, an output for each operation, and a plain number.
struct Operations<T, F>([Buffer<T>; 2], Vec<Buffer<T>>, T, PhantomData<F>);

trait Formulas<T: Number>: 'static {
    fn of<L: Lanes>(a: Value<T, L>, b: Value<T, L>, c: T) -> Vec<Value<T, L>>;
}

struct Common;
struct OfIntegers;
struct OfFloats;

impl<T: Number> Formulas<T> for Common {
    fn of<L: Lanes>(a: Value<T, L>, b: Value<T, L>, c: T) -> Vec<Value<T, L>> {
        let masks =
            [a.lt(b), a.le(b), a.gt(b), a.ge(b), a.eq(b), a.ne(b), !a.lt(b), (a.lt(b) | a.gt(c)) ^ (a.le(b) & b.ne(c))];
        let results = [a + b, a - b, a * b, a / b, a % b, a.min(b), a.max(b), -a, a.abs(), a.mul_add(b, c), a * b + c];
        results.into_iter().chain(masks.map(|mask| mask.select(a, c))).collect()
    }
}

fn selected<T: PartialOrd + Copy>(a: T, b: T, c: T) -> [T; 8] {
    let is_less = a < b;
    [is_less, a <= b, a > b, a >= b, a == b, a != b, !is_less, (is_less | (a > c)) ^ ((a <= b) & (b != c))]
        .map(|holds| if holds { a } else { c })
}

/// Converts in software. valgrind rounds the processor's conversion of 64 bits twice, which gives a wrong result.
fn to_f32(integer: i128) -> f32 {
    std::hint::black_box(integer) as f32
}

impl<T: Integer> Formulas<T> for OfIntegers {
    fn of<L: Lanes>(a: Value<T, L>, b: Value<T, L>, c: T) -> Vec<Value<T, L>> {
        [
            Common::of(a, b, c),
            vec![
                a & b,
                a | b,
                a ^ b,
                !a,
                a << b,
                a >> b,
                a.cast::<f32>().cast(),
                a.cast::<i16>().cast(),
                a.cast::<f64>().cast(),
                a.cast::<u64>().cast::<f32>().cast(),
                a.signum(),
                a.clamp(T::zeroed(), c),
            ],
        ]
        .concat()
    }
}

impl<T: Float> Formulas<T> for OfFloats {
    fn of<L: Lanes>(a: Value<T, L>, b: Value<T, L>, c: T) -> Vec<Value<T, L>> {
        let casts = [
            a.cast::<u8>().cast(),
            a.cast::<i32>().cast(),
            a.cast::<i64>().cast(),
            a.cast::<u64>().cast(),
            a.cast::<f32>().cast(),
            a.cast::<i8>().cast(),
            a.cast::<u32>().cast(),
        ];
        [
            Common::of(a, b, c),
            vec![
                a.floor(),
                a.ceil(),
                a.round(),
                a.sqrt(),
                a.signum(),
                a.copysign(b),
                a.clamp(c, -Value::from(c)),
                a.powi(3),
                a.powi(-2),
                a.powi(0),
                a.is_nan().select(b, c),
            ],
            casts.into(),
        ]
        .concat()
    }
}

impl<T: Number, F: Formulas<T>> Kernel<1> for Operations<T, F> {
    fn apply(&self, c: &mut impl Cell<1>) {
        let results = F::of(c.get(&self.0[0], [0]), c.get(&self.0[1], [0]), self.2);
        self.1.iter().zip(results).for_each(|(to, result)| c.set(to, result));
    }
}

async fn check<T: Number + Debug, F: Formulas<T>>(
    device: &Device,
    values: &[T],
    due: fn(T, T, T) -> Vec<T>,
) -> Result<(), BoxError> {
    let pairs = Vec::from_iter(values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])));
    let inputs = [(); 2].map(|()| device.alloc(pairs.len()));
    let outputs = Vec::from_iter(due(values[0], values[0], values[0]).iter().map(|_| device.alloc(pairs.len())));
    (0..2).for_each(|side| drop(inputs[side].write(0, Vec::from_iter(pairs.iter().map(|pair| pair[side])))));
    device.launch(Operations::<T, F>(inputs, outputs.clone(), values[0], PhantomData)).enqueue();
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
#[allow(clippy::unnecessary_cast)]
fn arithmetic_has_the_same_bits_on_every_device() {
    with_each_simd(1, async |world| {
        let device = Device::local(&world);
        macro_rules! integers {
            ($($type:ty),+) => {$(
                check::<$type, OfIntegers>(&device, &[99, 0, 1, !0, !6, <$type>::MIN, <$type>::MAX, (1_u64 << 60 | 1 << 36 | 1) as $type, -(1_i64 << 55 | 1 << 31 | 1) as $type], |a, b, c| {
                    let (quotient, rest) = if b == 0 { (0, 0) } else { (a.wrapping_div(b), a.wrapping_rem(b)) };
                    let negated = a.wrapping_neg();
                    let absolute = a.abs_diff(0) as $type;
                    let fused = a.wrapping_mul(b).wrapping_add(c);
                    let basic = [a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b), quotient, rest, a.min(b), a.max(b)];
                    let bits = [a & b, a | b, a ^ b, !a, a.wrapping_shl(b as u32), a.wrapping_shr(b as u32)];
                    [&basic[..], &[negated, absolute, fused, fused], &selected(a, b, c), &bits, &[to_f32(a.into()) as $type, a as i16 as $type, a as f64 as $type, to_f32((a as u64).into()) as $type, (a as i128).signum() as $type, a.clamp(0, c)]].concat()
                }).await?;
            )+};
        }
        macro_rules! floats {
            ($($type:ty),+) => {$(
                let values = [-0.01, 0.1, 0.0, -0.0, 2.5, -300.5, 3e9, <$type>::MIN_POSITIVE, <$type>::MAX, <$type>::NEG_INFINITY, <$type>::NAN];
                check::<$type, OfFloats>(&device, &values, |a, b, c| {
                    let basic = [a + b, a - b, a * b, a / b, a % b, if b < a { b } else { a }, if b > a { b } else { a }, -a, a.abs()];
                    let casts = [a as u8 as $type, a as i32 as $type, a as i64 as $type, a as u64 as $type, a as f32 as $type, a as i8 as $type, a as u32 as $type];
                    [&basic[..], &[a.mul_add(b, c), a * b + c], &selected(a, b, c), &[a.floor(), a.ceil(), a.round(), a.sqrt(), a.signum(), if b.is_nan() { a.abs() } else { a.copysign(b) }, a.clamp(c, -c), a * a * a, 1.0 / (a * a), 1.0, if a.is_nan() { b } else { c }], &casts].concat()
                }).await?;
            )+};
        }
        integers!(i8, i16, i32, i64, u8, u16, u32, u64);
        floats!(f32, f64);
        Ok(())
    });
}
