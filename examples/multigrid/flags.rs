//! The command line.

use std::path::PathBuf;

use clap::Parser;

use crate::common::flags::{Common, number_in};

/// Solves -div(k grad u) = f on the unit square by V-cycles, for a k that varies and a u that is known.
#[derive(Clone, Parser)]
#[command(name = "multigrid")]
pub struct Flags {
    /// The grid has 2^N - 1 points along each axis
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=24))]
    pub levels: u32,
    /// Stop when the residual's norm is at most this part of the source's
    #[arg(long, default_value = "1e-8", allow_negative_numbers = true, value_parser = number_in(1e-16..=1.0))]
    pub tolerance: f64,
    /// The most V-cycles to make
    #[arg(long, value_name = "N", default_value_t = 50)]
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
