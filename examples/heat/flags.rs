//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::common::flags::{Common, parse_size};
use crate::common::saving::SavingFlags;

/// Heat spreading through a line, a plate or a box: u += alpha * (sum of the neighbours - their number * u).
#[derive(Clone, Parser)]
#[command(name = "heat")]
pub struct Flags {
    /// Start from this numpy array of real numbers, with 1 to 3 axes
    #[arg(long, value_name = "FILE.npy", conflicts_with = "size")]
    pub init: Option<PathBuf>,
    /// Start from three hot balls, in a grid of this size
    #[arg(long, value_name = "A[xB[xC]]", default_value = "160x160x160", value_parser = parse_size)]
    pub size: std::vec::Vec<usize>,
    /// The step to end at
    #[arg(long, default_value_t = 1000)]
    pub steps: usize,
    /// The diffusion number; stable up to 1 / (2 * axes)
    #[arg(long, default_value_t = 0.1, allow_negative_numbers = true, value_parser = parse_alpha)]
    pub alpha: f64,
    /// What lies outside
    #[arg(long, value_enum, ignore_case = true, default_value_t = Boundary::Periodic)]
    pub boundary: Boundary,
    /// Save the result as a numpy array
    #[arg(long, value_name = "FILE.npy")]
    pub out: Option<PathBuf>,
    /// Draw the result, or its middle plane
    #[arg(long, value_name = "FILE.png")]
    pub picture: Option<PathBuf>,
    #[command(flatten)]
    pub saving: SavingFlags,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum)]
pub enum Boundary {
    /// The other end
    Periodic,
    /// Zero
    Fixed,
    /// The same as the last cell inside
    Mirror,
}

fn parse_alpha(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|alpha: &f64| alpha.is_finite()).ok_or("write a number such as 0.1".into())
}
