//! The command line.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Parser};

use crate::common::flags::{Common, parse_plane};

/// The upper half of the Mandelbrot set, again and again, by tile actors that move to balance their load.
#[derive(Clone, Parser)]
#[command(name = "mandelbrot")]
pub struct Flags {
    /// The picture
    #[arg(long, value_name = "WIDTHxHEIGHT", default_value = "1280x640", value_parser = parse_plane)]
    pub size: [usize; 2],
    /// The most iterations of a pixel
    #[arg(long, value_name = "N", default_value_t = 1000)]
    pub limit: u32,
    /// How often to compute all of it
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    pub frames: u32,
    /// Whether tiles move between frames
    #[arg(long, value_name = "on|off", default_value = "on", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub balance: bool,
    /// Save the iterations of each pixel as a numpy array
    #[arg(long, value_name = "FILE.npy")]
    pub out: Option<PathBuf>,
    /// Draw them
    #[arg(long, value_name = "FILE.png")]
    pub picture: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}
