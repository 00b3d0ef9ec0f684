//! Names match groups across ranks.

use ranktor::prelude::*;

use crate::common::{assert_fails, on, scaled};
use crate::probe::{Numbered, Probe, Total};

#[test]
fn early_messages_are_held_and_do_not_count_against_quiet() {
    on(&[2]).passes(async |world| {
        let create = || Group::new(&world, "probes", Probe::default());
        if world.rank() == 0 {
            let late = create()?.on(1);
            let count = scaled(&world, 5000, 50);
            (0..count).for_each(|number| late.do_send(Numbered::new(0, number).with_words(3, 300)));
            let total = late.send(Total);
            world.quiet().await?;
            assert_eq!(total.await?, count);
        } else {
            world.quiet().await?;
            create()?;
        }
        Ok(())
    });
}

#[test]
fn a_message_for_a_name_that_is_never_created_fails_the_job_at_its_end() {
    on(&[3]).fails(ErrorKind::Mismatch, &["rank 2: ", "rank 1 sent", "group \"probes\"", "never"], async |world| {
        if world.rank() == 1 {
            Group::new(&world, "probes", Probe::default())?.on(2).do_send(Total);
        }
        Ok(())
    });
}

struct Impostor;

impl Actor for Impostor {
    type Context = Context<Self>;
}

impl Handler<Total> for Impostor {
    type Result = u64;

    fn handle(&mut self, _: Total, _: &mut Context<Self>) -> u64 {
        unreachable!("a message for another type of actor was delivered")
    }
}

remote!(Impostor: Total);

#[test]
fn ranks_that_give_one_name_two_types_are_told_so_even_if_those_between_have_neither() {
    let words = ["group \"probes\"", "rank 1 asks for", "Probe`, rank 3 for", "Impostor"];
    on(&[4]).fails(ErrorKind::Mismatch, &words, async |world| {
        match world.rank() {
            1 => drop(Group::new(&world, "probes", Probe::default())?),
            3 => drop(Group::new(&world, "probes", Impostor)?),
            _ => {}
        }
        Ok(())
    });
}

#[test]
fn a_name_is_taken_once() {
    on(&[1]).passes(async |world| {
        Group::new(&world, "probes", Probe::default())?;
        assert_fails(Group::new(&world, "probes", Probe::default()), ErrorKind::Invalid, &["group \"probes\" exists"]);
        Ok(())
    });
}

#[test]
fn addresses_and_replies_can_cross_threads() {
    fn is_send<T: Send + 'static>() {}
    fn is_plain<T: Copy + Send + Sync + serde::Serialize + serde::de::DeserializeOwned>() {}
    is_send::<(ranktor::Reply<u64>, ranktor::Credit, ranktor::Hold, ranktor::Error, Bulk<f64>)>();
    is_plain::<(RemoteAddr<Probe>, RemoteRecipient<Total>)>();

    on(&[2]).passes(async |world| {
        let probes = Group::new(&world, "probes", Probe::default())?;
        let recipients = world.all_gather(probes.on(world.rank()).recipient::<Total>()).await?;
        assert_eq!(recipients, probes.iter().map(|probe| probe.recipient()).collect::<Vec<_>>());
        assert_eq!(tokio::spawn(recipients[0].send(Total)).await??, 0);
        Ok(())
    });
}

#[test]
fn a_closure_s_own_error_is_reported_and_not_the_group_that_it_did_not_get_to_create() {
    on(&[2]).seeds(20).fails(ErrorKind::Application, &["rank 0", "no input"], async |world| {
        if world.rank() == 1 {
            Group::new(&world, "probes", Probe::default())?.on(0).do_send(Total);
        }
        world.quiet().await?;
        if world.rank() == 0 { Err("no input".into()) } else { Ok(()) }
    });
}
