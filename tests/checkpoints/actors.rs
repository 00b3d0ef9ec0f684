//! Arrays, groups, and addresses.

use std::path::Path;

use ranktor::prelude::*;
use ranktor::{Checkpoints, State};
use serde::{Deserialize, Serialize};

use crate::common::{assert_fails, on, simulated, simulator};
use crate::shared_folder;

const LENGTH: usize = 10;

#[derive(Default, Serialize, Deserialize)]
struct Node {
    total: u64,
    next: Option<RemoteRecipient<Add>>,
    array: Option<Array<Node>>,
}

impl Actor for Node {
    type Context = Context<Self>;
}

/// Adds the number, and passes one less on to the next. `u64::MAX` stops the actor.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "u64")]
struct Add(u64);

impl Handler<Add> for Node {
    type Result = u64;

    fn handle(&mut self, Add(number): Add, context: &mut Context<Self>) -> u64 {
        match number {
            u64::MAX => context.stop(),
            _ => self.total += number,
        }
        self.next.iter().filter(|_| (2..u64::MAX).contains(&number)).for_each(|next| next.do_send(Add(number - 1)));
        self.total
    }
}

remote!(Node: Add);

/// An element, a member, and a published actor.
type Addresses = Vec<RemoteAddr<Node>>;

pub async fn save(world: &World, folder: &Path) -> Result<(), BoxError> {
    let linked = |array: &Array<Node>, index: usize| Node {
        total: 0,
        next: Some(array.at((index + 1) % 9).recipient()),
        array: Some(array.clone()),
    };
    let ring = Array::builder(world, "ring", LENGTH).movable(linked)?;
    let group = Group::new(world, "group", Node { total: 100 + world.rank() as u64, ..Node::default() })?;
    let mut addresses: Addresses = vec![ring.at(8), group.on(world.size() - 1), world.publish(Node::default().start())];
    ring.place(|index| index % 2).await?;
    if world.rank() == 1 {
        ring.at(9).do_send(Add(u64::MAX));
        ring.at(0).do_send(Add(18));
    }
    let state =
        State::new().value("addresses", &mut addresses).array(&ring, |node| node).group(&group, |node| &mut node.total);
    Ok(Checkpoints::new(world, folder).save(state).await?)
}

pub async fn assert_restored(world: &World, folder: &Path, savers: usize) -> Result<(), BoxError> {
    let checkpoints = Checkpoints::new(world, folder);
    let mut addresses = Addresses::new();
    let size = world.size();
    // Both get the numbers that the saved ones had.
    let group = Group::new(world, "group", Node::default())?;
    let other = world.publish(Node::default().start());
    let ring =
        Array::builder(world, "ring", LENGTH).placed(move |index| (index + 1) % size).fixed(|_, _| Node::default())?;
    let members = || State::new().group(&group, |node| &mut node.total);
    if size != savers {
        assert_fails(
            checkpoints.restore(members()).await,
            ErrorKind::Mismatch,
            &["group \"group\"", &format!("on {savers} ranks")],
        );
    }
    let state = if size == savers { members() } else { State::new() };
    assert!(checkpoints.restore(state.value("addresses", &mut addresses).array(&ring, |node| node)).await?);

    assert_eq!((ring.at(0).send(Add(0)).await?, addresses[0].send(Add(0)).await?), (18 + 9, 10 + 1));
    assert_fails(ring.at(9).send(Add(0)).await, ErrorKind::Undelivered, &["element 9"]);
    if size == savers {
        assert_eq!(addresses.remove(1).send(Add(0)).await?, 99 + savers as u64);
    }
    for lost in &addresses[1..] {
        assert_fails(lost.send(Add(1)).await, ErrorKind::Undelivered, &["checkpoint", "not restored"]);
        assert_fails(lost.feed(Add(1)).await, ErrorKind::Undelivered, &["not restored"]);
        assert!(lost.try_send(Add(1)).is_err() && lost.stopped().await.is_err());
    }
    world.barrier().await?;
    addresses[0].do_send(Add(2));
    world.quiet().await?;
    assert_eq!((ring.at(0).send(Add(0)).await?, other.send(Add(0)).await?), (27 + size as u64, 0));
    Ok(())
}

#[test]
fn actors_come_back_on_any_ranks_and_an_address_reaches_its_own_actor_or_none() {
    simulated(|| {
        for seed in 0..40 {
            let folder = std::sync::Arc::new(crate::quick_folder());
            let saved = folder.clone();
            let savers = 2 + seed % 3;
            let job = |ranks| simulator(ranks).seed(seed as u64);
            job(savers).run(async move |world| save(&world, saved.path()).await).unwrap();
            job(1 + seed % 5).run(async move |world| assert_restored(&world, folder.path(), savers).await).unwrap();
        }
    });
}

