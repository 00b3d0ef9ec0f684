//! Fields in files. Each rank reads and writes its own block through a small buffer, except that short runs are written
//! by two-phase I/O.

mod npy;
mod rows;
mod user_edges;
mod vtk;

pub use vtk::Vtk;
