//! The back end whose memory is an NVIDIA GPU's, and whose kernels NVRTC compiles at run time.
//!
//! No call here waits for the GPU. Work is enqueued on streams, and the progress loop looks for its end. What does
//! block (compiling, pinning and freeing) runs on other threads. Only `library`, `driver` and `nvrtc`
//! call NVIDIA's libraries, and only they are left out without the `cuda` feature.

#![allow(unsafe_code)]

mod boxes;
#[cfg(feature = "cuda")]
mod driver;
mod expression;
mod gpu;
mod interface;
#[cfg(feature = "cuda")]
mod library;
#[cfg(feature = "cuda")]
mod nvrtc;
mod partials;
mod pool;
mod rows;
mod source;
mod stream;
mod sweep;
mod transfers;

pub(crate) use boxes::BoxCopies;
pub(crate) use gpu::Gpu;
pub(crate) use interface::{Arguments, Shape, Unusable, count_gpus};
pub(crate) use pool::Block;
pub(crate) use rows::{Motion, RowMove};
pub(crate) use stream::{CudaStream, Fence, Lane, passed};
pub(crate) use sweep::CudaSweep;
