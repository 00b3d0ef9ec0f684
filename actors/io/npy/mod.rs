//! numpy's `.npy` files.

mod dtype;
mod header;
mod whole;

pub use header::npy_shape;
pub(crate) use header::{NpyFile, header_for};
pub use whole::{read_npy, write_npy};
