//! The rate of requests to entities, with a store and without.

use std::collections::VecDeque;
use std::time::Instant;

use ranktor::prelude::*;
use ranktor::{Reply, Result, Sqlite, Store, Stored};

use crate::bank::{Account, Deposit};
use crate::{ROUNDS, median};

const IN_FLIGHT: usize = 256;

/// Returns the requests a second.
async fn rate(count: usize, send: impl Fn(usize) -> Reply<Result<i64, String>>) -> Result<f64, BoxError> {
    let start = Instant::now();
    let mut replies = VecDeque::from_iter((0..IN_FLIGHT).map(&send));
    let mut later = IN_FLIGHT..count;
    while let Some(reply) = replies.pop_front() {
        assert!(reply.await?? > 0);
        replies.extend(later.next().map(&send));
    }
    Ok(count as f64 / start.elapsed().as_secs_f64())
}

fn keys() -> impl Iterator<Item = String> {
    (0..).map(|number| format!("{number:08}"))
}

pub fn requests() -> Result<()> {
    const COUNT: usize = 300_000;
    let job = Runtime::builder().ranks(2).run(async |world| {
        let member = Group::new(&world, "members", Account::default())?.on(1);
        let accounts = Entities::builder("accounts", |_| Account::default()).build(&world)?;
        if world.rank() == 0 {
            let keys = Vec::from_iter(keys().filter(|key| accounts.rank_of(key) == 1).take(1000));
            let mut rates = Vec::new();
            let mut ratios = Vec::new();
            for _ in 0..ROUNDS {
                let own =
                    rate(COUNT, |number| accounts.at(&keys[number % keys.len()]).send(Deposit { amount: 1 })).await?;
                ratios.push(own / rate(COUNT, |_| member.send(Deposit { amount: 1 })).await?);
                rates.push(own / 1e6);
            }
            println!(
                "requests to 1,000 live entities: {:.2} million a second, {:.2}x those to a group",
                median(rates),
                median(ratios)
            );
        }
        Ok(())
    });
    job.map(drop)
}

pub fn durable() -> Result<()> {
    const SINGLE: u64 = 300;
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("cargo has made the folder");
    let file = folder.path().join("accounts.db");
    let job = Runtime::builder().ranks(2).run(async move |world| {
        let store = Sqlite::open(&file).await?;
        let accounts = Entities::builder("accounts", |_| Account::default()).store(store.clone()).build(&world)?;
        if world.rank() == 0 {
            let keys = Vec::from_iter(keys().take(1000));
            let mut rates = Vec::new();
            let mut ratios = Vec::new();
            for key in &keys[..ROUNDS] {
                let own =
                    rate(30_000, |number| accounts.at(&keys[number % keys.len()]).send(Deposit { amount: 1 })).await?;
                let start = Instant::now();
                for version in 1..=SINGLE {
                    let state = Stored { version, state: version.to_le_bytes().repeat(2) };
                    assert_eq!(store.write("single", &[(key.clone(), state)]).await?, [true]);
                }
                ratios.push(own * start.elapsed().as_secs_f64() / SINGLE as f64);
                rates.push(own);
            }
            println!(
                "durable deposits in SQLite: {:.0} a second, {:.1}x one transaction each",
                median(rates),
                median(ratios)
            );
        }
        Ok(())
    });
    job.map(drop)
}
