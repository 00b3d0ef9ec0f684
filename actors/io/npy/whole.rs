//! Whole arrays, on one rank.

use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use ndarray::{ArrayD, ArrayViewMut1, IxDyn, ShapeBuilder};

use super::header::{NpyFile, header_for};
use crate::actors::io::failure::cannot;
use crate::actors::io::parallel_file::FILE_PIECE;
use crate::actors::kernel::Number;
use crate::base::{AtomicFile, Result};

/// Reads a whole `.npy` file, and converts its numbers as [`Field::load`](crate::Field::load) does. No job is needed.
pub fn read_npy<T: Number>(path: impl AsRef<Path>) -> Result<ArrayD<T>> {
    let path = path.as_ref();
    let NpyFile { mut file, shape, dtype, is_fortran, data_start } = NpyFile::open(path)?;
    let count = shape.iter().product();
    let mut elements =
        bytemuck::try_zeroed_vec::<T>(count).map_err(|()| cannot("read", path, "it does not fit in memory"))?;
    file.seek(SeekFrom::Start(data_start)).map_err(|cause| cannot("read", path, cause))?;
    let mut bytes = Vec::new();
    for chunk in elements.chunks_mut(FILE_PIECE / dtype.size) {
        bytes.resize(chunk.len() * dtype.size, 0);
        file.read_exact(&mut bytes).map_err(|cause| cannot("read", path, cause))?;
        dtype.convert(&mut bytes, ArrayViewMut1::from(chunk)).map_err(|cause| cannot("read", path, cause))?;
    }
    ArrayD::from_shape_vec(IxDyn(&shape).set_f(is_fortran), elements).map_err(|cause| cannot("read", path, cause))
}

/// Writes elements in row-major order as an `.npy` file of this shape. The file appears whole or not at all.
pub fn write_npy<T: Number>(path: impl AsRef<Path>, shape: &[usize], elements: &[T]) -> Result<()> {
    let path = path.as_ref();
    if shape.iter().try_fold(1_usize, |count, &length| count.checked_mul(length)) != Some(elements.len()) {
        return Err(cannot("write", path, format!("{} elements do not have the shape {shape:?}", elements.len())));
    }
    let write = || {
        let mut file = AtomicFile::create(path)?;
        file.write_all(&header_for::<T>(shape)?)?;
        file.write_all(bytemuck::cast_slice(elements))?;
        file.commit()
    };
    write().map_err(|cause| cannot("write", path, cause))
}
