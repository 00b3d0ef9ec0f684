//! Where the elements of an array start.

use std::cell::Cell;
use std::ops::Range;

use crate::base::{Members, Place, Rank, Result, error};
use crate::bridge::{ActorId, Address};

pub(crate) type Placement = Box<dyn Fn(usize) -> usize>;

pub(crate) struct ArrayLayout {
    pub(crate) actor: ActorId,
    pub(crate) name: String,
    /// As errors show it: `array "tiles"`.
    pub(crate) label: String,
    pub(crate) length: usize,
    pub(crate) members: Members,
    /// Without one, the elements are in even blocks.
    pub(crate) placement: Option<Placement>,
    pub(crate) is_closed: Cell<bool>,
}

pub(crate) fn block(length: usize, ranks: usize, rank: usize) -> Range<usize> {
    (rank * length).div_ceil(ranks)..((rank + 1) * length).div_ceil(ranks)
}

impl ArrayLayout {
    pub(crate) fn check_open(&self) -> Result<()> {
        if self.is_closed.get() { Err(error!(Undelivered, "{} has been closed", self.label)) } else { Ok(()) }
    }

    fn home(&self, index: usize) -> Rank {
        self.members.in_job(match &self.placement {
            _ if index >= self.length => 0,
            Some(placement) => placement(index),
            None => index * self.members.len() / self.length,
        })
    }

    /// It runs the user's placement.
    pub(crate) fn address(&self, index: usize) -> Address {
        Address::new(Place::of_element(self.home(index), index), self.actor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_element_s_home_is_the_rank_whose_block_has_it() {
        for (length, ranks) in (0..40).flat_map(|length| (1..12).map(move |ranks| (length, ranks))) {
            let layout = ArrayLayout {
                actor: ActorId(9),
                name: String::new(),
                label: String::new(),
                length,
                members: Members::All(ranks),
                placement: None,
                is_closed: Cell::new(false),
            };
            let homes = (0..ranks).flat_map(|rank| block(length, ranks, rank).map(move |index| (index, Rank(rank))));
            assert!(homes.eq((0..length).map(|index| (index, layout.home(index)))));
        }
    }
}
