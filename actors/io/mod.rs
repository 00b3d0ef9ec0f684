//! The parallel file writer, through which all ranks write a shared file, and the formats `.npy` and VTK. This folder
//! uses the collectives.

mod crc;
mod draft;
mod failure;
mod npy;
mod parallel_file;
mod vtk;

pub(crate) use crc::crc_contribution;
pub(crate) use draft::write_together;
pub(crate) use failure::cannot;
pub(crate) use npy::{NpyFile, header_for};
pub use npy::{npy_shape, read_npy, write_npy};
pub(crate) use parallel_file::{ArrayRange, ByteRun, FILE_PIECE, ParallelFile, write_array};
pub(crate) use vtk::{VTK_END, VtkArray, vtk_header};
