//! The HTTP endpoints. They run on a thread of their own, so that they cost no rank's actors any time.

use std::net::TcpListener;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use ranktor::Handle;
use ranktor::prelude::*;
use serde_json::{Value, json};

use crate::bank::{Account, Deposit};

const LONGEST_BODY: usize = 4096;
/// After a signal, the requests under way get this long.
const DRAIN_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Service {
    pub accounts: Entities<Account>,
    /// Entities whose changes show that each rank can write to the store.
    pub probes: Entities<Account>,
    /// Entities with no store, whose replies show that each rank handles messages.
    pub pings: Entities<Account>,
    pub handle: Handle,
}

type Failure = (StatusCode, Json<Value>);

fn failure(status: StatusCode, cause: impl ToString) -> Failure {
    (status, Json(json!({ "error": cause.to_string() })))
}

fn unserved(error: ranktor::Error) -> Failure {
    match error.kind() {
        ErrorKind::Limit => failure(StatusCode::BAD_REQUEST, error),
        ErrorKind::Store | ErrorKind::Ended => failure(StatusCode::SERVICE_UNAVAILABLE, error),
        _ => failure(StatusCode::INTERNAL_SERVER_ERROR, error),
    }
}

async fn deposit(
    service: State<Service>,
    Path(key): Path<String>,
    Json(deposit): Json<Deposit>,
) -> Result<Json<Value>, Failure> {
    let balance = service.accounts.at(key).send(deposit).await.map_err(unserved)?;
    Ok(Json(json!({ "balance": balance.map_err(|refusal| failure(StatusCode::CONFLICT, refusal))? })))
}

async fn balance(service: State<Service>, key: Path<String>) -> Result<Json<Value>, Failure> {
    deposit(service, key, Json(Deposit { amount: 0 })).await
}

async fn readiness(service: State<Service>) -> Result<(), Failure> {
    ask_each_rank(&service.probes, &service.handle).await
}

/// A restart does not mend a database that is away, so liveness does not depend on the store.
async fn liveness(service: State<Service>) -> Result<(), Failure> {
    ask_each_rank(&service.pings, &service.handle).await
}

async fn ask_each_rank(probes: &Entities<Account>, handle: &Handle) -> Result<(), Failure> {
    let keys = (0_u64..).map(|number| number.to_string());
    let probe =
        |rank| Some(probes.at(keys.clone().find(|key| probes.rank_of(key) == rank)?).send(Deposit { amount: 1 }));
    for reply in Vec::from_iter((0..handle.size()).filter_map(probe)) {
        reply.await.map(drop).map_err(unserved)?;
    }
    Ok(())
}

async fn metrics(service: State<Service>) -> Result<String, Failure> {
    service.handle.metrics().await.map_err(unserved)
}

impl Service {
    /// Blocks this thread, and serves until the job is asked to stop.
    pub fn serve(self, listener: TcpListener) -> std::io::Result<()> {
        let handle = self.handle.clone();
        let router = Router::new()
            .route("/accounts/{key}", get(balance).post(deposit))
            .route("/healthz", get(readiness))
            .route("/livez", get(liveness))
            .route("/metrics", get(metrics))
            .layer(DefaultBodyLimit::max(LONGEST_BODY))
            .with_state(self);
        listener.set_nonblocking(true)?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let server = axum::serve(tokio::net::TcpListener::from_std(listener)?, router);
            let server = tokio::spawn(server.with_graceful_shutdown(handle.stopping()).into_future());
            handle.stopping().await;
            tracing::info!("draining");
            tokio::time::timeout(DRAIN_TIME, server).await.map_or(Ok(()), |ended| ended?)
        })
    }
}
