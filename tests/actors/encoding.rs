//! Values arrive as they were sent, whatever their serde attributes. One that cannot travel is a named error.

use std::collections::BTreeMap;

use ranktor::prelude::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::common::{assert_fails, on};

#[derive(Serialize, Deserialize)]
struct Echo(Sample);

impl Actor for Echo {
    type Context = Context<Self>;
}

/// Read by position, an offset of 0 would be the number of rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Page {
    #[serde(default, skip_serializing_if = "is_zero")]
    offset: u64,
    rows: Vec<u64>,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(u8),
    Data(Bulk<u32>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    Point { x: u8 },
}

#[derive(Clone, Debug, PartialEq, Message, Serialize, Deserialize)]
#[rtype(result = "Vec<Sample>")]
enum Sample {
    Page(Page),
    Flattened {
        #[serde(flatten)]
        rest: BTreeMap<String, u8>,
    },
    Untagged(Untagged),
    Tagged(Tagged),
    Json(serde_json::Value),
    Nested(Option<Option<()>>),
}

fn samples() -> Vec<Sample> {
    vec![
        Sample::Page(Page { offset: 0, rows: vec![1, 2] }),
        Sample::Page(Page { offset: 3, rows: vec![1, 2] }),
        Sample::Flattened { rest: [("Zoë".into(), 1)].into() },
        Sample::Untagged(Untagged::Number(1)),
        Sample::Tagged(Tagged::Point { x: 1 }),
        Sample::Json(serde_json::json!({ "list": [1, -2.5, null, "three"] })),
        Sample::Nested(Some(None)),
    ]
}

impl Handler<Sample> for Echo {
    type Result = Vec<Sample>;

    fn handle(&mut self, sample: Sample, _: &mut Context<Self>) -> Vec<Sample> {
        vec![self.0.clone(), sample]
    }
}

#[derive(Default, Message, Serialize, Deserialize)]
#[rtype(result = "usize")]
struct List(Option<Box<List>>);

impl List {
    fn of(length: usize) -> Self {
        (0..length).fold(Self(None), |rest, _| Self(Some(Box::new(rest))))
    }
}

impl Drop for List {
    fn drop(&mut self) {
        while let Some(mut next) = self.0.take() {
            self.0 = next.0.take();
        }
    }
}

impl Handler<List> for Echo {
    type Result = usize;

    fn handle(&mut self, list: List, _: &mut Context<Self>) -> usize {
        std::iter::successors(list.0.as_deref(), |link| link.0.as_deref()).count()
    }
}

#[derive(Message, Deserialize)]
#[rtype(result = "()")]
struct Unwritable;

impl Serialize for Unwritable {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("it is secret"))
    }
}

#[derive(Message, Serialize)]
#[rtype(result = "()")]
struct Unreadable;

impl<'de> Deserialize<'de> for Unreadable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <()>::deserialize(deserializer).and(Err(serde::de::Error::custom("it is invalid")))
    }
}

impl Handler<Unwritable> for Echo {
    type Result = ();

    fn handle(&mut self, _: Unwritable, _: &mut Context<Self>) {}
}

impl Handler<Unreadable> for Echo {
    type Result = ();

    fn handle(&mut self, _: Unreadable, _: &mut Context<Self>) {}
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Unwritable")]
struct AskForUnwritable;

impl Handler<AskForUnwritable> for Echo {
    type Result = MessageResult<AskForUnwritable>;

