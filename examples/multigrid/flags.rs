//! The command line.

use std::path::PathBuf;

use clap::Parser;

use crate::common::flags::Common;

/// Solves -div(k grad u) = f on the unit square by V-cycles, for a k that varies and a u that is known.
#[derive(Clone, Parser)]
#[command(name = "multigrid")]
pub struct Flags {
    /// The finest of N levels has 2^N - 1 points along each axis
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=24))]
    pub levels: u32,
    /// How many V-cycles to make
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub cycles: usize,
    /// Save u as a numpy array
    #[arg(long, value_name = "FILE.npy")]
    pub out: Option<PathBuf>,
    /// Draw u
    #[arg(long, value_name = "FILE.png")]
    pub picture: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}
