//! The command line.

use std::path::PathBuf;

use clap::Parser;

use crate::common::flags::{Common, parse_plane};

/// Conway's Game of Life, or any other B/S rule, on a torus.
#[derive(Clone, Parser)]
#[command(name = "life")]
pub struct Flags {
    /// A pattern in RLE format, which may name its rule [default: the acorn]
    #[arg(value_name = "F.rle")]
    pub pattern: Option<PathBuf>,
    /// The torus [default: the one in the pattern's rule, or else the pattern and 150 cells round it]
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = parse_plane)]
    pub size: Option<[usize; 2]>,
    /// How many generations to compute
    #[arg(long, default_value_t = 3000)]
    pub generations: usize,
    /// Save the last generation as a numpy array of 0 and 1
    #[arg(long, value_name = "FILE.npy")]
    pub out: Option<PathBuf>,
    /// Draw the last generation
    #[arg(long, value_name = "FILE.png")]
    pub picture: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}