    fn handle(&mut self, _: AskForUnwritable, _: &mut Context<Self>) -> Self::Result {
        MessageResult(Unwritable)
    }
}

remote!(Echo: Sample, List, Unwritable, Unreadable, AskForUnwritable);

fn echo_on(world: &World, rank: usize) -> ranktor::Result<RemoteAddr<Echo>> {
    Ok(Group::new(world, "echoes", Echo(Sample::Nested(None)))?.on(rank))
}

#[test]
fn any_serde_type_arrives_as_it_was_sent_in_messages_replies_collectives_and_moves() {
    on(&[1, 3]).seeds(10).passes(async |world| {
        let all = samples();
        let next = (world.rank() + 1) % world.size();
        let echo = echo_on(&world, next)?;
        for sample in &all {
            assert_eq!(echo.send(sample.clone()).await?[1], *sample);
            assert_eq!(world.spawn_on(next, Echo(sample.clone())).await?.send(all[0].clone()).await?[0], *sample);
        }
        assert_eq!(world.all_gather(all.clone()).await?, vec![all.clone(); world.size()]);
        assert_eq!(world.broadcast(0, Some(all.clone())).await?, all);
        assert_eq!(world.exchange([(next, all.clone())]).await?[0].1, all);

        let array = Array::movable(&world, "array", all.len(), |at| Echo(samples().remove(at)))?;
        let size = world.size();
        array.place(move |index| size - 1 - index % size).await?;
        let large = Sample::Untagged(Untagged::Data((0..5000).collect()));
        for (index, sample) in all.iter().enumerate() {
            assert_eq!(Section::of(&array, [index]).reduce(all[0].clone()).await?, [sample.clone(), all[0].clone()]);
            assert_eq!(array.at(index).send(large.clone()).await?, [sample.clone(), large.clone()]);
        }
        Ok(())
    });
}

#[test]
fn a_serde_column_migrates_as_it_is() {
    on(&[2]).seeds(2).passes(async |world| {
        let mut dust = Particles::builder("dust", [0.0..2.0]).build(&world)?;
        let pages = dust.serde_column::<Page>("page")?;
        let page = Page { offset: 0, rows: vec![1, 2] };
        dust.push([1.5 - world.rank() as f64])?;
        pages.write()?[0] = page.clone();
        dust.migrate().await?;
        assert_eq!(*pages.owned()?, [page]);
        Ok(())
    });
}

#[test]
fn a_long_list_passes_and_one_past_the_limit_is_refused_by_name() {
    on(&[2]).seeds(1).passes(async |world| {
        let echo = echo_on(&world, 1 - world.rank())?;
        assert_eq!(echo.send(List::of(1000)).await?, 1000);
        assert_fails(echo.send(List::of(200_000)).await, ErrorKind::Encoding, &["::List", "10000"]);
        Ok(())
    });
}

#[test]
fn a_request_that_cannot_be_carried_is_an_error_and_spoils_no_other() {
    on(&[2]).passes(async |world| {
        let echo = echo_on(&world, 1 - world.rank())?;
        let unwritable = echo.send(Unwritable);
        let unreadable = echo.send(Unreadable);
        assert_eq!(echo.send(List::of(2)).await?, 2);
        assert_fails(unwritable.await, ErrorKind::Encoding, &["Unwritable", "it is secret"]);
        assert_fails(unreadable.await, ErrorKind::Encoding, &["Unreadable", "it is invalid"]);
        assert_fails(echo.feed(Unwritable).await, ErrorKind::Encoding, &["Unwritable"]);
        assert_fails(echo.send(AskForUnwritable).await, ErrorKind::Encoding, &["::Unwritable"]);
        Ok(())
    });
}

#[test]
fn a_message_that_cannot_be_serialised_ends_the_job_at_its_sender() {
    on(&[2]).fails(ErrorKind::Encoding, &["rank 1: ", "Unwritable"], async |world| {
        let echo = echo_on(&world, 0)?;
        if world.rank() == 1 {
            echo.do_send(Unwritable);
        }
        Ok(())
    });
}

#[test]
fn a_message_that_cannot_be_deserialised_ends_the_job_at_its_receiver() {
    on(&[2]).fails(ErrorKind::Encoding, &["rank 0: ", "Unreadable"], async |world| {
        echo_on(&world, 0)?.do_send(Unreadable);
        Ok(())
    });
}

#[test]
fn a_collective_of_a_value_that_cannot_be_carried_fails_on_every_rank() {
    on(&[4]).passes(async |world| {
        assert_fails(world.all_gather(Unwritable).await, ErrorKind::Encoding, &["Unwritable"]);
        assert_fails(world.broadcast(0, Some(Unreadable)).await, ErrorKind::Encoding, &["Unreadable"]);
        assert_fails(world.exchange([(0, Unwritable)]).await, ErrorKind::Encoding, &["Unwritable"]);
        Ok(world.barrier().await?)
    });
}
