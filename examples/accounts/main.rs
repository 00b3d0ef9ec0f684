//! Bank accounts as durable entities, behind an HTTP service.
//!
//! The example shows an actor for each key. ranktor finds its rank, starts it on its first request, and replies only
//! when its new balance is in the store. So no acknowledged deposit is lost, even if the job or the database is killed.
//! After a lost rank the closure runs again, and the keys move to the survivors. The account is in `bank.rs`, and the
//! endpoints are in `http.rs`.

mod bank;
#[path = "../common/mod.rs"]
mod common;
mod http;

use std::net::TcpListener;

use clap::Parser;
use ranktor::prelude::*;
use ranktor::{MemoryStore, Postgres, Sqlite, Store};
use serde_json::json;

use bank::Account;
use http::Service;

/// Keeps bank accounts on all ranks. Without --serve, the ranks move money between a few, and check that none is lost.
#[derive(Parser)]
#[command(name = "accounts")]
struct Flags {
    /// Answer GET and POST /accounts/KEY, GET /healthz and GET /metrics at this address, until a signal comes
    #[arg(long, value_name = "ADDRESS", requires = "store")]
    serve: Option<String>,
    /// A file for SQLite, or a URL such as postgres://user@host/database
    #[arg(long)]
    store: Option<String>,
    #[command(flatten)]
    common: common::flags::Common,
}

async fn run(world: &World, flags: &Flags, store: impl Store + Clone) -> Result<Option<String>, BoxError> {
    let accounts = Entities::builder("accounts", |_| Account::default()).store(store.clone()).build(world)?;
    let Some(address) = &flags.serve else {
        let [gained, paid] = bank::transfer(world, &accounts).await?;
        let summary = format!("{paid} was paid in, and after all transfers the accounts have gained {gained}");
        return Ok(flags.common.describe(world, json!({ "paid": paid, "gained": gained }), &summary));
    };
    let probes = Entities::builder("health", |_| Account::default()).store(store).build(world)?;
    world.barrier().await?;
    // The other ranks are done here. Their accounts go on until the job is quiet.
    if world.rank() == 0 {
        let listener = TcpListener::bind(address).map_err(|cause| format!("cannot listen at {address}: {cause}"))?;
        eprintln!("listening at http://{}", listener.local_addr()?);
        let service = Service { accounts, probes, handle: world.handle() };
        tokio::task::spawn_blocking(|| service.serve(listener)).await??;
    }
    Ok(flags.common.describe(world, json!({}), "the service has stopped"))
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let runtime = flags.common.runtime().stop_on_signals(flags.serve.is_some()).survive(flags.serve.is_some());
    let job = runtime.run(async move |world| match &flags.store {
        Some(url) if url.contains("://") => run(&world, &flags, Postgres::connect(url).await?).await,
        Some(file) => run(&world, &flags, Sqlite::open(file).await?).await,
        None => run(&world, &flags, MemoryStore::new()).await,
    });
    common::flags::print_results(job?)
}
