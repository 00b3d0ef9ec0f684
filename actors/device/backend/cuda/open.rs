//! Opens the driver, or fails in a build without the `cuda` feature.

use super::interface::{Driver, Unusable};
use crate::base::Result;

/// How many GPUs this process sees. The first call waits for the driver to start.
pub(crate) fn count_gpus() -> Result<usize, Unusable> {
    #[cfg(feature = "cuda")]
    return super::driver::count();
    #[cfg(not(feature = "cuda"))]
    Err(Unusable::absent("this program was built without ranktor's `cuda` feature"))
}

/// Opens the GPU for the rank with this number on its host.
pub(super) fn open_driver(place: usize) -> Result<&'static dyn Driver, Unusable> {
    #[cfg(feature = "cuda")]
    return super::driver::open(place);
    #[cfg(not(feature = "cuda"))]
    count_gpus().map(|_| unreachable!("rank {place} of its host sees a GPU without the `cuda` feature"))
}
