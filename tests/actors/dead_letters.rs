//! Messages to an actor that has stopped are refused where that is known, and otherwise counted and reported.

use actix::prelude::SendError;
use ranktor::prelude::*;

use crate::common::process::{finish, limited};
use crate::common::{again, assert_fails, is_rerun, on};
use crate::member::{Do, Report, member, note};

async fn lose_some(world: World) -> Result<(), BoxError> {
    let last = world.size() - 1;
    let group = Group::new(&world, "crew", member(0))?;
    let array = Array::new(&world, "tiles", world.size(), member)?;
    if world.rank() == 0 {
        for target in [group.on(last), array.at(last), world.spawn_on(last, member(0)).await?] {
            target.do_send(Do::Stop);
            (0..3).for_each(|number| target.do_send(note(0, number, 0)));
            assert_fails(target.send(Report).await, ErrorKind::Undelivered, &["stopped"]);
            assert_fails(target.feed(Do::Wait(1)).await, ErrorKind::Undelivered, &["stopped"]);
            assert_fails(target.ready().await, ErrorKind::Undelivered, &["stopped"]);
            assert!(matches!(target.try_send(Do::Wait(1)), Err(SendError::Closed(_))));
            target.do_send(Do::Wait(1));
        }
    }
    world.quiet().await?;
    assert_eq!(world.lost_messages(), if world.rank() == last { 3 * 4 } else { 0 });
    Ok(())
}

#[test]
fn feed_and_try_send_fail_and_what_is_lost_is_counted() {
    on(&[1, 2]).seeds(50).passes(lose_some);
}

#[test]
fn a_loss_is_reported_once_for_each_type_of_actor_and_of_message() {
    if is_rerun() {
        return Runtime::builder().ranks(2).run(lose_some).map(drop).unwrap();
    }
    let job = finish(&mut again(limited));
    let warnings =
        Vec::from_iter(job.stderr.lines().filter(|line| line.contains("warning") && line.contains("Member")));
    let count = |message: &str| warnings.iter().filter(|line| line.contains(message)).count();
    assert_eq!((job.status, warnings.len(), count("Note"), count("Do")), (0, 2, 1, 1), "{job}");
}
