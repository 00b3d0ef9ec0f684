//! Solvers for fields: conjugate gradients, multigrid and the Fourier transform. This folder uses the grid, its kernels
//! and the exchange actor.
//!
//! Both elliptic solvers move the boundary values into the right-hand side, and then run the same `iteration`.

mod conjugate_gradient;
mod fft;
mod iteration;
mod multigrid;
mod operator;
mod stopping;
mod vector_kernels;

pub use conjugate_gradient::ConjugateGradient;
pub use fft::{Fft, Signal, Spectrum};
pub use multigrid::{Multigrid, MultigridBuilder, Obstacle};
pub use operator::{LinearOperator, Preconditioner};
pub use stopping::Convergence;
