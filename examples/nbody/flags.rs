//! The command line.

use std::path::PathBuf;

use clap::Parser;

use crate::common::flags::{Common, number_in};

/// Bodies under their own gravity, with G = 1, by the method of Barnes and Hut.
#[derive(Clone, Parser)]
#[command(name = "nbody", allow_negative_numbers = true)]
pub struct Flags {
    /// A table with the columns mass, x, y, z, vx, vy and vz [default: two galaxies that meet]
    #[arg(value_name = "IN.csv")]
    pub bodies: Option<PathBuf>,
    /// How many steps to take
    #[arg(long, default_value_t = 300)]
    pub steps: usize,
    /// The time of a step
    #[arg(long, default_value_t = 0.02, value_parser = number_in(-1e100..=1e100))]
    pub dt: f64,
    /// A group of bodies counts as one where its size is less than this of its distance; 0 is exact
    #[arg(long, default_value_t = 0.5, value_parser = number_in(0.0..=10.0))]
    pub theta: f64,
    /// Plummer's softening length
    #[arg(long, default_value_t = 0.05, value_parser = number_in(0.0..=1e100))]
    pub softening: f64,
    /// Save those seven columns, with the rows in their order
    #[arg(long, value_name = "OUT.csv")]
    pub out: Option<PathBuf>,
    /// Draw the bodies, seen along z
    #[arg(long, value_name = "FILE.png")]
    pub picture: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}
