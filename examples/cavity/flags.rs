//! The command line.

use std::path::PathBuf;

use clap::Parser;

use crate::common::flags::{Common, number_in};

/// Runs the lid-driven cavity to its steady state: a unit square of fluid, whose top moves to the right at speed 1.
#[derive(Clone, Parser)]
#[command(name = "cavity")]
pub struct Flags {
    /// The cells along each side
    #[arg(long, value_name = "N", default_value_t = 64, allow_negative_numbers = true, value_parser = clap::value_parser!(u32).range(4..=4096))]
    pub cells: u32,
    /// The Reynolds number. From about 8,000 on, the flow has no steady state
    #[arg(long, value_name = "R", default_value = "100", allow_negative_numbers = true, value_parser = number_in(0.01..=5000.0))]
    pub reynolds: f64,
    /// Save the speed in each cell as a numpy array, whose first row is at the lid
    #[arg(long, value_name = "FILE.npy")]
    pub out: Option<PathBuf>,
    /// Draw the speed
    #[arg(long, value_name = "FILE.png")]
    pub picture: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}
