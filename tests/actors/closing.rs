//! Closing an array.

use std::cell::Cell;
use std::rc::Rc;

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{assert_fails, on};
use crate::member::{Do, Report, member};

/// Passes a countdown round its array.
struct Runner {
    next: RemoteAddr<Self>,
    handled: Rc<Cell<u64>>,
}

impl Actor for Runner {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Countdown(u64);

impl Handler<Countdown> for Runner {
    type Result = ();

    fn handle(&mut self, Countdown(left): Countdown, _: &mut Context<Self>) {
        self.handled.update(|handled| handled + 1);
        if left > 1 {
            self.next.do_send(Countdown(left - 1));
        }
    }
}

remote!(Runner: Countdown);

fn ring(world: &World, handled: &Rc<Cell<u64>>) -> ranktor::Result<Array<Runner>> {
    Array::builder(world, "ring", 7)
        .fixed(|ring, index| Runner { next: ring.at((index + 3) % 7), handled: handled.clone() })
}

#[test]
fn the_elements_finish_their_messages_and_are_freed_with_their_name() {
    on(&[1, 3]).seeds(60).passes(async |world| {
        for _ in 0..3 {
            let handled = Rc::default();
            let ring = ring(&world, &handled)?;
            let first = ring.at(0);
            let all = Section::of(&ring, 0..7);
            first.do_send(Countdown(20));
            all.multicast(Countdown(2))?;
            ring.close().await?;
            assert_eq!(Rc::strong_count(&handled), 1);
            assert_eq!(world.all_reduce(handled.get(), |a, b| a + b).await?, 34 * world.size() as u64);
            assert_fails(first.send(Countdown(1)).await, ErrorKind::Undelivered, &["stopped"]);
            assert!(all.feed(Countdown(1)).await.is_err());
            world.barrier().await?;
        }
        Ok(())
    });
}

#[test]
fn an_address_of_an_array_that_was_closed_long_ago_reaches_no_later_one() {
    on(&[2]).seeds(2).passes(async |world| {
        let handled = Rc::default();
        let oldest = ring(&world, &handled)?;
        let address = oldest.at(6);
        oldest.close().await?;
        for _ in 0..100 {
            ring(&world, &handled)?.close().await?;
        }
        let newest = ring(&world, &handled)?;
        let many = Array::new(&world, "many", 5000, member)?;
        for other in (0..5000).map(|index| many.at(index)) {
            other.do_send(Do::Stop);
            other.do_send(Report);
        }
        world.quiet().await?;
        let lost = world.all_reduce(world.lost_messages(), |a, b| a + b).await?;
        address.do_send(Countdown(1));
        assert_fails(address.send(Countdown(1)).await, ErrorKind::Undelivered, &[]);
        world.quiet().await?;
        assert_eq!((handled.get(), world.all_reduce(world.lost_messages(), |a, b| a + b).await?), (0, lost + 2));
        Ok(newest.close().await?)
    });
}
