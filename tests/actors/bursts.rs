//! A long run of messages to one actor keeps its order, whatever happens while one of them is encoded.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use ranktor::prelude::*;
use serde::{Deserialize, Serialize, Serializer};

use crate::common::{on, scaled};

#[derive(Default)]
struct Log(Vec<u32>);

impl Actor for Log {
    type Context = Context<Self>;
}

/// What a message does while it is being serialised.
#[derive(Clone, Copy, Default)]
enum Effect {
    #[default]
    None,
    Poll,
    Panic,
    Send(RemoteAddr<Log>, u32),
}

#[derive(Message, Deserialize)]
#[rtype(result = "()")]
struct Entry(u32, Vec<u8>, Bulk<u8>, #[serde(skip)] Effect);

impl Entry {
    fn plain(number: u32) -> Self {
        Self(number, Vec::new(), Bulk::from(Vec::new()), Effect::None)
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeTupleStruct;
        let mut fields = serializer.serialize_tuple_struct("Entry", 3)?;
        fields.serialize_field(&self.0)?;
        match self.3 {
            Effect::None => {}
            Effect::Poll => World::current().unwrap().poll(),
            Effect::Panic => std::panic::resume_unwind(Box::new(())),
            Effect::Send(log, number) => log.do_send(Self::plain(number)),
        }
        fields.serialize_field(&self.1)?;
        fields.serialize_field(&self.2)?;
        fields.end()
    }
}

impl Handler<Entry> for Log {
    type Result = ();

    fn handle(&mut self, entry: Entry, _: &mut Context<Self>) {
        self.0.push(entry.0);
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Vec<u32>")]
struct Read;

impl Handler<Read> for Log {
    type Result = Vec<u32>;

    fn handle(&mut self, Read: Read, _: &mut Context<Self>) -> Vec<u32> {
        std::mem::take(&mut self.0)
    }
}

remote!(Log: Entry, Read);

/// The delay is fixed, since a simulator that reorders messages sends each by itself.
#[test]
fn large_messages_nested_sends_polls_and_panics_leave_a_run_in_order() {
    let delay = Duration::from_micros(3);
    on(&[1, 2]).seeds(4).with(|job| job.delay(delay..=delay)).passes(async |world| {
        let log = Group::new(&world, "logs", Log::default())?.on((world.rank() + 1) % world.size());
        let mut expected = Vec::new();
        for number in 0..scaled(&world, 60_000, 5000) {
            let entry = match (number + world.seed() as u32) % 997 {
                100 => Entry(number, vec![1; 20_000], Bulk::from(Vec::new()), Effect::None),
                200 => Entry(number, Vec::new(), Bulk::from(vec![1; 5000]), Effect::None),
                300 => Entry { 3: Effect::Poll, ..Entry::plain(number) },
                400 => Entry { 3: Effect::Send(log, !number), ..Entry::plain(number) },
                500 => Entry { 3: Effect::Panic, ..Entry::plain(number) },
                _ => Entry::plain(number),
            };
            match entry.3 {
                Effect::Panic => assert!(catch_unwind(AssertUnwindSafe(|| log.do_send(entry))).is_err()),
                effect => {
                    expected.extend(matches!(effect, Effect::Send(..)).then_some(!number));
                    expected.push(number);
                    log.feed(entry).await?;
                }
            }
        }
        assert!(log.send(Read).await? == expected);
        Ok(())
    });
}
