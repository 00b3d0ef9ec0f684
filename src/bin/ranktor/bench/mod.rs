//! `ranktor bench`: the cost of messages, halos, kernels and devices, through real actors.

mod device;
mod halo;
mod kernel;
mod messages;
mod multicast;

use clap::builder::RangedU64ValueParser;
use ranktor::{BoxError, World};

use crate::Report;

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

const LARGEST: u64 = 1 << 30;
const LATENCY_BYTES: usize = 8;
const RATE_BYTES: usize = 16;
const BANDWIDTH_BYTES: usize = 4 << 20;
const HALO_EDGE: usize = 32;
const KERNEL_EDGE: usize = 96;
const DEVICE_EDGE: usize = 256;

#[derive(Clone, Copy, clap::Subcommand)]
pub enum Bench {
    /// The time from a handler on rank 0 to one on rank 1
    Latency {
        /// The size of a message, up to 1 GiB
        #[arg(default_value_t = LATENCY_BYTES, value_parser = up_to(LARGEST))]
        bytes: usize,
    },
    /// How many messages from rank 0 an actor on rank 1 handles in a second
    Rate {
        /// The size of a message, up to 1 GiB
        #[arg(default_value_t = RATE_BYTES, value_parser = up_to(LARGEST))]
        bytes: usize,
    },
    /// The bytes a second of a ping-pong between ranks 0 and 1
    Bandwidth {
        /// The size of a message, up to 1 GiB
        #[arg(default_value_t = BANDWIDTH_BYTES, value_parser = up_to(LARGEST))]
        bytes: usize,
    },
    /// The time for a multicast from rank 0 to all ranks, and a sum back
    Multicast {
        /// The size of a message, up to 1 GiB
        #[arg(default_value_t = LATENCY_BYTES, value_parser = up_to(LARGEST))]
        bytes: usize,
        /// The route of the multicast
        #[arg(long, value_enum, ignore_case = true, default_value_t = multicast::Way::Auto)]
        route: multicast::Way,
    },
    /// The time for a multicast of 8 bytes from rank 0 to an array of actors, and a sum back
    Array {
        /// The number of elements
        #[arg(default_value_t = 1000, value_parser = up_to(10_000_000))]
        elements: usize,
    },
    /// The time to exchange a periodic halo, corners too, with a cube of f64 cells on each rank
    Halo {
        /// The cube's edge, in cells
        #[arg(default_value_t = HALO_EDGE, value_parser = up_to(100_000))]
        edge: usize,
    },
    /// Stencils, a masked kernel over ten fields and reductions on rank 0's processor, against plain loops
    Kernel {
        /// The edge of the stencils' cube, in cells
        #[arg(default_value_t = KERNEL_EDGE, value_parser = up_to(512))]
        edge: usize,
    },
    /// The bandwidth of a stencil and of copies on rank 0's device, and the time of a small kernel
    Device {
        /// The edge of the stencil's cube, in cells
        #[arg(default_value_t = DEVICE_EDGE, value_parser = up_to(100_000))]
        edge: usize,
    },
}

pub async fn measure(world: &World, which: Option<Bench>, report: &mut Report) -> Result<(), BoxError> {
    let all = vec![
        Bench::Latency { bytes: LATENCY_BYTES },
        Bench::Rate { bytes: RATE_BYTES },
        Bench::Bandwidth { bytes: BANDWIDTH_BYTES },
        Bench::Halo { edge: HALO_EDGE },
    ];
    for bench in which.map_or(all, |one| vec![one]) {
        match bench {
            Bench::Latency { bytes } => {
                let time = messages::one_way(world, "latency", bytes).await? * 1e6;
                report.add("latency_us", time, format!("latency, {bytes} bytes: {time:.3} us"));
            }
            Bench::Rate { bytes } => {
                let rate = messages::per_second(world, bytes).await?;
                let line = format!("rate, {bytes} bytes: {:.3} million messages a second", rate / 1e6);
                report.add("messages_per_s", rate, line);
            }
            Bench::Bandwidth { bytes } => {
                let rate = bytes as f64 / messages::one_way(world, "bandwidth", bytes).await? / 1e9;
                report.add("gb_per_s", rate, format!("bandwidth, {bytes} bytes: {rate:.2} GB/s"));
            }
            Bench::Multicast { bytes, route } => {
                let time = multicast::seconds(world, bytes, route).await? * 1e6;
                report.add("round_us", time, format!("multicast and sum, {bytes} bytes: {time:.2} us"));
            }
            Bench::Array { elements } => {
                let time = multicast::array_seconds(world, elements).await? * 1e6;
                report.add("round_us", time, format!("multicast and sum, {elements} elements: {time:.2} us"));
            }
            Bench::Halo { edge } => {
                let time = halo::seconds(world, edge).await? * 1e6;
                report.add("exchange_us", time, format!("halo, {edge}^3 cells a rank: {time:.1} us"));
            }
            Bench::Kernel { edge } | Bench::Device { edge } => {
                let alone = world.split(world.rank(), 0).await?;
                match (world.rank(), bench) {
                    (0, Bench::Kernel { .. }) => kernel::measure(&alone, edge, report).await?,
                    (0, _) => device::measure(&alone, edge, report).await?,
                    _ => {}
                }
            }
        }
    }
    Ok(())
}
