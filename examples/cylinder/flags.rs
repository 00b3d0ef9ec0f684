//! The command line.

use std::path::PathBuf;

use clap::Parser;

use crate::common::flags::{Common, number_in, parse_plane};

/// Flow past a cylinder in a channel, by the lattice-Boltzmann method. Lengths are in cells, and times in steps.
#[derive(Clone, Parser)]
#[command(name = "cylinder")]
pub struct Flags {
    /// The channel
    #[arg(long, value_name = "LENGTHxHEIGHT", default_value = "640x160", value_parser = parse_plane)]
    pub size: [usize; 2],
    /// The cylinder's diameter; 0 leaves the channel empty [default: a sixth of the height]
    #[arg(long, allow_negative_numbers = true, value_parser = number_in(0.0..=1e9))]
    pub diameter: Option<f64>,
    /// The mean speed times the diameter, or times the height of an empty channel, over the viscosity
    #[arg(long, default_value_t = 100.0, allow_negative_numbers = true, value_parser = number_in(0.001..=1e6))]
    pub reynolds: f64,
    /// The mean speed of the inflow
    #[arg(long, default_value_t = 0.06, allow_negative_numbers = true, value_parser = number_in(0.0001..=0.2))]
    pub speed: f64,
    /// How many steps to take
    #[arg(long, default_value_t = 20_000)]
    pub steps: usize,
    /// Save the speed along the channel as a numpy array, with a row for each height
    #[arg(long, value_name = "FILE.npy")]
    pub out: Option<PathBuf>,
    /// Save the velocity, the vorticity and the mask for ParaView
    #[arg(long, value_name = "FILE.vti")]
    pub vtk: Option<PathBuf>,
    /// Draw the vorticity
    #[arg(long, value_name = "FILE.png")]
    pub picture: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}
