//! The home ranks of an array's elements, which are the ranks on which they start.

use std::cell::Cell;
use std::ops::Range;

use crate::actors::multicast::ElementAddresses;
use crate::base::{Members, Place, Rank, Result, error};
use crate::bridge::{ActorId, Address};
use crate::rank::World;

pub(crate) type Placement = Box<dyn Fn(usize) -> usize>;

pub(crate) struct ArrayLayout {
    pub(crate) actor: ActorId,
    pub(crate) name: String,
    /// The array as errors name it: `array "tiles"`.
    pub(crate) label: String,
    pub(crate) length: usize,
    pub(crate) members: Members,
    /// Without a placement, the elements are distributed in even blocks.
    pub(crate) placement: Option<Placement>,
    pub(crate) is_closed: Cell<bool>,
}

pub(crate) fn block(length: usize, ranks: usize, rank: usize) -> Range<usize> {
    (rank * length).div_ceil(ranks)..((rank + 1) * length).div_ceil(ranks)
}

impl ArrayLayout {
    fn home(&self, index: usize) -> Rank {
        self.members.in_job(match &self.placement {
            _ if index >= self.length => 0,
            Some(placement) => placement(index),
            None => index * self.members.len() / self.length,
        })
    }
}

impl ElementAddresses for ArrayLayout {
    /// This method calls the user's placement function, so the bridge must not be borrowed.
    fn address(&self, index: usize) -> Address {
        Address::new(Place::of_element(self.home(index), index), self.actor)
    }

    fn check_open(&self) -> Result<()> {
        if self.is_closed.get() { Err(error!(Undelivered, "{} has been closed", self.label)) } else { Ok(()) }
    }
}

pub(crate) fn check_rank(world: &World, label: &str, index: usize, rank: usize) -> Result<()> {
    let last = world.size() - 1;
    if rank <= last {
        return Ok(());
    }
    Err(error!(Invalid, "element {index} of {label} cannot go to rank {rank}: its world has ranks 0 to {last}"))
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
