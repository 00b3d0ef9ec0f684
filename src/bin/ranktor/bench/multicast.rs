//! A multicast from rank 0 to an actor on every rank or to an array, and a sum back.

use std::time::Instant;

use ranktor::Accepts;
use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use super::messages::{Payload, with_payload};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Way {
    Auto,
    Ring,
    Tree,
    Direct,
}

#[derive(Serialize, Deserialize)]
struct Roll<P>(P);

impl<P> Message for Roll<P> {
    type Result = Sum<usize>;
}

struct Member;

impl Actor for Member {
    type Context = Context<Self>;
}

impl<P: Payload> Handler<Roll<P>> for Member {
    type Result = Sum<usize>;

    fn handle(&mut self, roll: Roll<P>, _: &mut Context<Self>) -> Sum<usize> {
        std::hint::black_box(roll);
        Sum(1)
    }
}

remote!(Member: Roll<[u64; 1]>, Roll<[u64; 2]>, Roll<[u64; 4]>, Roll<Bulk<u8>>);

/// Returns the seconds for one round. A warm-up of a tenth as many rounds precedes the timed ones.
pub async fn seconds(world: &World, bytes: usize, way: Way) -> Result<f64, BoxError> {
    let rounds = ((1 << 30) / bytes).clamp(20, 100_000) / if world.size() > 2 { 10 } else { 1 };
    let route = [Route::Auto, Route::Ring, Route::Tree, Route::Direct][way as usize];
    let all = Section::of(&Group::new(world, "members", Member)?, 0..world.size()).route(route);
    with_payload!(bytes, time_rounds(world, &all, rounds))
}

/// Like [`seconds`], for the elements of an array.
pub async fn array_seconds(world: &World, elements: usize) -> Result<f64, BoxError> {
    let all = Section::of(&Array::new(world, "members", elements, |_| Member)?, 0..elements);
    world.barrier().await?;
    time_rounds(world, &all, (5_000_000 / elements).clamp(10, 50_000), [1_u64]).await
}

async fn time_rounds<P: Payload>(
    world: &World,
    all: &Section<Member>,
    rounds: usize,
    payload: P,
) -> Result<f64, BoxError>
where
    Member: Accepts<Roll<P>>,
{
    let mut start = Instant::now();
    for round in (0..rounds / 10 + rounds).filter(|_| world.rank() == 0) {
        if round == rounds / 10 {
            start = Instant::now();
        }
        let Sum(answered) = all.reduce(Roll(payload.clone())).await?;
        if answered != all.len() {
            return Err(format!("{answered} of {} members have answered", all.len()).into());
        }
    }
    Ok(world.broadcast(0, Some(start.elapsed().as_secs_f64() / rounds as f64)).await?)
}
