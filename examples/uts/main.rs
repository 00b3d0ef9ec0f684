//! The Unbalanced Tree Search: counts the nodes of a random tree whose subtrees differ wildly in size.
//!
//! The example shows a task pool. Every node is a task, and work stealing keeps all ranks busy, although nobody can
//! know beforehand where the work lies. The tree and its worker are in `tree.rs`.

#[path = "../common/mod.rs"]
mod common;
mod tree;

use std::time::Instant;

use clap::{Parser, value_parser};
use ranktor::prelude::*;
use serde_json::json;

use common::flags::number_in;
use tree::{Counts, Tree, search};

/// If a node has more children than this on average, a binomial tree is likely to have no end.
const MOST_GROWTH: f64 = 1.0001;

/// Counts the nodes of an unbalanced tree, by work stealing. The tree is binomial with --q and --m, and otherwise
/// geometric.
#[derive(Parser)]
#[command(name = "uts")]
struct Flags {
    /// Decides the tree
    #[arg(long, value_name = "S", default_value_t = 19)]
    seed: u32,
    /// The number of the root's children in a binomial tree, or the mean number of a node's in a geometric one
    #[arg(long, value_name = "B", default_value_t = 4.0, value_parser = number_in(0.0..=1e7))]
    root: f64,
    /// The depth of a geometric tree
    #[arg(long, value_name = "D", default_value_t = 10, conflicts_with = "q")]
    depth: u32,
    /// The probability that a node of a binomial tree has children
    #[arg(long, requires = "m", value_parser = number_in(0.0..=1.0))]
    q: Option<f64>,
    /// The number of those children
    #[arg(long, requires = "q", value_parser = value_parser!(u32).range(..=1_000_000))]
    m: Option<u32>,
    #[command(flatten)]
    common: common::flags::Common,
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.common.runtime().run(async move |world| {
        let tree = match flags.q.zip(flags.m) {
            Some((q, m)) if q * f64::from(m) > MOST_GROWTH => {
                return Err(format!("--q {q} and --m {m} give a tree with no end; keep their product below 1").into());
            }
            Some((q, m)) => Tree::Binomial { first: flags.root as u32, q, m },
            None => Tree::Geometric { mean: flags.root, depth: flags.depth },
        };
        world.barrier().await?;
        let start = Instant::now();
        let own = search(&world, tree, flags.seed).await?;
        let seconds = start.elapsed().as_secs_f64();
        let Some(all) = world.gather(0, own).await? else { return Ok(()) };
        let by_rank = Vec::from_iter(all.iter().map(|counts| counts.nodes));
        let Counts { nodes, leaves, depth } = all.into_iter().fold(Counts::default(), Counts::combine);
        let summary = format!(
            "{nodes} nodes, {leaves} leaves, depth {depth}\n{seconds:.2} s on {} ranks, {:.1} million nodes a second",
            world.size(),
            nodes as f64 / seconds / 1e6
        );
        let figures =
            json!({ "nodes": nodes, "leaves": leaves, "depth": depth, "nodes_by_rank": by_rank, "loop_s": seconds });
        Ok(flags.common.report(&world, figures, &summary)?)
    });
    job.map(drop)
}
