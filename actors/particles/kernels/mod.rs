//! Users' kernels over particles.
//!
//! `particle` and `neighbour` are what a kernel is written against. They translate its calls into those of a kernel
//! over rows, and name each operand with a `target`. `step` runs a kernel: `lists` brings its neighbours up to date,
//! `bindings` finds the memory of its operands, and `deposits` adds to the fields afterwards. `shape` has the weights
//! of a gather or a deposit.

mod bindings;
mod deposits;
mod lists;
mod neighbour;
mod neighbours;
mod particle;
mod shape;
mod step;
mod target;

pub use neighbour::Neighbour;
pub use neighbours::{Neighbours, NeighboursBuilder};
pub use particle::{Particle, ParticleKernel};
pub use shape::Shape;
pub use step::ParticleStep;
