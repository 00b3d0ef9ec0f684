//! A checkpoint of actors is one state of the job, whatever is sent meanwhile.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ranktor::prelude::*;
use ranktor::{Checkpoints, State, TransportKind};
use serde::{Deserialize, Serialize};

use crate::common::{assert_fails, on, scaled, sleep_ms};
use crate::shared_folder;

const ACCOUNTS: usize = 6;
const OPENING: i64 = 1000;

/// While the bank is open, a timer pays the next account.
struct Account {
    balance: i64,
    next: RemoteAddr<Self>,
    relay: Addr<Relay>,
    is_open: Rc<Cell<bool>>,
    /// A request that waits for the next payment.
    waiting: Option<tokio::sync::oneshot::Sender<()>>,
}

impl Account {
    fn pay(&mut self, amount: i64) {
        self.balance -= amount;
        self.next.do_send(Order::Receive(amount));
    }

    fn tick(&mut self, context: &mut Context<Self>) {
        if self.is_open.get() {
            self.pay(1 + self.balance.rem_euclid(7));
            context.run_later(Duration::from_millis(1), Self::tick);
        }
    }
}

impl Actor for Account {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_later(Duration::from_millis(1), Self::tick);
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Forwarder {
    TaskThatSends,
    TaskThatRequests,
    PlainActor,
}

/// A plain actix actor that sends on what it gets.
struct Relay;

impl Actor for Relay {
    type Context = Context<Self>;
}

#[derive(Message)]
#[rtype(result = "()")]
struct Forward(RemoteAddr<Account>, Order);

impl Handler<Forward> for Relay {
    type Result = ();

