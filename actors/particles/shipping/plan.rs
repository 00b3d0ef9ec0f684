//! Which rows go to which ranks.

use std::ops::Range;

use crate::actors::device::Rows;

/// So many rows to or from one rank of the world. It has at least one.
#[derive(Clone, Copy)]
pub(crate) struct Leg {
    pub rank: usize,
    pub count: usize,
}

/// What a rank sends, or what it receives. The legs are in the order of their ranks, and so are the rows.
#[derive(Default)]
pub(crate) struct End {
    pub legs: Vec<Leg>,
    pub rows: Rows,
}

impl End {
    /// Each row with its rank, in the order of the ranks.
    pub fn refill(&mut self, rows: impl IntoIterator<Item = (usize, u32)>) {
        self.legs.clear();
        self.rows.refill(rows.into_iter().map(|(rank, row)| {
            match self.legs.last_mut().filter(|leg| leg.rank == rank) {
                Some(leg) => leg.count += 1,
                None => self.legs.push(Leg { rank, count: 1 }),
            }
            row
        }));
    }

    /// The rows of these legs lie one after another, from `start` on.
    pub fn receive(&mut self, legs: impl IntoIterator<Item = Leg>, start: usize) {
        self.legs.clear();
        self.legs.extend(legs);
        self.rows = Rows::Run(start..start + self.legs.iter().map(|leg| leg.count).sum::<usize>());
    }

    /// Each leg's rank, with its places among the rows.
    pub fn spans(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.legs.iter().scan(0, |start, leg| Some((leg.rank, std::mem::replace(start, *start + leg.count)..*start)))
    }
}
