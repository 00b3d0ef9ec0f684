//! The command line.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};
use ranktor::Route;

use crate::common::flags::Common;

/// Multiplies two matrices by SUMMA, on an array of tile actors.
#[derive(Clone, Parser)]
#[command(name = "matmul")]
pub struct Flags {
    /// The left factor, as a numpy array of real numbers with 2 axes [default: two matrices of 1024x1024]
    #[arg(value_name = "A.npy", requires = "right")]
    pub left: Option<PathBuf>,
    /// The right factor
    #[arg(value_name = "B.npy")]
    pub right: Option<PathBuf>,
    /// The edge of a tile
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = RangedU64ValueParser::<usize>::new().range(1..=1 << 30))]
    pub tile: usize,
    /// The way that panels take along rows and columns
    #[arg(long, value_enum, ignore_case = true, default_value_t = Way::Auto)]
    pub route: Way,
    /// Save the product as a numpy array
    #[arg(long, value_name = "FILE.npy")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Way {
    Auto,
    Ring,
    Tree,
    Direct,
}

impl Flags {
    pub fn route(&self) -> Route {
        [Route::Auto, Route::Ring, Route::Tree, Route::Direct][self.route as usize]
    }
}
