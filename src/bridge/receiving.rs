//! Frames on their way in: sorting the pieces, the inboxes, and what goes back to senders.

use std::sync::Arc;

use super::Bridge;
use super::codec::{Parcel, records};
use super::credits::Word;
use super::frame::{ActorId, Address, Head, Kind, RequestId, pieces};
use super::links::Arrival;
use crate::error::{Error, Result, error};
use crate::rank::Rank;
use crate::remote::{Inbox, Tenant};

impl Bridge {
    pub(super) fn receive(&mut self, from: Rank, arrival: &mut Arrival) {
        for (head, records) in pieces(&arrival.bytes) {
            let attachments = arrival.attachments.drain(..head.attachments as usize);
            if head.kind() != Kind::Wave {
                self.counts.received += records.len() as u64;
            }
            if head.kind() != Kind::Messages {
                self.receive_word(from, head, Parcel { record: records.to_vec(), attachments: attachments.collect() });
                continue;
            }
            let actor = ActorId(head.subject);
            if let Some(inbox) = self.inboxes.get(&actor) {
                inbox.push(from, records, attachments);
            } else if actor.is_named() {
                self.inbox(actor).push(from, records, attachments);
            } else {
                let bulk = attachments.map(|bytes| bytes.len() as u64).sum();
                self.turn_away(Address { rank: from, actor }, records, bulk);
            }
        }
    }

    fn receive_word(&mut self, from: Rank, head: Head, word: Parcel) {
        let flow = Address { rank: from, actor: ActorId(head.subject) };
        match head.kind() {
            Kind::Messages => unreachable!("messages go to inboxes"),
            Kind::Reply => self.answer(RequestId(head.subject as u32), Ok(word)),
            Kind::Refusal => self.answer(RequestId(head.subject as u32), Err(word.decode_own())),
            Kind::Grant => self.receive_grant(flow, word.decode_own()),
            Kind::Recall => self.receive_recall(flow),
            Kind::Release => {
                let mut words = Vec::new();
                self.credits.released(flow, word.decode_own(), &mut words);
                self.send_credit_words(words);
            }
            Kind::Channel => self.receive_tag(from, head.subject, word.decode_own()),
            Kind::Mail => self.receive_letter(from, head, word),
            Kind::Description => self.learn(&word.decode_own()),
            Kind::Wave => self.drive_waves(|waves, out| waves.receive(word.decode_own(), out)),
        }
    }

    fn inbox(&mut self, actor: ActorId) -> &Arc<Inbox> {
        self.inboxes.entry(actor).or_insert_with(|| Inbox::new(self.home.clone(), actor))
    }

    /// Gives an actor an inbox. A named one finds there what has come early.
    pub fn lodge(&mut self, named: Option<ActorId>, tenant: Tenant) -> ActorId {
        let actor = named.unwrap_or_else(|| {
            self.published += 1;
            ActorId(self.published)
        });
        self.inbox(actor).open(tenant);
        actor
    }

    /// The inbox has messages left, and its actor is to go on after the others have had their turn.
    pub fn resume_later(&mut self, inbox: Arc<Inbox>) {
        self.yielded.push(inbox);
        self.rouse();
    }

    /// The actor has stopped. A named one keeps its inbox, so that it is not taken for one still to come.
    pub fn evict(&mut self, inbox: &Inbox) {
        if !inbox.actor.is_named() {
            self.inboxes.remove(&inbox.actor);
        }
        inbox.clear(|rank, records, bulk| self.turn_away(Address { rank, actor: inbox.actor }, records, bulk));
    }

    /// Refuses the requests among these records, whose attachments had `bulk` bytes, and returns their credit.
    fn turn_away(&mut self, flow: Address, bytes: &[u8], bulk: u64) {
        let mut cost = bulk;
        for header in records(bytes) {
            cost += header.cost(&Default::default());
            if let Some(request) = header.request() {
                self.reply(flow.rank, request, Err(self.stopped(flow.actor)));
            }
        }
        self.handled(flow, cost);
    }

    pub fn stopped(&self, actor: ActorId) -> Error {
        error!(Stopped, "{} stopped before it answered", self.describe(Address { rank: self.home.rank, actor }))
    }

    pub fn reply(&mut self, to: Rank, request: RequestId, reply: Result<Parcel>) {
        match reply {
            Ok(mut parcel) => self.send_piece(to, Head::new(Kind::Reply, request.0.into()), &mut parcel),
            Err(error) => self.send_word(to, Kind::Refusal, request.0.into(), &error),
        }
    }

    /// Messages of this flow have begun to be handled.
    #[inline]
    pub fn handled(&mut self, flow: Address, cost: u64) {
        let mut words = Vec::new();
        self.credits.handled(flow, cost, &mut words);
        self.send_credit_words(words);
    }

    fn send_credit_words(&mut self, words: Vec<(Address, Word)>) {
        for (flow, word) in words {
            match word {
                Word::Grant(amount) => self.send_word(flow.rank, Kind::Grant, flow.actor.0, &amount),
                Word::Recall => self.send_word(flow.rank, Kind::Recall, flow.actor.0, &()),
            }
        }
    }

    /// At the end of the job: fails if messages still wait for a name.
    pub fn check_nothing_is_held(&self) -> Result<()> {
        let held = self.inboxes.values().filter_map(|inbox| Some((inbox.actor, inbox.first_held()?))).min();
        let Some((actor, sender)) = held else { return Ok(()) };
        let name = self.names.of_actor(actor).map_or("a group".into(), |description| description.name.clone());
        Err(error!(Mismatch, "rank {sender} sent messages to {name}, which this rank never created"))
    }

    /// Lets go of every actor, so that those which nobody else holds stop.
    pub fn release_actors(&mut self) {
        self.yielded.clear();
        self.inboxes.drain().for_each(|(_, inbox)| inbox.clear(|_, _, _| {}));
    }
}
