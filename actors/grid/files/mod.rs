//! Fields in files. Each rank reads and writes its own block through a small buffer, except that short runs are written
//! by two-phase I/O.

mod load;
mod raw;
mod rows;
mod save;
mod user_edges;
mod vtk;

pub use vtk::Vtk;
