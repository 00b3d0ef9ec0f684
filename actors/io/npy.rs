//! numpy's `.npy` files: their headers, reading their elements, and whole arrays on one rank.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use ndarray::{ArrayD, ArrayViewMut1, IxDyn, ShapeBuilder};
use npyz::{DType, Endianness, NpyHeader, Order, WriteOptions, WriterBuilder};

use super::dtype::Dtype;
use super::reader::{FILE_PIECE, RangeReader, cannot};
use crate::actors::kernel::Number;
use crate::base::{AtomicFile, BoxError, Result};

/// numpy's own limit. The header of a plain array takes 128 bytes.
const HEADER_LIMIT: usize = 10_000;

/// An open file, known to hold all of an array of real numbers.
pub(crate) struct NpyFile {
    pub shape: Vec<usize>,
    pub is_fortran: bool,
    dtype: Dtype,
    reader: RangeReader,
    /// The bytes that are being converted.
    bytes: Vec<u8>,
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

    fn inspect(path: &Path) -> Result<Self, BoxError> {
        // Opening a pipe would wait for a writer.
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err("it is not a regular file".into());
        }
        let mut file = File::open(path)?;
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
        let shape = Vec::from_iter(header.shape().iter().map(|&length| length as usize));
        if length < needed {
            let cause = format!("it is cut short: an array of {shape:?} needs {needed} bytes, and it has {length}");
            return Err(cause.into());
        }
        file.rewind()?;
        let reader = RangeReader::new(file, path.into(), data_start as u64, |path, cause| cannot("read", path, cause));
        Ok(Self { shape, is_fortran: header.order() == Order::Fortran, dtype, reader, bytes: Vec::new() })
    }

    /// Sets the cells to the elements from this index on. The ranges must come in rising order.
    pub fn read<T: Number>(&mut self, first: u64, cells: ArrayViewMut1<T>) -> Result<()> {
        self.bytes.resize(cells.len() * self.dtype.size, 0);
        self.reader.read_at(first * self.dtype.size as u64, &mut self.bytes)?;
        self.dtype.convert(&mut self.bytes, cells).map_err(|cause| cannot("read", &self.reader.path, cause))
    }
}

/// Returns the header's length. Refuses a header that would make the parser recurse deeply or overflow.
fn screen(start: &[u8]) -> Result<usize, &'static str> {
    let (length, text) = match start.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ref text @ ..]) => (u32::from_le_bytes([a, b, 0, 0]), text),
        Some(&[_, _, a, b, c, d, ref text @ ..]) => (u32::from_le_bytes([a, b, c, d]), text),
        _ if start.starts_with(b"PK") => {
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

/// Returns numpy's name for the type with this character code and size, in this machine's byte order.
pub(crate) fn dtype_name(kind: char, size: usize) -> String {
    let order = if size == 1 || kind == 'V' { Endianness::Irrelevant } else { Endianness::of_machine() };
    format!("{}{kind}{size}", order.to_str())
}

/// Returns the header of a row-major array.
pub(crate) fn npy_header(dtype: &str, shape: &[usize]) -> io::Result<Vec<u8>> {
    let dtype = DType::Plain(dtype.parse().map_err(io::Error::other)?);
    let shape = Vec::from_iter(shape.iter().map(|&length| length as u64));
    WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(Vec::new()).write_header_only()
}

/// Reads a whole `.npy` file, and converts its numbers as [`Field::load`](crate::Field::load) does. No job is needed.
pub fn read_npy<T: Number>(path: impl AsRef<Path>) -> Result<ArrayD<T>> {
    let path = path.as_ref();
    let mut file = NpyFile::open(path)?;
    let elements = bytemuck::try_zeroed_vec::<T>(file.shape.iter().product());
    let mut elements = elements.map_err(|()| cannot("read", path, "it does not fit in memory"))?;
    let count = FILE_PIECE / file.dtype.size;
    for (first, chunk) in (0..).step_by(count).zip(elements.chunks_mut(count)) {
        file.read(first, chunk.into())?;
    }
    let shape = IxDyn(&file.shape).set_f(file.is_fortran);
    ArrayD::from_shape_vec(shape, elements).map_err(|cause| cannot("read", path, cause))
}

/// Writes elements in row-major order as an `.npy` file of this shape. The file appears whole or not at all.
pub fn write_npy<T: Number>(path: impl AsRef<Path>, shape: &[usize], elements: &[T]) -> Result<()> {
    let path = path.as_ref();
    if shape.iter().try_fold(1_usize, |count, &length| count.checked_mul(length)) != Some(elements.len()) {
        return Err(cannot("write", path, format!("{} elements do not have the shape {shape:?}", elements.len())));
    }
    let write = || {
        let mut file = AtomicFile::create(path)?;
        file.write_all(&npy_header(&dtype_name(T::KIND, size_of::<T>()), shape)?)?;
        file.write_all(bytemuck::cast_slice(elements))?;
        file.commit()
    };
    write().map_err(|cause| cannot("write", path, cause))
}
