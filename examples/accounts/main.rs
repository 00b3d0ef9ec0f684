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
use std::path::PathBuf;

use clap::Parser;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use ranktor::prelude::*;
use ranktor::{MemoryStore, Postgres, Sqlite, Store};
use serde_json::json;

use bank::Account;
use http::Service;

/// Keeps bank accounts on all ranks. Without --serve, the ranks move money between a few, and check that none is lost.
#[derive(Parser)]
#[command(name = "accounts")]
struct Flags {
    /// Answer GET and POST /accounts/KEY, and GET /healthz, /livez and /metrics at this address, until a signal comes
    #[arg(long, value_name = "ADDRESS", requires = "store")]
    serve: Option<String>,
    /// A file for SQLite, or a URL such as postgres://user@host/database
    #[arg(long)]
    store: Option<String>,
    /// A file that holds the password for PostgreSQL, which keeps it off the command line
    #[arg(long, value_name = "FILE", requires = "store")]
    password_file: Option<PathBuf>,
    /// Write the log to standard error as one JSON object a line
    #[arg(long)]
    log_json: bool,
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
    let pings = Entities::builder("liveness", |_| Account::default()).build(world)?;
    world.barrier().await?;
    // The other ranks are done here. Their accounts go on until the job is quiet.
    if world.rank() == 0 {
        let listener = TcpListener::bind(address).map_err(|cause| format!("cannot listen at {address}: {cause}"))?;
        tracing::info!(ranks = world.size(), "listening at http://{}", listener.local_addr()?);
        let service = Service { accounts, probes, pings, handle: world.handle() };
        tokio::task::spawn_blocking(|| service.serve(listener)).await??;
    }
    Ok(flags.common.describe(world, json!({}), "the service has stopped"))
}

fn with_password(url: &str, flags: &Flags) -> Result<String, BoxError> {
    let Some(path) = &flags.password_file else { return Ok(url.into()) };
    let text = std::fs::read_to_string(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    let password = utf8_percent_encode(text.trim_end_matches(['\r', '\n']), NON_ALPHANUMERIC);
    Ok(format!("{url}{}password={password}", if url.contains('?') { '&' } else { '?' }))
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(tracing::Level::INFO);
    if flags.log_json {
        log.json().flatten_event(true).init()
    } else {
        log.init()
    }
    let runtime = flags.common.runtime().stop_on_signals(flags.serve.is_some()).survive(flags.serve.is_some());
    let job = runtime.run(async move |world| match &flags.store {
        Some(url) if url.contains("://") => {
            run(&world, &flags, Postgres::connect(&with_password(url, &flags)?).await?).await
        }
        Some(file) => run(&world, &flags, Sqlite::open(file).await?).await,
        None => run(&world, &flags, MemoryStore::new()).await,
    });
    common::flags::print_results(job?)
}
