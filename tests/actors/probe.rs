//! An actor that checks the order of what it gets, and does as it is told.

use std::collections::HashMap;
use std::time::Duration;

use ranktor::TransportKind;
use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::sleep_ms;

#[derive(Default, Serialize, Deserialize)]
pub struct Probe {
    /// The number that is due from each sender.
    due: HashMap<usize, u64>,
    waiting: bool,
}

impl Actor for Probe {
    type Context = Context<Self>;
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub enum Then {
    #[default]
    GoOn,
    Wait,
    Stop,
    Panic,
}

/// Both payloads hold their own length and the number, so that a mix-up shows.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "u64")]
pub struct Numbered {
    sender: usize,
    number: u64,
    serialised: Vec<u64>,
    bulk: Bulk<u64>,
    then: Then,
}

impl Numbered {
    pub fn new(sender: usize, number: u64) -> Self {
        Self { sender, number, serialised: Vec::new(), bulk: Bulk::default(), then: Then::GoOn }
    }

    pub fn with_words(self, serialised: usize, bulk: usize) -> Self {
        let words = |count: usize| vec![self.number + count as u64; count];
        Self { serialised: words(serialised), bulk: words(bulk).into(), ..self }
    }

    pub fn then(self, then: Then) -> Self {
        Self { then, ..self }
    }
}

impl Handler<Numbered> for Probe {
    type Result = u64;

    fn handle(&mut self, message: Numbered, context: &mut Context<Self>) -> u64 {
        assert!(!self.waiting, "a message was handled during `ctx.wait`");
        let due = self.due.entry(message.sender).or_default();
        assert_eq!(message.number, *due, "from sender {}", message.sender);
        *due += 1;
        for words in [&message.serialised[..], &message.bulk] {
            assert!(words.iter().all(|&word| word == message.number + words.len() as u64));
        }
        match message.then {
            Then::GoOn => {}
            Then::Wait => {
                self.waiting = true;
                context.wait(sleep_ms(1).into_actor(self).map(|(), probe, _| probe.waiting = false));
            }
            Then::Stop => context.stop(),
            Then::Panic => panic!("as told"),
        }
        message.number
    }
}

/// How many messages it has handled, from all senders.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "u64")]
pub struct Total;

impl Handler<Total> for Probe {
    type Result = u64;

    fn handle(&mut self, _: Total, _: &mut Context<Self>) -> u64 {
        self.due.values().sum()
    }
}

/// Is answered from the actor's own context, after this long.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub struct Linger(pub Duration);

impl Handler<Linger> for Probe {
    type Result = ResponseActFuture<Self, ()>;

    fn handle(&mut self, Linger(time): Linger, _: &mut Context<Self>) -> Self::Result {
        Box::pin(actix::clock::sleep(time).into_actor(self))
    }
}

remote!(Probe: Numbered, Total, Linger);

/// A probe on the last rank for each way that messages reach one: in a group, published with its only `Addr`, and
/// published from a second arbiter. The simulator cannot order another thread, so there the third is a spawned one.
pub async fn probes(world: &World) -> Result<Vec<RemoteAddr<Probe>>, BoxError> {
    let last = world.size() - 1;
    let member = Group::new(world, "probes", Probe::default())?.on(last);
    let mut published = None;
    if world.rank() == last {
        let elsewhere = match world.transport() {
            TransportKind::Sim => world.spawn_on(last, Probe::default()).await?,
            _ => world.publish(Probe::start_in_arbiter(&Arbiter::new().handle(), |_| Probe::default())),
        };
        published = Some([world.publish(Probe::default().start()), elsewhere]);
    }
    let [here, elsewhere] = world.broadcast(last, published).await?;
    Ok(vec![member, here, elsewhere])
}
