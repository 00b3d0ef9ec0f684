//! Moves elements to other ranks. All ranks of the array take part, and the elements that stay go on meanwhile.
//!
//! 1. *Freeze.* An element that moves takes no more messages. Its state goes to its new rank, and is frozen there too.
//! 2. *Agree.* Every rank learns of all moves, and so knows that all new places exist. After any failure none moves.
//! 3. *Drain.* Each rank sends to the new places from now on, and waits until all that it sent before has arrived.
//! 4. *Resume.* Once all ranks have, the old place hands over the messages that have gathered there. They go before
//!    those at the new place.
//!
//! Step 3 also covers what an element sent before it froze, so its next messages to the array overtake none of those.

use std::collections::{BTreeMap, BTreeSet};

use super::balance;
use super::element::{Decode, Element, Encode};
use super::mail::Entry;
use super::shelf::{Flush, Shelf, Stock};
use crate::actors::multicast::stream::Sources;
use crate::bridge::{Address, Parcel, RequestId};
use crate::error::{Error, Result};
use crate::observe::Site;
use crate::rank::Rank;
use crate::{Combine, RemoteAddr, TransportKind, World};

/// Real loads that differ by less, in nanoseconds, are even.
const NOISE: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub(super) struct Codec {
    pub encode: Encode,
    pub decode: Decode,
}

pub(super) struct Round<'a> {
    /// In the array's own scope.
    pub world: &'a World,
    pub stock: &'a Stock,
    pub codec: Codec,
    pub site: Site,
}

/// An element, the messages that wait for it, and those who wait for it to stop.
type Handover = (usize, Vec<(Rank, Parcel)>, Vec<(Rank, RequestId)>);

impl Round<'_> {
    /// Joins the lists of all ranks.
    async fn share<T>(&self, verb: &str, own: Result<Vec<T>>) -> Result<Vec<T>>
    where
        T: serde::Serialize + serde::de::DeserializeOwned + 'static,
    {
        self.world.book(format!("{verb} {}", self.stock.common.layout.label), self.site).merge(own, Vec::combine).await
    }

    pub async fn balance(&self) -> Result<usize> {
        let measured = Vec::from_iter(self.stock.elements.borrow_mut().iter_mut().filter_map(|(&index, element)| {
            Some((std::mem::take(&mut element.load), index)).filter(|&(load, _)| load > 0)
        }));
        let loads = self.share("balances", Ok(vec![measured.iter().map(|&(load, _)| load).sum::<u64>()])).await?;
        let noise = if self.world.transport() == TransportKind::Sim { 0 } else { NOISE };
        let Some(aim) = balance::threshold(&loads, noise) else { return Ok(0) };
        let is_offered = |&(_, index): &balance::Offer| loads[self.world.rank()] > aim && self.is_idle(index);
        let offers = self.world.gather(0, Vec::from_iter(measured.into_iter().filter(is_offered))).await?;
        let moves = self.world.broadcast(0, offers.map(|offers| balance::moves(&loads, aim, offers))).await?;
        self.carry_out(moves).await
    }

    pub async fn place(&self, rank_of: impl Fn(usize) -> usize) -> Result<usize> {
        let own = Vec::from_iter(self.stock.elements.borrow().keys().copied());
        let moves = Vec::from_iter(own.into_iter().map(|index| (index, rank_of(index))));
        let checked = moves.iter().try_for_each(|&(index, rank)| {
            super::handle::check_rank(self.world, &self.stock.common.layout.label, index, rank)
        });
        self.share::<()>("places", checked.map(|()| Vec::new())).await?;
        self.carry_out(moves).await
    }

    fn is_idle(&self, index: usize) -> bool {
        self.stock.elements.borrow_mut().get_mut(&index).is_some_and(Element::is_idle)
    }

    /// Takes those that are here and idle to their ranks. Gives the number of moves on all ranks.
    async fn carry_out(&self, wanted: Vec<(usize, usize)>) -> Result<usize> {
        let (Stock { common, rota, elements }, mut failure) = (self.stock, Ok(()));
        let (mut leaving, mut states, mut arrived) = (BTreeMap::new(), Vec::new(), BTreeSet::new());
        for (index, to) in wanted.into_iter().filter(|&(index, to)| to != self.world.rank() && self.is_idle(index)) {
            leaving.insert(index, to);
            match elements.borrow_mut().get_mut(&index).expect("it is here").freeze(self.codec.encode) {
                Ok(state) => states.push((to, (index, state))),
                Err(error) => failure = failure.and(Err(error)),
            }
        }
        for (_, (index, state)) in self.world.exchange(states).await? {
            match Element::new(common, rota, index, |mail| (self.codec.decode)(state, mail)) {
                Ok(element) => {
                    element.mail.is_frozen.set(true);
                    elements.borrow_mut().insert(index, element);
                    arrived.insert(index);
                }
                Err(error) => failure = failure.and(Err(error)),
            }
        }
        let moves = arrived.iter().map(|&index| (common.layout.address(index), common.node.home.rank));
        match self.share("moves elements of", failure.map(|()| moves.collect())).await {
            Ok(moves) if moves.is_empty() => Ok(0),
            Ok(moves) => {
                self.drain(&moves).await?;
                self.resume(leaving, arrived).await.map(|()| moves.len())
            }
            Err(error) => {
                self.undo(leaving, arrived);
                Err(error)
            }
        }
    }

    async fn drain(&self, moves: &[(Address, Rank)]) -> Result<()> {
        let (node, actor) = (&self.stock.common.node, self.stock.common.layout.actor);
        let contacted = node.bridge().note_moves(actor, moves);
        let flush = |rank| RemoteAddr::<Shelf>::new(Address { rank, actor }).send(Flush);
        let (flushed, closed) =
            (Vec::from_iter(contacted.into_iter().map(flush)), Sources::of(node).close_all(node, actor));
        for flushed in flushed {
            flushed.await?;
        }
        for closed in closed {
            closed.await.map_err(|_| Error::ended())?;
        }
        self.world.barrier().await
    }

    async fn resume(&self, leaving: BTreeMap<usize, usize>, arrived: BTreeSet<usize>) -> Result<()> {
        let handovers = leaving.into_iter().map(|(index, to)| {
            let Element { mail, .. } = &self.remove(index);
            let letters = mail.take_all().iter().map(|entry| (entry.post.sender, entry.letter())).collect();
            (to, (index, letters, mail.with_rare(|rare| std::mem::take(&mut rare.watchers))))
        });
        let handovers = self.world.exchange::<Handover>(Vec::from_iter(handovers)).await?;
        let elements = self.stock.elements.borrow();
        for (_, (index, letters, watchers)) in handovers {
            elements[&index].mail.push_older(letters.into_iter().map(|(sender, letter)| Entry::direct(sender, letter)));
            elements[&index].mail.with_rare(|rare| rare.watchers.extend(watchers));
        }
        arrived.iter().for_each(|index| elements[index].thaw());
        Ok(())
    }

    /// A new place can have got messages only from ranks outside the array's world.
    fn undo(&self, leaving: BTreeMap<usize, usize>, arrived: BTreeSet<usize>) {
        leaving.keys().for_each(|index| self.stock.elements.borrow()[index].thaw());
        for index in arrived {
            self.remove(index).mail.take_all().into_iter().for_each(|entry| self.stock.sort(index, entry, None));
        }
    }

    fn remove(&self, index: usize) -> Element {
        self.stock.elements.borrow_mut().remove(&index).expect("it is frozen here")
    }
}