    fn handle(&mut self, Forward(to, order): Forward, _: &mut Context<Self>) {
        to.do_send(order);
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Sum<i64>")]
enum Order {
    Receive(i64),
    Pay(i64),
    /// The money is in no account until the next payment arrives.
    AwaitPayment,
    /// A task sends the money.
    PayThroughTask(i64),
    /// Each account keeps the money for a millisecond, and then passes it on, so many times.
    PassSlowly {
        amount: i64,
        times: u32,
        via: Forwarder,
    },
    /// The reply comes after a millisecond.
    Wait,
    /// It is passed round for as long as the bank is open.
    Circulate,
}

impl Handler<Order> for Account {
    type Result = ResponseActFuture<Self, Sum<i64>>;

    fn handle(&mut self, order: Order, _: &mut Context<Self>) -> Self::Result {
        match order {
            Order::Receive(amount) => (self.balance, self.waiting) = (self.balance + amount, None),
            Order::Pay(amount) => self.pay(amount),
            Order::PayThroughTask(amount) => {
                let next = self.next;
                self.balance -= amount;
                actix::spawn(async move {
                    next.do_send(Order::Receive(amount));
                    if amount > 1 {
                        next.do_send(Order::PayThroughTask(amount - 1));
                    }
                });
            }
            Order::PassSlowly { amount, times: 0, .. } => self.balance += amount,
            Order::PassSlowly { amount, times, via } => {
                let order = Order::PassSlowly { amount, times: times - 1, via };
                return Box::pin(sleep_ms(1).into_actor(self).map(move |(), account, _| {
                    let next = account.next;
                    match via {
                        Forwarder::TaskThatSends => drop(actix::spawn(async move { next.do_send(order) })),
                        Forwarder::TaskThatRequests => drop(actix::spawn(async move { next.send(order).await })),
                        Forwarder::PlainActor => account.relay.do_send(Forward(next, order)),
                    }
                    Sum(account.balance)
                }));
            }
            Order::Wait => return Box::pin(sleep_ms(1).into_actor(self).map(|(), account, _| Sum(account.balance))),
            Order::Circulate if self.is_open.get() => self.next.do_send(Order::Circulate),
            Order::Circulate => {}
            Order::AwaitPayment => {
                let (waiting, paid) = tokio::sync::oneshot::channel();
                self.balance -= 500;
                self.waiting = Some(waiting);
                return Box::pin(paid.into_actor(self).map(|_, account, _| {
                    account.balance += 500;
                    Sum(account.balance)
                }));
            }
        }
        Box::pin(actix::fut::ready(Sum(self.balance)))
    }
}

remote!(Account: Order);

fn bank(world: &World, is_open: &Rc<Cell<bool>>) -> ranktor::Result<Array<Account>> {
    Array::builder(world, "bank", ACCOUNTS).fixed(|bank, index| Account {
        balance: OPENING,
        next: bank.at((index + 5) % ACCOUNTS),
        relay: Relay.start(),
        is_open: is_open.clone(),
        waiting: None,
    })
}

fn balances(bank: &Array<Account>) -> State<'_> {
    State::new().array(bank, |account| &mut account.balance)
}

/// Nothing else sends any more.
async fn assert_balanced(world: &World, bank: &Array<Account>, checkpoints: &Checkpoints) -> Result<(), BoxError> {
    assert!(checkpoints.restore(balances(bank)).await?);
    let total = Section::of(bank, 0..ACCOUNTS).reduce(Order::Receive(0)).await?;
    assert_eq!(total, Sum(OPENING * ACCOUNTS as i64));
    Ok(world.barrier().await?)
}

#[test]
fn no_money_is_lost_or_gained_under_timers_tasks_and_handles() {
    on(&[1, 3]).seeds(100).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let is_open = Rc::new(Cell::new(true));
        let bank = bank(&world, &is_open)?;
        let rounds = scaled(&world, 4, 2);
        let account = bank.at(world.rank());
        let handle = world.handle();
        let is_done = Arc::new(AtomicBool::new(false));
        let open = is_open.clone();
        let done = is_done.clone();
        let task = actix::spawn(async move {
            while open.get() {
                account.send(Order::Pay(3)).await.unwrap();
                // On one rank the requests alone would keep the simulated clock still.
                sleep_ms(u64::from(account.rank() == 0)).await;
            }
        });
        let client = move || {
            while !done.load(Ordering::Relaxed) {
                pollster::block_on(handle.send(account, Order::Pay(5))).unwrap();
            }
        };
        let thread = (world.transport() != TransportKind::Sim).then(|| tokio::task::spawn_blocking(client));

        let all = Vec::from_iter((0..rounds).map(|round| Checkpoints::new(&world, folder.join(round.to_string()))));
        for checkpoints in &all {
            sleep_ms(2).await;
            checkpoints.save(balances(&bank)).await?;
        }
        is_open.set(false);
        is_done.store(true, Ordering::Relaxed);
        for sender in thread.into_iter().chain([task]) {
            sender.await?;
        }
        world.quiet().await?;
        for checkpoints in &all {
            assert_balanced(&world, &bank, checkpoints).await?;
        }
        Ok(())
    });
}

#[test]
fn what_actors_pass_on_through_tasks_lands_first() {
    on(&[3]).seeds(30).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let bank = bank(&world, &Rc::default())?;
        let checkpoints = Checkpoints::new(&world, folder);
        bank.at(world.rank()).do_send(Order::PayThroughTask(20));
        checkpoints.save(balances(&bank)).await?;
        assert_balanced(&world, &bank, &checkpoints).await
    });
}

#[test]
fn tasks_get_their_time_to_send_after_a_late_rank_has_joined_the_save() {
    on(&[3]).seeds(30).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let bank = bank(&world, &Rc::default())?;
        let checkpoints = Checkpoints::new(&world, folder);
        if world.rank() == 0 {
            sleep_ms(400).await;
            bank.at(0).do_send(Order::PayThroughTask(8));
        }
        checkpoints.save(balances(&bank)).await?;
        assert_balanced(&world, &bank, &checkpoints).await
    });
}

#[test]
fn a_save_waits_for_tasks_however_long_they_pass_on_what_actors_give_them() {
    on(&[1, 3]).seeds(6).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let bank = bank(&world, &Rc::default())?;
        let checkpoints = Checkpoints::new(&world, folder);
        for via in [Forwarder::TaskThatSends, Forwarder::TaskThatRequests, Forwarder::PlainActor] {
            if world.rank() == 0 {
                bank.at(0).send(Order::Receive(-7)).await?;
                bank.at(0).do_send(Order::PassSlowly { amount: 7, times: 400, via });
            }
            checkpoints.save(balances(&bank)).await?;
            assert_balanced(&world, &bank, &checkpoints).await?;
        }
        Ok(())
    });
}

