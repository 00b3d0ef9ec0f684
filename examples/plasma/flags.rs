//! The command line.

use std::path::PathBuf;

use clap::Parser;

use crate::common::flags::{Common, number_in, parse_plane};

/// Two cold beams of electrons that run through each other, in a periodic box. c = epsilon_0 = mass = -charge = 1.
#[derive(Clone, Parser)]
#[command(name = "plasma", allow_negative_numbers = true)]
pub struct Flags {
    /// The number of square cells along x and y
    #[arg(long, value_name = "NXxNY", default_value = "256x4", value_parser = parse_plane)]
    pub size: [usize; 2],
    /// The length of the box along x
    #[arg(long, value_name = "L", default_value_t = 2.6, value_parser = number_in(1e-9..=1e9))]
    pub length: f64,
    /// The speed of each beam
    #[arg(long, value_name = "V", default_value_t = 0.25, value_parser = number_in(-0.9999..=0.9999))]
    pub drift: f64,
    /// How long to run, in inverse plasma frequencies
    #[arg(long, value_name = "T", default_value_t = 48.0, value_parser = number_in(0.0..=1e9))]
    pub time: f64,
    /// Save the time, the field's energy and the kinetic energy after each step
    #[arg(long, value_name = "FILE.csv")]
    pub history: Option<PathBuf>,
    /// Draw the electrons by x and their momentum along it
    #[arg(long, value_name = "FILE.png")]
    pub picture: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}
