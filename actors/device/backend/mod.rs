//! TODO

mod choice;
pub(crate) mod cuda;
pub(crate) mod host;

pub(crate) use choice::choose;
pub(crate) use cuda::{
    Arguments, Block, BoxCopies, CudaStream, CudaSweep, Fence, Gpu, Lane, Motion, RowMove, Shape, passed,
};
pub(crate) use host::{HostCells, HostMemory, HostSweep, Placed, SweepOrigin, copy};
pub use host::{View, ViewMut};
