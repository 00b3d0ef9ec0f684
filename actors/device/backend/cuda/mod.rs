//! The back end whose memory is an NVIDIA GPU's, and whose kernels NVRTC compiles at run time.
//!
//! No call here waits for the GPU. Work is enqueued on streams, and the progress loop polls for its completion. What
//! does block (compiling, pinning and freeing) runs on other threads. Only `library`, `driver` and `nvrtc` call
//! NVIDIA's libraries, and only they are left out without the `cuda` feature.

mod backend;
mod boxes;
mod copier;
#[cfg(feature = "cuda")]
mod driver;
mod expression;
mod gpu;
mod interface;
#[cfg(feature = "cuda")]
mod library;
#[cfg(feature = "cuda")]
mod nvrtc;
mod open;
mod partials;
mod pool;
mod rows;
mod source;
mod stream;
mod sweep;

pub(crate) use gpu::Gpu;
pub(crate) use interface::Unusable;
pub(crate) use open::count_gpus;
