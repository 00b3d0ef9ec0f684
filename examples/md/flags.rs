//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Parser;

use crate::common::flags::{Common, number_in};
use crate::common::saving::SavingFlags;

/// A Lennard-Jones fluid in a periodic box. Sigma, epsilon and mass are 1, unless a data file has others. The potential
/// is cut and not shifted.
#[derive(Clone, Parser)]
#[command(name = "md", allow_negative_numbers = true)]
pub struct Flags {
    /// Start from this LAMMPS data file of atomic style
    #[arg(long, value_name = "FILE", conflicts_with = "lattice")]
    pub data: Option<PathBuf>,
    /// Start from N^3 cells of an fcc crystal, at a density of 0.8442 and a temperature of 1.44
    #[arg(long, value_name = "N", default_value = "20")]
    pub lattice: NonZeroUsize,
    /// The step to end at; each takes a time of 0.005
    #[arg(long, default_value_t = 500)]
    pub steps: usize,
    /// The distance beyond which there is no force, for the pairs that have no cutoff of their own
    #[arg(long, default_value_t = 2.5, value_parser = number_in(0.01..=1000.0))]
    pub cutoff: f64,
    /// List the pairs every N steps, which may miss some [default: whenever one could be missed]
    #[arg(long, value_name = "N")]
    pub rebuild_every: Option<NonZeroUsize>,
    /// Draw the atoms in a slice through the middle
    #[arg(long, value_name = "FILE.png")]
    pub picture: Option<PathBuf>,
    #[command(flatten)]
    pub saving: SavingFlags,
    #[command(flatten)]
    pub common: Common,
}
