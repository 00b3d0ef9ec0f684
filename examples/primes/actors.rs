//! The master and its workers.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::sieve::Sieve;

pub const MOST_BELOW: u64 = 1_000_000_000_000;
pub const MOST_CHUNKS: u64 = 1_000_000;

/// A chunk that panics this many times is assumed to panic always.
const ATTEMPTS: u32 = 3;

pub struct Worker {
    /// The number of earlier workers at this address.
    pub restarts: u64,
}

impl Actor for Worker {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "u64")]
struct CountPrimes {
    numbers: Range<u64>,
    panics: bool,
}

impl Handler<CountPrimes> for Worker {
    type Result = ResponseFuture<u64>;

    fn handle(&mut self, CountPrimes { numbers, panics }: CountPrimes, _: &mut Context<Self>) -> Self::Result {
        assert!(!panics, "told to panic on {numbers:?}");
        Box::pin(async {
            let mut primes = 0;
            for count in Sieve::new(numbers) {
                primes += count;
                // A chunk may take minutes, and rank 0's master has to answer meanwhile.
                tokio::task::yield_now().await;
            }
            primes
        })
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "u64")]
struct Restarts;

impl Handler<Restarts> for Worker {
    type Result = u64;

    fn handle(&mut self, _: Restarts, _: &mut Context<Self>) -> u64 {
        self.restarts
    }
}

remote!(Worker: CountPrimes, Restarts);

pub struct Master {
    workers: Vec<RemoteAddr<Worker>>,
    chunks: u64,
    panic_on: Option<u64>,
}

impl Master {
    pub fn new(workers: Vec<RemoteAddr<Worker>>, chunks: u64, panic_on: Option<u64>) -> Self {
        Self { workers, chunks, panic_on }
    }
}

impl Actor for Master {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "ranktor::Result<u64>")]
pub struct Count {
    pub below: u64,
}

impl Handler<Count> for Master {
    type Result = ResponseFuture<ranktor::Result<u64>>;

    fn handle(&mut self, Count { below }: Count, _: &mut Context<Self>) -> Self::Result {
        let chunks = self.chunks;
        let panic_on = self.panic_on.take();
        let tasks = (0..chunks).map(move |chunk| CountPrimes {
            numbers: chunk * below / chunks..(chunk + 1) * below / chunks,
            panics: panic_on == Some(chunk),
        });
        // A worker takes its next chunk when it has finished one, so a slow rank takes fewer.
        let tasks = Rc::new(RefCell::new(tasks));
        let shares: Vec<_> =
            self.workers.iter().map(|&worker| actix::spawn(keep_busy(worker, tasks.clone()))).collect();
        Box::pin(async {
            let mut primes = 0;
            for share in shares {
                primes += share.await.expect("a panic ends the job")?;
            }
            Ok(primes)
        })
    }
}

async fn keep_busy(
    worker: RemoteAddr<Worker>,
    tasks: Rc<RefCell<impl Iterator<Item = CountPrimes>>>,
) -> ranktor::Result<u64> {
    let next = || tasks.borrow_mut().next();
    let mut primes = 0;
    while let Some(task) = next() {
        let numbers = task.numbers.clone();
        let mut reply = worker.send(task).await;
        for _ in 1..ATTEMPTS {
            if reply.as_ref().is_err_and(|error| error.kind() == ErrorKind::Panic) {
                reply = worker.send(CountPrimes { numbers: numbers.clone(), panics: false }).await;
            }
        }
        primes += reply?;
    }
    Ok(primes)
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "ranktor::Result<u64>")]
pub struct AllRestarts;

impl Handler<AllRestarts> for Master {
    type Result = ResponseFuture<ranktor::Result<u64>>;

    fn handle(&mut self, _: AllRestarts, _: &mut Context<Self>) -> Self::Result {
        let asked: Vec<_> = self.workers.iter().map(|worker| worker.send(Restarts)).collect();
        Box::pin(async move {
            let mut restarts = 0;
            for reply in asked {
                restarts += reply.await?;
            }
            Ok(restarts)
        })
    }
}

remote!(Master: Count, AllRestarts);
