//! The command line.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};

use crate::common::flags::{Common, number_in};

#[derive(Clone, Copy, ValueEnum)]
pub enum Problem {
    /// A shock tube along axis 0
    Sod,
    /// A blast wave from the centre
    Sedov,
}

/// Shocks in an ideal gas, in the unit square with reflecting walls.
#[derive(Clone, Parser)]
#[command(name = "euler")]
pub struct Flags {
    /// The gas at the start
    #[arg(long, value_enum, default_value_t = Problem::Sedov)]
    pub problem: Problem,
    /// The cells along each axis
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = RangedU64ValueParser::<usize>::from(2..))]
    pub cells: usize,
    /// The time to reach
    #[arg(long, default_value_t = 0.2, allow_negative_numbers = true, value_parser = number_in(0.0..=1e6))]
    pub time: f64,
    /// Save the density as a numpy array
    #[arg(long, value_name = "FILE.npy")]
    pub out: Option<PathBuf>,
    /// Save a time series of the density, the velocity and the pressure for ParaView
    #[arg(long, value_name = "FILE.pvd")]
    pub vtk: Option<PathBuf>,
    /// How many frames the series has after the one of the start
    #[arg(long, default_value_t = 20, requires = "vtk", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub frames: u32,
    /// Draw the density
    #[arg(long, value_name = "FILE.png")]
    pub picture: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}
