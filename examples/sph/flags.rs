//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Parser;

use crate::common::flags::{Common, number_in};

/// An ideal gas in the periodic unit cube, by smoothed particle hydrodynamics.
#[derive(Clone, Parser)]
#[command(name = "sph", allow_negative_numbers = true)]
pub struct Flags {
    /// A table with the columns mass, x, y, z, vx, vy, vz and u, the specific internal energy [default: Sedov's blast]
    #[arg(value_name = "IN.csv", conflicts_with = "lattice")]
    pub gas: Option<PathBuf>,
    /// Start Sedov's blast from N^3 particles
    #[arg(long, value_name = "N", default_value = "32")]
    pub lattice: NonZeroUsize,
    /// The smoothing length; the kernel reaches twice as far [default: 1.2 times the mean spacing]
    #[arg(long, value_name = "H", value_parser = number_in(1e-9..=1.0))]
    pub smoothing: Option<f64>,
    /// The time of a step [default: one that suits Sedov's blast of as many particles]
    #[arg(long, value_name = "X", value_parser = number_in(0.0..=1e100))]
    pub dt: Option<f64>,
    /// How many steps to take
    #[arg(long, default_value_t = 400)]
    pub steps: usize,
    /// Save those eight columns, with the rows in their order
    #[arg(long, value_name = "OUT.csv")]
    pub out: Option<PathBuf>,
    /// Save a time series for ParaView
    #[arg(long, value_name = "FILE.pvd")]
    pub vtk: Option<PathBuf>,
    /// How many frames follow the first in that series
    #[arg(long, value_name = "K", default_value = "20")]
    pub frames: NonZeroUsize,
    /// Draw the particles in a slice through the middle
    #[arg(long, value_name = "FILE.png")]
    pub picture: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}
