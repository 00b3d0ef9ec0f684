//! Messages that bincode cannot carry are named errors.

use std::collections::BTreeMap;

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{assert_fails, on};

struct Sink;

impl Actor for Sink {
    type Context = Context<Self>;
}

#[derive(Serialize, Deserialize, Default)]
struct Flattened {
    #[serde(flatten)]
    rest: BTreeMap<String, u8>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(u8),
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    Point { x: u8 },
}

#[derive(Serialize, Deserialize, Default)]
struct Skipping {
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<u8>,
}

#[derive(Serialize, Deserialize)]
struct Plain;

macro_rules! swallows {
    ($($message:ty),+) => {
        $(impl Message for $message {
            type Result = ();
        }

        impl Handler<$message> for Sink {
            type Result = ();

            fn handle(&mut self, _: $message, _: &mut Context<Self>) {}
        })+

        remote!(Sink: $($message,)+ AskForFlattened);
    };
}

swallows!(Flattened, Untagged, Tagged, Skipping, Plain);

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Flattened")]
struct AskForFlattened;

impl Handler<AskForFlattened> for Sink {
    type Result = MessageResult<AskForFlattened>;

    fn handle(&mut self, _: AskForFlattened, _: &mut Context<Self>) -> Self::Result {
        MessageResult(Flattened::default())
    }
}

#[test]
fn a_request_that_cannot_be_carried_is_an_error_and_spoils_no_other() {
    on(&[2]).passes(async |world| {
        let sink = Group::new(&world, "sinks", Sink)?.on(1 - world.rank());
        let replies = [
            ("Flattened", sink.send(Flattened::default())),
            ("Untagged", sink.send(Untagged::Number(1))),
            ("Tagged", sink.send(Tagged::Point { x: 1 })),
            ("Skipping", sink.send(Skipping::default())),
        ];
        sink.send(Plain).await?;
        for (name, reply) in replies {
            assert_fails(reply.await, ErrorKind::Encoding, &[name, "skip_serializing_if"]);
        }
        assert_fails(sink.feed(Flattened::default()).await, ErrorKind::Encoding, &["Flattened"]);
        assert_fails(sink.send(AskForFlattened).await, ErrorKind::Encoding, &["::Flattened"]);
        Ok(())
    });
}

#[test]
fn a_message_that_cannot_be_serialised_ends_the_job_at_its_sender() {
    on(&[2]).fails(ErrorKind::Encoding, &["rank 1: ", "Flattened"], async |world| {
        let sink = Group::new(&world, "sinks", Sink)?.on(0);
        if world.rank() == 1 {
            sink.do_send(Flattened::default());
        }
        Ok(())
    });
}

#[test]
fn a_message_that_cannot_be_deserialised_ends_the_job_at_its_receiver() {
    on(&[2]).fails(ErrorKind::Encoding, &["rank 0: ", "Skipping"], async |world| {
        Group::new(&world, "sinks", Sink)?.on(0).do_send(Skipping::default());
        Ok(())
    });
}

#[test]
fn a_collective_of_a_value_that_cannot_be_carried_fails_on_every_rank() {
    on(&[4]).passes(async |world| {
        assert_fails(world.all_gather(Flattened::default()).await, ErrorKind::Encoding, &["Flattened"]);
        assert_fails(world.broadcast(0, Some(Untagged::Number(1))).await, ErrorKind::Encoding, &["Untagged"]);
        assert_fails(world.exchange([(0, Flattened::default())]).await, ErrorKind::Encoding, &["Flattened"]);
        Ok(world.barrier().await?)
    });
}
