//! A run of messages to one actor, which are encoded one after another and join their frame together.
//!
//! Sending a message takes a look at the gate, the flow and the frame. For a run, that is done once: the burst notes
//! how much room the flow and the frame have, and the following messages only count against that. Nothing can change
//! the room unseen, since whatever borrows the bridge ends the burst first.

use super::flow::Room;
use super::sender::Outbound;
use crate::base::Portable;
use crate::bridge::address::Address;
use crate::bridge::codec::{Attachments, Header, Parcel, Written};

pub(crate) struct Burst {
    /// The records of the burst, and then the message that is being encoded. Every message of the rank's thread is
    /// encoded here, so this memory is reused.
    pub parcel: Parcel,
    /// Where the last message went.
    to: Option<Address>,
    /// The length and the cost of the burst's records.
    end: usize,
    cost: u64,
    /// The header of the last message that joined a burst. The next one probably has the same.
    header: Header,
    /// Zero unless a burst is open.
    room: Room,
}

impl Burst {
    pub const fn new() -> Self {
        let parcel = Parcel { record: Vec::new(), attachments: Attachments::NONE };
        Self { parcel, to: None, end: 0, cost: 0, header: Header::NONE, room: Room::NONE }
    }

    /// Writes a message at the burst's end.
    #[inline(always)]
    pub fn write<M: Portable>(&mut self, message: &M) -> Written {
        self.parcel.write_after::<M>(self.end, self.header, message)
    }

    /// Adds the message that has just been written at the burst's end. Returns false if it has to take the usual path.
    #[inline(always)]
    pub fn keep(&mut self, to: Address, method: u16, written: &Written) -> bool {
        let end = self.parcel.record.len();
        let cost = self.cost + Header::cost_of(end - self.end);
        let fits = end <= self.room.bytes && cost < self.room.credit && self.to == Some(to) && written.is_plain();
        if fits {
            self.parcel.complete_in_place(self.end, &mut self.header, method);
            self.end = end;
            self.cost = cost;
        }
        fits
    }

    /// Notes a message that has taken the usual path. Returns true if it is part of a run, and has opened a burst.
    #[inline(always)]
    pub fn open_after(&mut self, to: Address, outbound: &mut Outbound) -> bool {
        let room = (self.to.replace(to) == Some(to)).then(|| outbound.room_for_burst(to)).flatten();
        room.inspect(|&room| self.room = room).is_some()
    }

    /// Hands the records to the bridge. A message that has been written after them moves to the parcel's start.
    #[inline(never)]
    pub fn close(&mut self, outbound: &mut Outbound) {
        self.room = Room::NONE;
        if let Some(to) = self.to.filter(|_| self.end > 0) {
            outbound.send_burst(to, &self.parcel.record[..self.end], std::mem::take(&mut self.cost));
            self.parcel.record.drain(..std::mem::take(&mut self.end));
        }
    }
}