#[test]
fn forwarding_that_outlasts_the_timeout_fails_the_save_and_loses_nothing() {
    on(&[2]).seeds(5).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let bank = bank(&world, &Rc::default())?;
        let checkpoints = Checkpoints::new(&world, folder);
        if world.rank() == 0 {
            bank.at(0).send(Order::Receive(-7)).await?;
            bank.at(0).do_send(Order::PassSlowly { amount: 7, times: 1000, via: Forwarder::PlainActor });
        }
        let hasty = checkpoints.clone().timeout(Duration::from_millis(100));
        assert_fails(hasty.save(balances(&bank)).await, ErrorKind::Stall, &["100ms"]);
        checkpoints.save(balances(&bank)).await?;
        assert_balanced(&world, &bank, &checkpoints).await
    });
}

#[test]
fn a_save_ends_while_clients_of_every_kind_go_on_sending() {
    on(&[1, 2]).seeds(5).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let bank = bank(&world, &Rc::default())?;
        let checkpoints = Checkpoints::new(&world, folder).timeout(Duration::from_secs(20));
        let is_saved = Rc::new(Cell::new(false));
        let account = bank.at(ACCOUNTS - 1);
        let clients = [0, 1, 2].map(|kind| {
            let is_saved = is_saved.clone();
            actix::spawn(async move {
                while !is_saved.get() {
                    match kind {
                        0 => account.do_send(Order::Pay(1)),
                        1 => drop(actix::spawn(async move { account.send(Order::Pay(2)).await })),
                        _ => {
                            account.send(Order::Wait).await.unwrap();
                            continue;
                        }
                    }
                    sleep_ms(1).await;
                }
            })
        });
        checkpoints.save(balances(&bank)).await?;
        is_saved.set(true);
        for client in clients {
            client.await?;
        }
        world.quiet().await?;
        assert_balanced(&world, &bank, &checkpoints).await
    });
}

#[test]
fn a_handler_that_waits_for_a_held_message_gets_it() {
    on(&[2]).seeds(20).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let bank = bank(&world, &Rc::default())?;
        let checkpoints = Checkpoints::new(&world, folder);
        let last = bank.at(ACCOUNTS - 1);
        if world.rank() == 0 {
            last.do_send(Order::AwaitPayment);
            actix::spawn(async move {
                sleep_ms(100).await;
                last.do_send(Order::Receive(0));
            });
        }
        checkpoints.save(balances(&bank)).await?;
        assert_balanced(&world, &bank, &checkpoints).await
    });
}

#[test]
fn actors_that_never_finish_fail_the_save_by_name_and_go_on() {
    on(&[2]).seeds(5).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let is_open = Rc::new(Cell::new(false));
        let bank = bank(&world, &is_open)?;
        let checkpoints = Checkpoints::new(&world, folder);
        let hasty = checkpoints.clone().timeout(Duration::from_millis(200));
        let waiting = (world.rank() == 0).then(|| bank.at(4).send(Order::AwaitPayment));
        assert_fails(hasty.save(balances(&bank)).await, ErrorKind::Stall, &["200ms", "element 4 of array \"bank\""]);
        bank.at(4).send(Order::Receive(0)).await?;
        if let Some(waiting) = waiting {
            waiting.await?;
        }

        is_open.set(true);
        world.barrier().await?;
        bank.at(0).do_send(Order::Circulate);
        assert_fails(hasty.save(balances(&bank)).await, ErrorKind::Stall, &["200ms", "bank"]);
        is_open.set(false);
        assert!(!checkpoints.restore(balances(&bank)).await?);
        checkpoints.save(balances(&bank)).await?;
        assert_balanced(&world, &bank, &checkpoints).await
    });
}
