//! The Fourier transform of fields.
//!
//! A transform is a sequence of `stages`. Each has a decomposition in which some axes are not split, and transforms the
//! lines along those, in a `pass` for each axis. A `transpose` moves the values from one stage to the next. All of this
//! happens on the host.

mod lanes;
mod lines;
mod pass;
mod spectrum;
mod stages;
mod tile;
mod transform;
mod transpose;

pub use spectrum::{Signal, Spectrum};
pub use transform::Fft;
