//! Messages between an actor on rank 0 and one on rank 1.

use std::time::Instant;

use ranktor::Accepts;
use ranktor::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

/// Chooses the payload's type as a real program would: 8, 16 or 32 bytes are fields of the message, and any other size
/// is a `Bulk`.
macro_rules! with_payload {
    ($bytes:expr, $run:ident($($argument:expr),*)) => {
        match $bytes {
            8 => $run($($argument,)* [1_u64; 1]).await,
            16 => $run($($argument,)* [1_u64; 2]).await,
            32 => $run($($argument,)* [1_u64; 4]).await,
            bytes => $run($($argument,)* Bulk::from(vec![1_u8; bytes])).await,
        }
    };
}
pub(super) use with_payload;

pub(super) trait Payload: Clone + Serialize + DeserializeOwned + 'static {}
impl<P: Clone + Serialize + DeserializeOwned + 'static> Payload for P {}

#[derive(Serialize, Deserialize)]
struct Ball<P>(P);

impl<P> Message for Ball<P> {
    type Result = ();
}

fn need_two_ranks(world: &World) -> Result<(), BoxError> {
    if world.size() < 2 { Err("this benchmark needs 2 ranks or more, and there is 1".into()) } else { Ok(()) }
}

/// Sends back each ball that it gets.
struct Player {
    other: RemoteAddr<Self>,
    /// Only rank 0 times the rounds.
    timing: Option<Timing>,
}

struct Timing {
    /// The round is negative during the warm-up.
    round: i64,
    rounds: i64,
    start: Instant,
    one_way: oneshot::Sender<f64>,
}

impl Actor for Player {
    type Context = Context<Self>;
}

impl<P: Payload> Handler<Ball<P>> for Player
where
    Self: Accepts<Ball<P>>,
{
    type Result = ();

    fn handle(&mut self, ball: Ball<P>, _: &mut Context<Self>) {
        if let Some(timing) = self.timing.take_if(|timing| timing.round == timing.rounds) {
            let _may_have_left = timing.one_way.send(timing.start.elapsed().as_secs_f64() / (2 * timing.rounds) as f64);
            return;
        }
        if let Some(timing) = &mut self.timing {
            if timing.round == 0 {
                timing.start = Instant::now();
            }
            timing.round += 1;
        }
        self.other.do_send(ball);
    }
}

remote!(Player: Ball<[u64; 1]>, Ball<[u64; 2]>, Ball<[u64; 4]>, Ball<Bulk<u8>>);

/// Returns the one-way time of a ping-pong in seconds. A warm-up of a tenth as many rounds precedes the timed ones.
pub async fn one_way(world: &World, name: &str, bytes: usize) -> Result<f64, BoxError> {
    need_two_ranks(world)?;
    let rounds = ((1 << 30) / bytes).clamp(20, 100_000) as i64;
    with_payload!(bytes, ping_pong(world, name, rounds))
}

async fn ping_pong<P: Payload>(world: &World, name: &str, rounds: i64, payload: P) -> Result<f64, BoxError>
where
    Player: Accepts<Ball<P>>,
{
    let (one_way, result) = oneshot::channel();
    let timing = (world.rank() == 0).then(|| Timing { round: -rounds / 10, rounds, start: Instant::now(), one_way });
    let players = Group::create(world, name, |players| Player { other: players.on(world.rank() ^ 1), timing })?;
    let mut seconds = None;
    if world.rank() == 0 {
        players.on(0).do_send(Ball(payload));
        seconds = Some(result.await?);
    }
    Ok(world.broadcast(0, seconds).await?)
}

/// Counts the balls that it gets.
struct Basket(usize);

impl Actor for Basket {
    type Context = Context<Self>;
}

impl<P: Payload> Handler<Ball<P>> for Basket {
    type Result = ();

    fn handle(&mut self, ball: Ball<P>, _: &mut Context<Self>) {
        std::hint::black_box(&ball);
        self.0 += 1;
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "usize")]
struct HowMany;

impl Handler<HowMany> for Basket {
    type Result = usize;

    fn handle(&mut self, _: HowMany, _: &mut Context<Self>) -> usize {
        self.0
    }
}

remote!(Basket: Ball<[u64; 1]>, Ball<[u64; 2]>, Ball<[u64; 4]>, Ball<Bulk<u8>>, HowMany);

/// Returns the message rate, timed from the first send to the reply that confirms that the last message was handled.
pub async fn per_second(world: &World, bytes: usize) -> Result<f64, BoxError> {
    need_two_ranks(world)?;
    with_payload!(bytes, stream(world, ((1 << 32) / bytes).clamp(20, 1_920_000)))
}

async fn stream<P: Payload>(world: &World, count: usize, payload: P) -> Result<f64, BoxError>
where
    Basket: Accepts<Ball<P>>,
{
    let basket = Group::new(world, "baskets", Basket(0))?.on(1);
    world.barrier().await?;
    let mut rate = None;
    if world.rank() == 0 {
        let start = Instant::now();
        for _ in 0..count {
            basket.feed(Ball(payload.clone())).await?;
        }
        let handled = basket.send::<HowMany>(HowMany).await?;
        if handled != count {
            return Err(format!("{handled} of {count} messages were handled").into());
        }
        rate = Some(count as f64 / start.elapsed().as_secs_f64());
    }
    Ok(world.broadcast(0, rate).await?)
}
