//! Frames on their way in: sorting the pieces, the inboxes, and what goes back to senders.

use std::sync::Arc;

use super::codec::{Parcel, records};
use super::credits::Word;
use super::frame::{ActorId, Address, Head, Kind, RequestId, pieces};
use super::links::Arrival;
use super::{Attachments, Bridge};
use crate::error::{Error, Result, error};
use crate::rank::Rank;
use crate::remote::{Inbox, Lodging, Tenant};

impl Bridge {
    pub(super) fn receive(&mut self, from: Rank, arrival: &mut Arrival) {
        for (head, records) in pieces(&arrival.bytes) {
            let attachments = arrival.attachments.take_first(head.attachments as usize);
            if head.kind() != Kind::Wave {
                self.counts.received += records.len() as u64;
            }
            if head.kind() != Kind::Messages {
                self.receive_word(from, head, Parcel { record: records.to_vec(), attachments });
                continue;
            }
            let actor = ActorId(head.subject);
            match self.lodgings.get(&actor) {
                None if actor.is_named() => drop(self.inbox(actor).push(from, records, attachments)),
                None | Some(Lodging { tenant: Tenant::Gone, .. }) => {
                    self.turn_away(Address { rank: from, actor }, records, &attachments);
                }
                Some(lodging) => {
                    if lodging.inbox.push(from, records, attachments) {
                        lodging.wake(&mut self.due.residents);
                    }
                }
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

    /// A named actor finds there what has come early.
    pub fn inbox(&mut self, actor: ActorId) -> &Arc<Inbox> {
        let vacant = || Lodging { inbox: Inbox::new(self.home.clone(), actor), tenant: Tenant::Expected };
        &self.lodgings.entry(actor).or_insert_with(vacant).inbox
    }

    /// An id that no actor has had.
    pub fn new_actor_id(&mut self) -> ActorId {
        self.published += 1;
        ActorId(self.published)
    }

    pub fn lodge(&mut self, actor: ActorId, tenant: Tenant) {
        let inbox = self.inbox(actor).clone();
        if inbox.open() {
            self.resume_later(actor);
        }
        self.lodgings.insert(actor, Lodging { inbox, tenant });
    }

    /// The inbox has messages left, and its actor is to go on after the others have had their turn.
    pub fn resume_later(&mut self, actor: ActorId) {
        self.yielded.push(actor);
        self.rouse();
    }

    /// The actor has stopped.
    pub fn evict(&mut self, actor: ActorId) {
        let Some(Lodging { inbox, .. }) = self.lodgings.remove(&actor) else { return };
        inbox.shut(|rank, records, attachments| self.turn_away(Address { rank, actor }, records, &attachments));
        if actor.is_named() {
            self.lodgings.insert(actor, Lodging { inbox, tenant: Tenant::Gone });
        }
    }

    /// Refuses the requests among these records, and returns their credit.
    fn turn_away(&mut self, flow: Address, bytes: &[u8], attachments: &Attachments) {
        let mut cost = attachments.size();
        for header in records(bytes) {
            cost += header.cost();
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
        if !words.is_empty() {
            self.send_credit_words(words);
        }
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
        let held =
            self.lodgings.iter().filter_map(|(&actor, lodging)| Some((actor, lodging.inbox.first_held()?))).min();
        let Some((actor, sender)) = held else { return Ok(()) };
        let name = self.names.of_actor(actor).map_or("a group".into(), |description| description.name.clone());
        Err(error!(Mismatch, "rank {sender} sent messages to {name}, which this rank never created"))
    }

    /// Lets go of every actor, so that those which nobody else holds stop.
    pub fn release_actors(&mut self) {
        self.lodgings.clear();
    }
}
