//! The `uts` example.

#[path = "../../examples/uts/tree.rs"]
mod tree;

use ranktor::Combine;

use crate::common::on;
use crate::program::{Desk, Layout, layouts};
use tree::{Counts, Node, Search, Tree, search};

#[test]
fn the_sample_tree_t1_has_its_published_size() {
    let report = Desk::new().json(Layout::Threads(2), "uts --seed 19 --root 4 --depth 10");
    assert!(report["nodes"] == 4_130_071 && report["leaves"] == 3_305_118 && report["depth"] == 10, "{report}");
}

#[test]
fn a_binomial_tree_has_the_same_size_on_any_ranks() {
    let line = "uts --seed 7 --root 200 --q 0.19 --m 5";
    let alone = Desk::new().json(Layout::Threads(1), line);
    for layout in layouts(&[3]).into_iter().chain([Layout::Sim(100)]) {
        let report = Desk::new().json(layout, line);
        assert!(["nodes", "leaves", "depth"].iter().all(|key| report[key] == alone[key]), "{report}");
    }
}

#[test]
fn the_search_counts_what_a_serial_loop_does() {
    on(&[2, 7]).seeds(100).passes(async |world| {
        let tree = Tree::Binomial { first: 30, q: 0.22, m: 4 };
        let seed = world.seed() as u32;
        let mut serial = Search { tree, counts: Counts::default() };
        let mut stack = vec![Node::root(seed)];
        while let Some(node) = stack.pop() {
            stack.extend(serial.visit(node));
        }
        assert_eq!(world.all_reduce(search(&world, tree, seed).await?, Counts::combine).await?, serial.counts);
        let flat = search(&world, Tree::Geometric { mean: 4.0, depth: 0 }, seed).await?;
        assert_eq!(flat.nodes, u64::from(world.rank() == 0));
        Ok(())
    });
}

#[test]
fn bad_values_are_named() {
    Desk::new().refuses("uts --q 0.5 --m 3", &["--q 0.5", "no end"]);
    Desk::new().refuses("uts --q 0.1", &["--m"]);
}