#[test]
fn a_running_job_can_go_back_to_its_checkpoint() {
    on(&[3]).seeds(20).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let checkpoints = Checkpoints::new(&world, folder);
        let group = Group::new(&world, "group", Node::default())?;
        let array = Array::movable(&world, "array", 5, |_| Node::default())?;
        let state = || State::new().array(&array, |node| node).group(&group, |node| node);
        let add = || group.iter().chain((0..5).map(|index| array.at(index))).for_each(|node| node.do_send(Add(1)));
        add();
        checkpoints.save(state()).await?;
        add();
        array.place(|_| 2).await?;
        checkpoints.restore(state()).await?;
        assert_eq!((array.at(0).send(Add(0)).await?, group.on(1).send(Add(0)).await?), (3, 3));

        let longer = Array::new(&world, "other", 6, |_| Node { array: Some(array.clone()), ..Node::default() })?;
        let words = ["array \"array\", which is not saved"];
        assert_fails(checkpoints.save(State::new().array(&longer, |node| node)).await, ErrorKind::Encoding, &words);
        let words = ["cannot restore a `u64`", "array \"array\""];
        assert_fails(
            checkpoints.restore(State::new().array(&array, |node| &mut node.total)).await,
            ErrorKind::Encoding,
            &words,
        );
        Ok(())
    });
}

#[test]
fn sending_blindly_to_an_actor_that_was_not_restored_ends_the_job() {
    on(&[2]).seeds(2).fails(ErrorKind::Undelivered, &["not restored"], async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let checkpoints = Checkpoints::new(&world, folder);
        let mut address = world.publish(Node::default().start());
        checkpoints.save(State::new().value("address", &mut address)).await?;
        checkpoints.restore(State::new().value("address", &mut address)).await?;
        drop(_kept);
        world.barrier().await?;
        address.do_send(Add(1));
        Ok(())
    });
}

#[test]
fn addresses_of_actors_that_are_not_saved_stay_apart_and_stay_some() {
    on(&[1]).seeds(1).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let mut saved = [(); 2].map(|()| Some(world.publish(Node::default().start())));
        Checkpoints::new(&world, &folder).save(State::new().value("addresses", &mut saved)).await?;
        Checkpoints::new(&world, &folder).restore(State::new().value("addresses", &mut saved)).await?;
        assert_ne!(saved[0], saved[1]);
        assert_fails(saved[0].unwrap().send(Add(1)).await, ErrorKind::Undelivered, &["not restored"]);
        Ok(())
    });
}

#[test]
fn an_actor_that_could_not_be_restored_is_not_saved() {
    #[derive(Default, Serialize, Deserialize)]
    struct Forgetful {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        notes: Vec<u8>,
    }
    impl Actor for Forgetful {
        type Context = Context<Self>;
    }
    impl Handler<Add> for Forgetful {
        type Result = u64;
        fn handle(&mut self, _: Add, _: &mut Context<Self>) -> u64 {
            0
        }
    }
    remote!(Forgetful: Add);

    on(&[2]).seeds(1).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let group = Group::new(&world, "group", Forgetful::default())?;
        let saved = Checkpoints::new(&world, folder).save(State::new().group(&group, |actor| actor)).await;
        assert_fails(saved, ErrorKind::Encoding, &["Forgetful", "notes"]);
        Ok(())
    });
}

#[test]
fn a_recipient_reaches_its_own_handler_when_the_messages_are_listed_in_another_order() {
    #[derive(Default)]
    struct Later(u64);
    impl Actor for Later {
        type Context = Context<Self>;
    }
    #[derive(Message, Serialize, Deserialize)]
    #[rtype(result = "u64")]
    struct Multiply(u64);
    impl Handler<Multiply> for Later {
        type Result = u64;
        fn handle(&mut self, Multiply(factor): Multiply, _: &mut Context<Self>) -> u64 {
            self.0 * factor
        }
    }
    impl Handler<Add> for Later {
        type Result = u64;
        fn handle(&mut self, Add(term): Add, _: &mut Context<Self>) -> u64 {
            self.0 + term
        }
    }
    remote!(Later: Multiply, Add);

    on(&[1]).seeds(1).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let nodes = Array::new(&world, "array", 1, |_| Node { total: 10, ..Node::default() })?;
        let mut recipient = nodes.at(0).recipient::<Add>();
        let state = State::new().array(&nodes, |node| &mut node.total).value("recipient", &mut recipient);
        Checkpoints::new(&world, &folder).save(state).await?;
        nodes.close().await?;

        let nodes = Array::new(&world, "array", 1, |_| Later::default())?;
        let state = State::new().array(&nodes, |later| &mut later.0).value("recipient", &mut recipient);
        Checkpoints::new(&world, &folder).restore(state).await?;
        assert_eq!(recipient.send(Add(3)).await?, 13);
        Ok(())
    });
}
