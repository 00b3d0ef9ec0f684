//! Large data beside messages.

use ranktor::TransportKind;
use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{on, without_simulations};

#[derive(Default)]
struct Store(Vec<usize>);

impl Actor for Store {
    type Context = Context<Self>;
}

/// A prime, so that a piece in the wrong place shows.
const PERIOD: usize = 65_521;

fn pattern(length: usize) -> Vec<u8> {
    let mut bytes = (0..PERIOD).map(|index| (index % 251) as u8).collect::<Vec<_>>().repeat(length.div_ceil(PERIOD));
    bytes.truncate(length);
    bytes
}

/// Answers with the lengths so far.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Vec<usize>")]
struct Check(Bulk<u8>);

impl Handler<Check> for Store {
    type Result = Vec<usize>;

    fn handle(&mut self, Check(bytes): Check, _: &mut Context<Self>) -> Vec<usize> {
        let period = pattern(PERIOD);
        assert!(bytes.chunks(PERIOD).all(|chunk| chunk == &period[..chunk.len()]));
        self.0.push(bytes.len());
        self.0.clone()
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Bulk<u128>")]
struct Last(Vec<Bulk<u128>>);

impl Handler<Last> for Store {
    type Result = Bulk<u128>;

    fn handle(&mut self, Last(mut parts): Last, _: &mut Context<Self>) -> Bulk<u128> {
        assert!(parts.iter().zip(0..).all(|(part, index)| part.iter().all(|&word| word == index)));
        parts.pop().unwrap()
    }
}

remote!(Store: Check, Last);

#[test]
fn two_gibibytes_and_a_byte_arrive_whole_and_before_the_next_message() {
    const LENGTH: usize = (2 << 30) + 1;
    let _all_memory = without_simulations();
    on(&[2]).seeds(0).passes(async |world| {
        let store = Group::new(&world, "stores", Store::default())?.on(1);
        if world.rank() == 0 {
            store.do_send(Check(pattern(LENGTH).into()));
            assert_eq!(store.send(Check(pattern(3).into())).await?, [LENGTH, 3]);
        }
        Ok(())
    });
}

#[test]
fn a_message_may_hold_thousands_of_bulks_of_any_size() {
    on(&[1, 2]).seeds(3).passes(async |world| {
        let store = Group::new(&world, "stores", Store::default())?.on(world.size() - 1 - world.rank());
        let parts: Vec<Bulk<u128>> = (0..5000).map(|index| vec![index; index as usize % 1100].into()).collect();
        assert_eq!(store.send(Last(parts.clone())).await?, parts[4999]);
        Ok(())
    });
}

#[test]
fn within_a_process_a_bulk_is_not_copied() {
    on(&[2]).passes(async |world| {
        let stores = Group::new(&world, "stores", Store::default())?;
        let part = Bulk::from(vec![0_u128; 5000]).slice(1000..);
        for store in stores.iter() {
            let back = store.send(Last(vec![part.clone()])).await?;
            let shared = world.transport() != TransportKind::Mpi || store.rank() == world.rank();
            assert_eq!((back.len(), back.as_ptr() == part.as_ptr()), (4000, shared));
        }
        Ok(())
    });
}

#[test]
fn a_bulk_works_with_other_serialisers() {
    for length in [0, 3, 3000] {
        let bulk: Bulk<u32> = (0..length).collect();
        assert_eq!(serde_json::from_str::<Bulk<u32>>(&serde_json::to_string(&bulk).unwrap()).unwrap(), bulk);
    }
    assert!(serde_json::from_str::<Bulk<u32>>("[1, 2, 3]").is_err());
    assert!(serde_json::from_str::<Bulk<u32>>("null").is_err());
}
