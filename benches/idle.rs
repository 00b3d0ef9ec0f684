//! The heap that idle entities take. This is a program of its own, because counting allocations slows them.

#[path = "../examples/accounts/bank.rs"]
#[expect(dead_code, reason = "only the account is needed")]
mod bank;
#[path = "common/heap.rs"]
mod heap;

use std::sync::atomic::Ordering;
use std::time::Duration;

use ranktor::prelude::*;
use ranktor::{Result, Sqlite};

use bank::{Account, Deposit};

fn main() -> Result<()> {
    const COUNT: usize = 1_000_000;
    /// Those of a key and of a balance.
    const OWN_BYTES: f64 = 16.0;
    for has_store in [false, true] {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("cargo has made the folder");
        let file = folder.path().join("accounts.db");
        Runtime::builder().ranks(1).run(async move |world| {
            let builder = Entities::builder("accounts", |_| Account::default()).idle_after(Duration::from_millis(100));
            let accounts = if has_store { builder.store(Sqlite::open(&file).await?) } else { builder }.build(&world)?;
            let before = heap::LIVE.load(Ordering::Relaxed);
            for number in 0..COUNT {
                accounts.at(format!("{number:08}")).feed(Deposit { amount: 1 }).await?;
            }
            world.quiet().await?;
            actix::clock::sleep(Duration::from_secs(2)).await;
            let each = (heap::LIVE.load(Ordering::Relaxed) as f64 - before as f64) / COUNT as f64;
            assert_eq!(accounts.at("00000007").send(Deposit { amount: 1 }).await?, Ok(2));
            match has_store {
                true => println!("a million idle entities with a store: {each:.1} bytes each"),
                false => println!(
                    "a million idle entities with no store: {:.0} bytes each beside key and state",
                    each - OWN_BYTES
                ),
            }
            Ok(())
        })?;
    }
    Ok(())
}
