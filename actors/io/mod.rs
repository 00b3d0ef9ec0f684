//! The parallel file writer, through which all ranks write a shared file, and the formats `.npy` and VTK. This folder
//! uses the collectives.

mod dtype;
mod memory_file;
mod npy;
mod parallel_file;
mod pvd;
mod reader;
mod vtk;

pub(crate) use dtype::numbers_in;
pub(crate) use memory_file::{Extent, Segment, extents};
pub(crate) use npy::{NpyFile, dtype_name, npy_header};
pub use npy::{npy_shape, read_npy, write_npy};
pub(crate) use parallel_file::{ArrayRange, ParallelFile, Written, crc_contribution, write_array, write_together};
pub(crate) use reader::{FILE_PIECE, RangeReader, cannot};
pub(crate) use vtk::{VTK_END, VtkArray, VtkTarget, image_header, points_header};
