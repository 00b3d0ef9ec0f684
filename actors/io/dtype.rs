//! numpy's real number types, and their conversion to a field's element type.

use std::any::type_name;

use bytemuck::Pod;
use ndarray::ArrayViewMut1;
use npyz::{DType, Endianness, TypeChar};

use crate::actors::kernel::{Number, Real};

#[derive(Clone, Copy)]
pub(crate) struct Dtype {
    kind: TypeChar,
    pub size: usize,
    swapped: bool,
}

/// For a number or nested arrays of numbers, returns numpy's type code, the number's size and the arrays' lengths.
pub(crate) fn numbers_in(type_name: &str) -> Option<(char, usize, Vec<usize>)> {
    let array = type_name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')?.rsplit_once("; "));
    if let Some((inner, length)) = array {
        let (letter, size, lengths) = numbers_in(inner)?;
        return Some((letter, size, [vec![length.parse().ok()?], lengths].concat()));
    }
    let letter = type_name.chars().next()?;
    let bits = type_name.get(1..)?;
    let bits = if bits == "size" { usize::BITS as usize } else { bits.parse().ok()? };
    ("fiu".contains(letter) && bits <= 64).then_some((letter, bits / 8, Vec::new()))
}

impl Dtype {
    pub fn new(dtype: &DType) -> Result<Self, String> {
        let refuse = || format!("it holds {}, and a field takes real numbers", dtype.descr());
        let DType::Plain(plain) = dtype else { return Err(refuse()) };
        let kind = plain.type_char();
        let size = plain.size_field() as usize;
        let swapped = ![Endianness::of_machine(), Endianness::Irrelevant].contains(&plain.endianness());
        match (kind, size) {
            (TypeChar::Bool, 1) | (TypeChar::Int | TypeChar::Uint, 1 | 2 | 4 | 8) | (TypeChar::Float, 2 | 4 | 8) => {}
            // The format of a long double depends on the machine, and the file does not record it. Like numpy, assume
            // this machine's format.
            (TypeChar::Float, 16) if cfg!(target_arch = "x86_64") => {}
            (TypeChar::Float, _) => return Err("it holds long doubles; save it with `.astype(float)`".into()),
            _ => return Err(refuse()),
        }
        Ok(Self { kind, size, swapped })
    }

    /// `bytes` holds one number for each cell.
    pub fn convert<T: Number>(self, bytes: &mut [u8], cells: ArrayViewMut1<T>) -> Result<(), String> {
        if self.swapped {
            bytes.chunks_exact_mut(self.size).for_each(<[u8]>::reverse);
        }
        match (self.kind, self.size) {
            (TypeChar::Bool, _) => each(bytes, cells, |flag: u8| Real::Integer((flag != 0).into())),
            (TypeChar::Int, 1) => each(bytes, cells, integer::<i8>),
            (TypeChar::Int, 2) => each(bytes, cells, integer::<i16>),
            (TypeChar::Int, 4) => each(bytes, cells, integer::<i32>),
            (TypeChar::Int, _) => each(bytes, cells, integer::<i64>),
            (TypeChar::Uint, 1) => each(bytes, cells, integer::<u8>),
            (TypeChar::Uint, 2) => each(bytes, cells, integer::<u16>),
            (TypeChar::Uint, 4) => each(bytes, cells, integer::<u32>),
            (TypeChar::Uint, _) => each(bytes, cells, integer::<u64>),
            (_, 2) => each(bytes, cells, |bits| Real::Float(half::f16::from_bits(bits).into())),
            (_, 4) => each(bytes, cells, |float: f32| Real::Float(float.into())),
            (_, 8) => each(bytes, cells, Real::Float),
            (_, _) => each(bytes, cells, |bits| Real::Float(from_x87(bits))),
        }
    }
}

fn integer<S: Into<i128>>(number: S) -> Real {
    Real::Integer(number.into())
}

fn each<S: Pod, T: Number>(bytes: &[u8], cells: ArrayViewMut1<T>, read: impl Fn(S) -> Real) -> Result<(), String> {
    cells.into_iter().zip(bytes.chunks_exact(size_of::<S>())).try_for_each(|(cell, bytes)| {
        let real = read(bytemuck::pod_read_unaligned(bytes));
        *cell = T::from_real(real).ok_or_else(|| match real {
            Real::Integer(integer) => format!("a field of `{}` cannot hold its value {integer}", type_name::<T>()),
            Real::Float(float) => format!("a field of `{}` cannot hold its value {float:?}", type_name::<T>()),
        })?;
        Ok(())
    })
}

/// Converts an x87 extended float: a 64-bit significand with an explicit leading one, a 15-bit exponent, and the sign.
fn from_x87(bits: u128) -> f64 {
    let digits = bits as u64;
    let exponent = (bits >> 64) as i32 & 0x7fff;
    let root = |power: i32| 2_f64.powi(power.div_euclid(2));
    let magnitude = match exponent {
        0x7fff if digits << 1 == 0 => f64::INFINITY,
        0x7fff => f64::NAN,
        // The scaling takes two steps, since the whole power of two may be out of range where the result is not.
        _ => digits as f64 * root(exponent - 16446) * root(exponent - 16445),
    };
    if bits >> 79 & 1 == 1 { -magnitude } else { magnitude }
}
