//! The command line.

use clap::{Parser, Subcommand};

use crate::common::flags::{Common, parse_size};

/// Runs one of the NAS Parallel Benchmarks; MG of class W by default.
#[derive(Clone, Parser)]
#[command(name = "nas", mut_args = |flag| flag.global(true))]
pub struct Flags {
    #[command(subcommand)]
    pub benchmark: Option<Benchmark>,
    /// The seed of the random numbers, which is odd and below 2^46
    #[arg(long, default_value = "314159265", allow_negative_numbers = true, value_parser = parse_seed)]
    pub seed: u64,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Clone, Subcommand)]
pub enum Benchmark {
    /// V-cycles for Poisson's equation in a periodic cube. Class A has the size 256
    Mg {
        /// The cells along each axis, which are a power of two
        #[arg(long, value_name = "N", default_value = "128", allow_negative_numbers = true, value_parser = parse_edge)]
        size: usize,
        /// How many V-cycles to make
        #[arg(long, value_name = "K", default_value_t = 4, allow_negative_numbers = true)]
        steps: usize,
    },
    /// Diffusion in a periodic box, by Fourier transforms. Class A has the size 256x256x128
    Ft {
        /// The cells along each axis
        #[arg(long, value_name = "NXxNYxNZ", default_value = "128x128x32", value_parser = parse_box)]
        size: [usize; 3],
        /// How many time steps to take
        #[arg(long, value_name = "K", default_value_t = 6, allow_negative_numbers = true)]
        steps: usize,
    },
}

impl Default for Benchmark {
    fn default() -> Self {
        Self::Mg { size: 128, steps: 4 }
    }
}

fn parse_seed(text: &str) -> Result<u64, &'static str> {
    text.parse().ok().filter(|&seed: &u64| seed % 2 == 1 && seed < 1 << 46).ok_or("write an odd number below 2^46")
}

fn parse_edge(text: &str) -> Result<usize, &'static str> {
    text.parse()
        .ok()
        .filter(|edge: &usize| edge.is_power_of_two() && *edge >= 4)
        .ok_or("write a power of two from 4 on")
}

fn parse_box(text: &str) -> Result<[usize; 3], &'static str> {
    parse_size(text).ok().and_then(|size| size.try_into().ok()).ok_or("write 3 whole numbers above 0, as in 64x64x32")
}
