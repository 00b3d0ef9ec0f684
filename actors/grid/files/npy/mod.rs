//! numpy's `.npy` files.

mod dtype;
mod header;
mod load;
mod save;
mod whole;

pub use header::npy_shape;
pub use whole::{read_npy, write_npy};
