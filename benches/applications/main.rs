//! Task pools, entities and urgent messages, on threads and in the simulator.

#[path = "../../examples/accounts/bank.rs"]
#[expect(dead_code, reason = "only the account is needed")]
mod bank;
mod entities;
#[path = "../common/median.rs"]
mod median;
mod tasks;
#[path = "../../examples/uts/tree.rs"]
mod tree;

use median::median;

const ROUNDS: usize = 7;

fn main() -> ranktor::Result<()> {
    let wanted = std::env::args().nth(1).filter(|name| !name.starts_with('-'));
    let benchmarks: [(_, fn() -> _); 5] = [
        ("uts", tasks::uts),
        ("stealing", tasks::stealing),
        ("urgent", tasks::urgent),
        ("requests", entities::requests),
        ("durable", entities::durable),
    ];
    benchmarks
        .iter()
        .filter(|(name, _)| wanted.as_ref().is_none_or(|wanted| wanted == name))
        .try_for_each(|(_, run)| run())
}
