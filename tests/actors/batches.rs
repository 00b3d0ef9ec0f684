//! Messages of one type that are handled in a row still respect `ctx.wait`, `stop` and panics, each at its own place.

use std::cell::RefCell;
use std::rc::Rc;

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{on, scaled, sleep_ms};

const WAITED: u32 = u32::MAX;

/// The log outlasts a supervised instance.
#[derive(Clone, Default)]
struct Recorder(Rc<RefCell<Vec<u32>>>);

impl Actor for Recorder {
    type Context = Context<Self>;
}

/// All variants are equally long, so their messages have one header.
#[derive(Clone, Copy, Message, Serialize, Deserialize)]
#[rtype(result = "()")]
enum Order {
    Note(u32),
    Wait(u32),
    Panic(u32),
    Stop(u32),
}

impl Handler<Order> for Recorder {
    type Result = ();

    fn handle(&mut self, order: Order, context: &mut Context<Self>) {
        let (Order::Note(number) | Order::Wait(number) | Order::Panic(number) | Order::Stop(number)) = order;
        self.0.borrow_mut().push(number);
        match order {
            Order::Note(_) => {}
            Order::Wait(_) => {
                context.wait(sleep_ms(1).into_actor(self).map(|(), it, _| it.0.borrow_mut().push(WAITED)))
            }
            Order::Panic(_) => std::panic::resume_unwind(Box::new(())),
            Order::Stop(_) => context.stop(),
        }
    }
}

/// As long as an [`Order`].
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Product(u32, u32);

impl Handler<Product> for Recorder {
    type Result = ();

    fn handle(&mut self, Product(one, other): Product, _: &mut Context<Self>) {
        self.0.borrow_mut().push(one * other);
    }
}

remote!(Recorder: Order, Product);

/// Returns the address of a supervised recorder on the last rank, and this rank's log.
async fn recorder(world: &World) -> ranktor::Result<(RemoteAddr<Recorder>, Recorder)> {
    let last = world.size() - 1;
    let log = Recorder::default();
    let shared = log.clone();
    let addr = world.broadcast(last, (world.rank() == last).then(|| world.supervise(move || shared.clone()))).await?;
    Ok((addr, log))
}

#[test]
fn waits_panics_and_other_types_in_a_long_run_lose_no_message_and_no_credit() {
    on(&[1, 2]).seeds(6).passes(async |world| {
        let (addr, log) = recorder(&world).await?;
        let mut expected = Vec::new();
        for number in 0..scaled(&world, 60_000, 4000) {
            let order = match (number + world.seed() as u32) % 601 {
                200 => Some(Order::Wait(number)),
                400 => Some(Order::Panic(number)),
                500 | 502 | 503 => None,
                _ => Some(Order::Note(number)),
            };
            expected.push(if order.is_some() { number } else { 3 * number });
            expected.extend(matches!(order, Some(Order::Wait(_))).then_some(WAITED));
            match order {
                _ if world.rank() != 0 => {}
                Some(order) => addr.feed(order).await?,
                None => addr.feed(Product(3, number)).await?,
            }
        }
        world.quiet().await?;
        assert!(world.rank() != addr.rank() || *log.0.borrow() == expected);
        Ok(())
    });
}

#[test]
fn an_actor_that_stops_in_the_middle_of_a_run_handles_none_of_the_rest() {
    on(&[1, 2]).seeds(6).passes(async |world| {
        let (addr, log) = recorder(&world).await?;
        for number in (0..500).filter(|_| world.rank() == 0) {
            addr.do_send(if number == 300 { Order::Stop(number) } else { Order::Note(number) });
        }
        world.quiet().await?;
        if world.rank() == addr.rank() {
            assert_eq!(*log.0.borrow(), Vec::from_iter(0..=300));
            assert_eq!(world.lost_messages(), 199);
        }
        Ok(())
    });
}
