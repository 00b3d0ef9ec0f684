//! The stores for SQLite and PostgreSQL, and samples of what they keep.

use std::path::Path;

use ranktor::prelude::*;
use ranktor::{MemoryStore, Postgres, Sqlite, Store, Stored};

use crate::common::postgres::Server;
use crate::common::process::{finish, limited};
use crate::common::{alone, in_time};
use crate::counter::*;

const KEYS: [&str; 7] = ["", "a", "A", "a ", "'); DROP TABLE ranktor_entities; --", "a\0b", "{\"ü\",\\語}"];

fn run(job: impl AsyncFn(World) -> Result<(), BoxError> + Send + Sync + 'static) {
    let _turn = alone();
    in_time(|| Runtime::builder().ranks(4).run(job)).unwrap();
}

async fn check_contract(world: &World, store: impl Store) -> Result<(), BoxError> {
    let name = &format!("it's {}", world.rank());
    let keys = Vec::from_iter(KEYS.map(String::from).into_iter().chain(["語".repeat(341)]));
    let states = |version: u64| {
        let stored = |key: &String| Stored { version, state: [key.as_bytes(), &[0, 255, version as u8]].concat() };
        Vec::from_iter(keys.iter().map(|key| (key.clone(), stored(key))))
    };
    assert_eq!(store.load(name, &keys).await?, vec![None; keys.len()]);
    for (version, is_accepted) in [(2, false), (1, true), (1, false), (3, false), (2, true), (2, false)] {
        assert_eq!(store.write(name, &states(version)).await?, vec![is_accepted; keys.len()], "version {version}");
    }
    let mixed = [states(1).remove(0), states(3).remove(1)];
    assert_eq!(store.write(name, &mixed).await?, [false, true]);
    let mut expected = Vec::from_iter(states(2).into_iter().map(|(_, stored)| Some(stored)));
    expected[1] = Some(mixed[1].1.clone());
    assert_eq!(store.load(name, &keys).await?, expected);
    Ok(())
}

#[test]
fn every_store_keeps_any_key_apart_and_takes_only_the_next_version() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::new();
    let url = server.url();
    run(async move |world| {
        check_contract(&world, MemoryStore::new()).await?;
        check_contract(&world, Sqlite::open(folder.path().join("new.db")).await?).await?;
        check_contract(&world, Postgres::connect(&url).await?).await
    });
}

async fn check_sample(world: &World, store: impl Store) -> Result<(), BoxError> {
    let counters = counters(1).store(store).build(world)?;
    for (number, key) in (1..).zip(KEYS).filter(|_| world.rank() == 0) {
        counters.at(key).send(Numbered(0, 1)).await?;
        assert_eq!(counters.at(key).send(Total()).await?, 1000 * number + 2);
    }
    Ok(())
}

fn sample(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/applications/version-1").join(name)
}

#[test]
fn a_file_of_version_1_opens() {
    let copy = tempfile::tempdir().unwrap();
    std::fs::copy(sample("counters.db"), copy.path().join("counters.db")).unwrap();
    run(async move |world| check_sample(&world, Sqlite::open(copy.path().join("counters.db")).await?).await);
}

#[test]
fn a_table_of_version_1_opens() {
    let server = Server::new();
    let url = server.url();
    let loaded = finish(limited("psql").args([&url, "--set=ON_ERROR_STOP=1", "--file"]).arg(sample("counters.sql")));
    assert_eq!(loaded.status, 0, "{loaded}");
    run(async move |world| check_sample(&world, Postgres::connect(&url).await?).await);
}
