//! The back end whose memory is an NVIDIA GPU's, and whose kernels NVRTC compiles at run time.
//!
//! Only the synchronous views of columns wait for the GPU. Work is enqueued on streams, and the progress loop polls for
//! its completion. What does block (compiling, pinning and freeing) runs on other threads. Without the `cuda` feature
//! `library` opens nothing, so there is no GPU.

mod backend;
mod constants;
mod copies;
mod driver;
mod expression;
mod gpu;
mod library;
mod nvrtc;
mod outcome;
mod partials;
mod pool;
mod row_passes;
mod row_source;
mod row_sweep;
mod source;
mod stream;
mod sweep;
mod thread_layout;

pub(crate) use driver::count_gpus;
pub(crate) use gpu::Gpu;
pub(crate) use library::Unusable;
