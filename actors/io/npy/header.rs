//! Reading and writing the header of an `.npy` file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use npyz::{DType, Endianness, NpyHeader, Order, WriteOptions, WriterBuilder};

use super::dtype::Dtype;
use crate::actors::io::failure::cannot;
use crate::actors::kernel::Number;
use crate::base::Result;

/// numpy's own limit. The header of a plain array takes 128 bytes.
const HEADER_LIMIT: usize = 10_000;

/// An open file, known to hold all of an array of real numbers.
pub(crate) struct NpyFile {
    pub file: File,
    pub shape: Vec<usize>,
    pub dtype: Dtype,
    pub is_fortran: bool,
    pub data_start: u64,
}

/// Returns the shape of the array in an `.npy` file, so that you can build a grid for it.
///
/// The call fails on any file whose format [`Field::load`](crate::Field::load) would refuse: one that is truncated, is
/// not an `.npy` file, or holds anything other than real numbers.
pub fn npy_shape(path: impl AsRef<Path>) -> Result<Vec<usize>> {
    NpyFile::open(path.as_ref()).map(|array| array.shape)
}

impl NpyFile {
    pub fn open(path: &Path) -> Result<Self> {
        Self::inspect(path).map_err(|cause| cannot("read", path, cause))
    }

    fn inspect(path: &Path) -> Result<Self, crate::BoxError> {
        // Opening a pipe would wait for a writer.
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err("it is not a regular file".into());
        }
        let file = File::open(path)?;
        let mut start = Vec::new();
        (&file).take(HEADER_LIMIT as u64).read_to_end(&mut start)?;
        let data_start = screen(&start)?;
        // Python 2 writes a long integer as `12L`. Up to 12 bytes come before the text.
        for at in 13..data_start {
            if start[at] == b'L' && start[at - 1].is_ascii_digit() {
                start[at] = b' ';
            }
        }
        let header =
            NpyHeader::from_reader(&start[..data_start]).map_err(|cause| format!("its header is damaged: {cause}"))?;
        let dtype = Dtype::new(&header.dtype())?;
        let needed = data_start as u64 + header.len() * dtype.size as u64;
        let length = metadata.len();
        if length < needed {
            return Err(format!(
                "it is cut short: an array of {:?} needs {needed} bytes, and it has {length}",
                header.shape()
            )
            .into());
        }
        let shape = header.shape().iter().map(|&length| length as usize).collect();
        Ok(Self { file, shape, dtype, is_fortran: header.order() == Order::Fortran, data_start: data_start as u64 })
    }
}

/// Returns the header's length. Refuses a header that would make the parser recurse deeply or overflow.
fn screen(start: &[u8]) -> Result<usize, &'static str> {
    let (length, text) = match *start {
        [0x93, b'N', b'U', b'M', b'P', b'Y', 1, _, a, b, ref text @ ..] => (u32::from_le_bytes([a, b, 0, 0]), text),
        [0x93, b'N', b'U', b'M', b'P', b'Y', _, _, a, b, c, d, ref text @ ..] => {
            (u32::from_le_bytes([a, b, c, d]), text)
        }
        [b'P', b'K', ..] => {
            return Err("it is a zip archive, such as `numpy.savez` writes; save one array with `numpy.save`");
        }
        _ => return Err("it is not an .npy file; write one with `numpy.save`"),
    };
    let header = text.get(..length as usize).ok_or("its header is cut short, or longer than 10000 bytes")?;
    if header.iter().filter(|byte| b"([{".contains(byte)).count() > 3 {
        return Err("it holds records, and a field takes real numbers");
    }
    let numbers = header.split(|byte| !byte.is_ascii_digit());
    let values = numbers.map(|digits| digits.iter().fold(0.0, |value, digit| value * 10.0 + f64::from(digit - b'0')));
    if values.map(|value| value.max(1.0)).product::<f64>() > i64::MAX as f64 {
        return Err("its header claims more bytes than any file or memory can hold");
    }
    Ok(start.len() - text.len() + header.len())
}

/// Returns the header of a row-major array of `T`.
pub(crate) fn header_for<T: Number>(shape: &[usize]) -> io::Result<Vec<u8>> {
    let order = if size_of::<T>() == 1 { Endianness::Irrelevant } else { Endianness::of_machine() };
    let dtype = format!("{}{}{}", order.to_str(), T::KIND, size_of::<T>()).parse().map_err(io::Error::other)?;
    let shape: Vec<u64> = shape.iter().map(|&length| length as u64).collect();
    WriteOptions::new_header_only().dtype(DType::Plain(dtype)).shape(&shape).writer(Vec::new()).write_header_only()
}
