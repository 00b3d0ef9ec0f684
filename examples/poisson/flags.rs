//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use crate::common::flags::{Common, number_in};

/// Solves 6u - (sum of the 6 neighbours) = f by conjugate gradients, with u = 0 on walls and outside.
#[derive(Clone, Parser)]
#[command(name = "poisson")]
pub struct Flags {
    /// The source f, as a numpy array of real numbers with 3 axes [default: two charges beside a wall with a slit]
    #[arg(value_name = "F.npy")]
    pub source: Option<PathBuf>,
    /// A numpy array of the same shape that is true, or not 0, on walls
    #[arg(long, value_name = "FILE.npy", requires = "source")]
    pub walls: Option<PathBuf>,
    /// Stop when the residual's norm is at most this part of the source's
    #[arg(long, default_value = "1e-8", allow_negative_numbers = true, value_parser = number_in(1e-16..=1.0))]
    pub tolerance: f64,
    /// With multigrid, the number of iterations does not grow with the size
    #[arg(long, value_enum, default_value_t = Preconditioning::None)]
    pub preconditioner: Preconditioning,
    /// Save u as a numpy array
    #[arg(long, value_name = "FILE.npy")]
    pub out: Option<PathBuf>,
    /// Draw the middle plane of u
    #[arg(long, value_name = "FILE.png")]
    pub picture: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Preconditioning {
    None,
    Multigrid,
}
