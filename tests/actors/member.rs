//! An actor for the tests of sections and arrays.

use std::collections::BTreeMap;

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::sleep_ms;

/// Checks that the numbers of each stream come one by one.
#[derive(Default, Serialize, Deserialize)]
pub struct Member {
    pub index: usize,
    pub counts: BTreeMap<usize, u64>,
    /// How many it has sent to each other element.
    pub sent: BTreeMap<usize, u64>,
    pub array: Option<Array<Self>>,
}

pub fn member(index: usize) -> Member {
    Member { index, ..Member::default() }
}

impl Actor for Member {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Sum<u64>")]
pub struct Note {
    pub stream: usize,
    pub number: u64,
    pub load: Bulk<u64>,
}

pub fn note(stream: usize, number: u64, words: usize) -> Note {
    Note { stream, number, load: (0..words as u64).map(|at| at ^ number).collect() }
}

impl Handler<Note> for Member {
    type Result = Sum<u64>;

    fn handle(&mut self, Note { stream, number, load }: Note, _: &mut Context<Self>) -> Sum<u64> {
        let count = self.counts.entry(stream).or_default();
        assert_eq!(number, *count, "member {} in stream {stream}", self.index);
        assert!((0..load.len()).step_by(997).chain(load.len().checked_sub(1)).all(|at| load[at] == at as u64 ^ number));
        *count += 1;
        Sum(*count)
    }
}

/// Gives its index, and how many notes it has had.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Vec<(usize, u64)>")]
pub struct Report;

impl Handler<Report> for Member {
    type Result = Vec<(usize, u64)>;

    fn handle(&mut self, Report: Report, _: &mut Context<Self>) -> Self::Result {
        vec![(self.index, self.counts.values().sum())]
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub enum Do {
    Stop,
    /// In `ctx.wait`, for so many milliseconds.
    Wait(u64),
    /// The same, until this element has answered.
    WaitFor(usize),
    Timer(u64),
    /// Sends a note to the first of these elements, which goes on with the rest, and one to a section of two.
    Chain(Vec<usize>),
}

/// The stream of an element's notes to one other, and that of its multicasts.
const DIRECT: usize = 1000;
const MULTICAST: usize = 1_000_000;

impl Handler<Do> for Member {
    type Result = ();

    fn handle(&mut self, task: Do, context: &mut Context<Self>) {
        match task {
            Do::Stop => context.stop(),
            Do::Wait(time) => context.wait(sleep_ms(time).into_actor(self)),
            Do::WaitFor(other) => {
                let reply = self.array.as_ref().unwrap().at(other).send(Report);
                context.wait(async { drop(reply.await.unwrap()) }.into_actor(self));
            }
            Do::Timer(time) => drop(context.spawn(sleep_ms(time).into_actor(self))),
            Do::Chain(others) => {
                let (array, Some(&next)) = (self.array.clone().unwrap(), others.first()) else { return };
                let mut number = |to| std::mem::replace(self.sent.entry(to).or_default(), 0);
                let direct = number(next);
                let many = number(MULTICAST);
                self.sent.extend([(next, direct + 1), (MULTICAST, many + 1)]);
                array.at(next).do_send(note(DIRECT + self.index, direct, 0));
                let pair = [1, 17].map(|step| (self.index + step) % array.len());
                Section::of(&array, pair).multicast(note(MULTICAST + self.index, many, 0)).unwrap();
                array.at(next).do_send(Do::Chain(others[1..].into()));
            }
        }
    }
}

/// Answered after so many milliseconds.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Sum<f64>")]
pub struct Late(pub u64, pub Vec<f64>);

impl Handler<Late> for Member {
    type Result = ResponseFuture<Sum<f64>>;

    fn handle(&mut self, Late(time, terms): Late, _: &mut Context<Self>) -> Self::Result {
        let term = terms[self.index % terms.len()];
        Box::pin(async move {
            sleep_ms(time).await;
            Sum(term)
        })
    }
}

/// Element 0 answers once it has fed so many notes to its whole array.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub struct Spread(pub u64, pub Bulk<u8>);

impl Handler<Spread> for Member {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, Spread(notes, _): Spread, _: &mut Context<Self>) -> Self::Result {
        let array = self.array.clone().unwrap();
        let notes = if self.index == 0 { notes } else { 0 };
        Box::pin(async move {
            for number in 0..notes {
                Section::of(&array, 0..array.len()).feed(note(0, number, 0)).await.unwrap();
            }
        })
    }
}

pub fn linked(world: &World, length: usize) -> ranktor::Result<Array<Member>> {
    Array::builder(world, "members", length)
        .movable(|array, index| Member { array: Some(array.clone()), ..member(index) })
}

remote!(Member: Note, Report, Do, Late, Spread);
