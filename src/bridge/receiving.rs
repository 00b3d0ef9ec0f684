//! Frames on their way in: sorting the pieces, the inboxes, and what goes back to senders.

use std::rc::Rc;
use std::sync::Arc;

use super::codec::{Parcel, records};
use super::credits::Word;
use super::frame::{ActorId, Address, Head, Kind, RequestId, TeamId, pieces};
use super::links::Arrival;
use super::{Attachments, Bridge};
use crate::error::{Error, Result, error};
use crate::rank::Rank;
use crate::remote::{ActorType, BuiltIn, Inbox, Lodging, Resident, Tenant};
use crate::sync::lock;

impl Bridge {
    pub(super) fn receive(&mut self, from: Rank, arrival: &mut Arrival) {
        for (head, records) in pieces(&arrival.bytes) {
            let attachments = arrival.attachments.take_first(head.attachments as usize);
            if head.kind().is_counted() {
                self.counts.received += records.len() as u64;
            }
            if self.drain.is_active() && matches!(head.kind(), Kind::Messages | Kind::Reply | Kind::Refusal) {
                self.thaw();
            }
            if head.kind() != Kind::Messages {
                self.receive_word(from, head, Parcel { record: records.to_vec(), attachments });
                continue;
            }
            let actor = ActorId(head.subject);
            match self.lodgings.get(&actor) {
                None if self.has_released_actors => {}
                None if actor.is_named() => {
                    self.inbox(actor).push(from, records, attachments);
                    self.fail_if_held_for_good();
                }
                None if actor.may_come_late() => {
                    self.inbox(actor).push(from, records, attachments);
                    self.due.completions.push(Box::new(move || BuiltIn::start(actor)));
                }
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
            Kind::Watch => self.handled(flow, 0),
            Kind::Gone => self.receive_gone(word.decode_own()),
            Kind::Lost => {
                let (method, count) = word.decode_own();
                self.count_lost(flow.actor, method, count);
            }
            Kind::DrainWave => self.drive_drain(|waves, out| waves.receive(word.decode_own(), out)),
            Kind::Gates => self.set_gates(word.decode_own()),
            Kind::Left => self.receive_leaving(from, TeamId(head.subject)),
            Kind::Pause => self.receive_pause(word.decode_own()),
            Kind::Stop => self.stop(Some(from)),
        }
    }

    /// A named actor finds there what has come early.
    pub fn inbox(&mut self, actor: ActorId) -> &Arc<Inbox> {
        let vacant = || Lodging { inbox: Inbox::new(self.home.clone(), actor), tenant: Tenant::Expected };
        &self.lodgings.entry(actor).or_insert_with(vacant).inbox
    }

    /// An address that no actor has had.
    pub fn new_address(&mut self, of: ActorType) -> Address {
        self.published += 1;
        let place = lock(&self.home.actor_types).place_of(of);
        Address { rank: self.home.rank, actor: ActorId::published(self.published, place) }
    }

    /// `None` if it has stopped, or is not one that ranktor hosts.
    pub fn resident(&self, actor: ActorId) -> Option<Rc<Resident>> {
        let Tenant::Resident(resident) = &self.lodgings.get(&actor)?.tenant else { return None };
        Some(resident.clone())
    }

    /// Drops all that is kept for an array that has been closed.
    pub fn forget(&mut self, array: ActorId) {
        self.evict(array);
        self.lodgings.remove(&array);
        self.reporters.remove(&array);
        self.forget_directory(array);
        lock(&self.home.actor_types).forget(array);
    }

    pub fn lodge(&mut self, actor: ActorId, tenant: Tenant) {
        let inbox = self.inbox(actor).clone();
        if inbox.open() {
            self.resume_later(actor);
        }
        self.lodgings.insert(actor, Lodging { inbox, tenant });
        self.watch_tenant(actor);
    }

    /// Has a published actor tell when it stops.
    pub fn watch_tenant(&mut self, actor: ActorId) {
        self.lodgings.get_mut(&actor).into_iter().for_each(Lodging::watch);
    }

    /// The inbox has messages left, and its actor is to go on after the others have had their turn.
    pub fn resume_later(&mut self, actor: ActorId) {
        self.yielded.push(actor);
        self.rouse();
    }

    /// The actor has stopped, or is unpublished.
    pub fn evict(&mut self, actor: ActorId) {
        let Some(Lodging { inbox, .. }) = self.lodgings.remove(&actor) else { return };
        inbox.shut(|rank, records, attachments| self.turn_away(Address { rank, actor }, records, &attachments));
        if actor.is_named() {
            self.lodgings.insert(actor, Lodging { inbox, tenant: Tenant::Gone });
        }
        self.close_flows(actor);
    }

    fn close_flows(&mut self, actor: ActorId) {
        let address = Address { rank: self.home.rank, actor };
        self.credits.close(actor).into_iter().for_each(|sender| self.send_gone(sender, address));
    }

    fn is_gone(&self, actor: ActorId) -> bool {
        self.lodgings.get(&actor).map_or(!actor.may_come_late(), |lodging| matches!(lodging.tenant, Tenant::Gone))
    }

    /// Refuses the requests among these records, counts the others as lost, and returns their credit.
    fn turn_away(&mut self, flow: Address, bytes: &[u8], attachments: &Attachments) {
        let (address, mut cost) = (Address { rank: self.home.rank, ..flow }, attachments.size());
        // A sender that has had a refusal knows that the actor has stopped.
        if records(bytes).any(|header| header.request().is_some()) {
            self.send_gone(flow.rank, address);
        }
        for header in records(bytes) {
            cost += header.cost();
            match header.request() {
                Some(request) => self.reply(flow.rank, request, Err(self.undelivered(address))),
                None => self.count_lost(flow.actor, header.method, 1),
            }
        }
        self.handled(flow, cost);
    }

    /// Why an actor of this rank has not answered.
    pub fn unanswered(&self, actor: ActorId) -> Error {
        let panic = self.lodgings.get(&actor).and_then(Lodging::last_panic);
        panic.unwrap_or_else(|| self.stopped(Address { rank: self.home.rank, actor }))
    }

    pub fn reply(&mut self, to: Rank, request: RequestId, reply: Result<Parcel>) {
        match reply {
            _ if to == self.home.rank => self.answer(request, reply),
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
                Word::Opened if self.is_gone(flow.actor) => self.close_flows(flow.actor),
                Word::Opened => {}
            }
        }
    }

    /// Their senders may be waiting, and would keep the job from ever ending.
    pub(super) fn fail_if_held_for_good(&self) {
        if self.mail.has_left_all_teams()
            && let Err(error) = self.check_nothing_is_held()
        {
            self.home.fail(error);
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

    /// Lets go of every actor, so that those which nobody else holds stop. They and timers may still send, and such a
    /// message is dropped: its name is not one still to come, and a refusal could fail a job that has succeeded.
    pub fn release_actors(&mut self) {
        self.has_released_actors = true;
        self.lodgings.clear();
        self.reporters.clear();
    }
}
