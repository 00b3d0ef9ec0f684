//! The service: what its two endpoints answer, and how it ends.

use ranktor::Handle;
use ranktor::prelude::*;
use serde_json::{Value, json};

use crate::actors::{Count, MOST_BELOW, Master, Status};
use crate::http::{Answer, Server};

/// Serves until the job is asked to stop. Returns the number of requests answered.
pub async fn run(world: &World, master: RemoteAddr<Master>, address: &str) -> Result<u64, BoxError> {
    let server = Server::bind(address).map_err(|cause| format!("cannot listen at {address}: {cause}"))?;
    eprintln!("listening at http://{}", server.address);
    let handle = world.handle();
    let closer = server.closer();
    let answer = move |target: &str| pollster::block_on(route(&handle, master, target));
    let served = tokio::task::spawn_blocking(move || server.serve(answer));

    world.stopping().await;
    eprintln!("draining");
    drop(closer);
    // The closure has not returned, so the job goes on and its actors answer what was accepted.
    Ok(served.await??)
}

/// Runs on a connection's thread, which is no part of the job.
async fn route(handle: &Handle, master: RemoteAddr<Master>, target: &str) -> Answer {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let reply: ranktor::Result<Value> = match path {
        "/count" => match below(query) {
            Ok(below) => {
                let primes = handle.send(master, Count { below }).await.flatten();
                primes.map(|primes| json!({ "below": below, "primes": primes }))
            }
            Err(cause) => return Answer::error(400, cause),
        },
        "/status" => handle.send(master, Status).await.flatten().map(|report| json!(report)),
        _ => return Answer::error(404, format!("there is no {path}; try /count?below=N or /status")),
    };
    reply.map_or_else(|error| Answer::error(500, error), |body| Answer { status: 200, body })
}

fn below(query: &str) -> Result<u64, String> {
    let values: Vec<_> = query.split('&').filter_map(|pair| pair.strip_prefix("below=")).collect();
    let [text] = values[..] else { return Err("give `below` once, as in /count?below=1000".into()) };
    let number = text.parse().ok().filter(|&below| below <= MOST_BELOW);
    number.ok_or_else(|| format!("below is {text:?}; it takes a whole number up to {MOST_BELOW}"))
}
