//! An account as an entity, and transfers between accounts.

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

/// The built-in problem has this many accounts, and each rank makes this many transfers.
const ACCOUNTS: usize = 20;
const TRANSFERS: usize = 50;

#[derive(Default, Serialize, Deserialize)]
pub struct Account {
    balance: i64,
}

impl Actor for Account {
    type Context = Context<Self>;
}

/// Adds an amount, which is negative for a withdrawal. The reply is the new balance, or why the amount was refused.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Result<i64, String>")]
pub struct Deposit {
    pub amount: i64,
}

impl Handler<Deposit> for Account {
    type Result = Result<i64, String>;

    fn handle(&mut self, Deposit { amount }: Deposit, _: &mut Context<Self>) -> Self::Result {
        match self.balance.checked_add(amount) {
            Some(balance @ 0..) => self.balance = balance,
            Some(_) => return Err(format!("an amount of {amount} would overdraw a balance of {}", self.balance)),
            None => return Err(format!("a balance cannot exceed {}", i64::MAX)),
        }
        Ok(self.balance)
    }
}

remote!(Account: Deposit);

/// The built-in problem, as a collective: every rank pays in, and moves money between accounts while the others do.
/// Returns how much all accounts have gained, and how much was paid in.
pub async fn transfer(world: &World, accounts: &Entities<Account>) -> Result<[i64; 2], BoxError> {
    let deposit =
        |number: usize, amount| accounts.at(format!("account {}", number % ACCOUNTS)).send(Deposit { amount });
    let total = async || -> Result<i64, BoxError> {
        let mut own = 0;
        for number in (world.rank()..ACCOUNTS).step_by(world.size()) {
            own += deposit(number, 0).await??;
        }
        Ok(world.all_reduce(own, |a, b| a + b).await?)
    };
    let before = total().await?;
    deposit(world.rank(), 100).await??;
    for number in (world.rank()..).take(TRANSFERS) {
        let amount = 1 + (7 * number % 60) as i64;
        if deposit(number, -amount).await?.is_ok() {
            deposit(3 * number + 1, amount).await??;
        }
    }
    world.barrier().await?;
    Ok([total().await? - before, 100 * world.size() as i64])
}
