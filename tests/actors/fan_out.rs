//! A multicast reaches an array's elements alike, whether they are idle or busy.

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{assert_fails, on, scaled, sleep_ms};

/// Shows the order and the grouping in which replies were combined.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Grouped(String);

impl ranktor::Combine for Grouped {
    fn combine(self, later: Self) -> Self {
        Self(format!("({}{})", self.0, later.0))
    }
}

#[derive(Serialize, Deserialize)]
struct Cell {
    index: usize,
    rounds: usize,
}

impl Actor for Cell {
    type Context = Context<Self>;
}

/// In each round another third of the elements enter `ctx.wait`, so they are busy when the next one comes.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Grouped")]
struct Round(usize);

impl Handler<Round> for Cell {
    type Result = MessageResult<Round>;

    fn handle(&mut self, Round(round): Round, context: &mut Context<Self>) -> Self::Result {
        assert_eq!(std::mem::replace(&mut self.rounds, round + 1), round);
        if (self.index + round).is_multiple_of(3) {
            context.wait(sleep_ms(1).into_actor(self));
        }
        MessageResult(Grouped(self.index.to_string()))
    }
}

/// The element with this index panics.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Sum<usize>")]
struct Count(usize);

impl Handler<Count> for Cell {
    type Result = Sum<usize>;

    fn handle(&mut self, Count(failing): Count, _: &mut Context<Self>) -> Sum<usize> {
        assert!(self.index != failing, "it is asked to");
        self.rounds += 1;
        Sum(self.rounds)
    }
}

remote!(Cell: Round, Count);

#[test]
fn replies_are_grouped_alike_whichever_elements_were_busy() {
    on(&[2]).passes(async |world| {
        let cells = Array::movable(&world, "cells", 12, |index| Cell { index, rounds: 0 })?;
        let some = Section::of(&cells, [0, 1, 2, 4, 6, 8, 9, 11]);
        let rounds = Vec::from_iter((0..6).filter(|_| world.rank() == 0).map(|round| some.reduce(Round(round))));
        for round in rounds {
            assert_eq!(round.await?.0, "((((01)2)4)(((68)9)11))");
        }
        Ok(())
    });
}

#[test]
fn a_panic_in_one_of_many_elements_fails_that_reduction_alone() {
    on(&[1, 3]).seeds(20).passes(async |world| {
        let length = scaled(&world, 30_000, 40);
        let make = |_: &Array<Cell>, index| Cell { index, rounds: 0 };
        let cells = Array::builder(&world, "cells", length).supervised(make).fixed(make)?;
        if world.rank() == 0 {
            let all = Section::of(&cells, 0..length);
            assert_eq!(all.reduce(Count(length)).await?, Sum(length));
            assert_fails(all.reduce(Count(length / 2)).await, ErrorKind::Panic, &["it is asked to"]);
            assert_eq!(all.reduce(Count(length)).await?, Sum(3 * (length - 1) + 1));
        }
        Ok(())
    });
}
