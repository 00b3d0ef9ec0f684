//! Worlds of some of the ranks.

use ranktor::prelude::*;

use crate::common::{assert_fails, on, sleep_ms};
use crate::probe::{Numbered, Probe, Total};

#[test]
fn a_split_world_has_its_own_numbers_and_collectives() {
    on(&[1, 7]).passes(async |world| {
        let rank = world.rank();
        let size = world.size();
        let part = world.split(rank % 3, size - rank).await?;
        let members: Vec<_> = (0..size).rev().filter(|other| other % 3 == rank % 3).collect();
        assert_eq!((part.size(), members[part.rank()]), (members.len(), rank));
        // Each part makes another number of calls.
        for _ in 0..=rank % 3 {
            assert_eq!(part.all_gather(rank).await?, members);
        }
        let last = part.size() - 1;
        assert_eq!(part.broadcast(last, Some(rank)).await?, members[last]);
        assert_eq!(part.gather(last, rank).await?, (part.rank() == last).then(|| members.clone()));
        assert_eq!(part.scope("own").scan(1, |a, b| a + b).await?, part.rank() + 1);
        let sources = Vec::from_iter(members.iter().copied().enumerate().filter(|_| part.rank() == 0));
        assert_eq!(part.exchange([(0, rank)]).await?, sources);
        assert_fails(part.exchange([(last + 1, 0)]).await, ErrorKind::Invalid, &["no rank", "split"]);
        assert_fails(part.quiet().await, ErrorKind::Invalid, &["whole job"]);

        // Equal keys keep the order of the world that is split.
        let smaller = part.split(part.rank() / 2, 0).await?;
        assert_eq!(smaller.all_gather(rank).await?, members.chunks(2).nth(part.rank() / 2).unwrap());
        Ok(())
    });
}

#[test]
fn a_split_world_has_its_own_names_and_its_addresses_are_the_job_s() {
    on(&[4]).passes(async |world| {
        let half = world.split(world.rank() % 2, 0).await?;
        let all = Group::new(&world, "probes", Probe::default())?;
        let some = Group::new(&half, "probes", Probe::default())?;
        assert_eq!(Vec::from_iter(some.iter().map(|probe| probe.rank())), [world.rank() % 2, world.rank() % 2 + 2]);
        assert_eq!(half.spawn_on(1, Probe::default()).await?.rank(), some.on(1).rank());
        assert_fails(some.on(2).send(Total).await, ErrorKind::Invalid, &["no rank 2", "split"]);
        assert_fails(half.spawn_on(2, Probe::default()).await, ErrorKind::Invalid, &["no rank 2", "split"]);

        some.on(1).send(Numbered::new(world.rank(), 0)).await?;
        let theirs = world.all_gather(some.on(1)).await?[world.rank() ^ 1];
        assert_eq!((theirs.send(Total).await?, all.on(theirs.rank()).send(Total).await?), (2, 0));
        Ok(())
    });
}

#[test]
fn a_collective_fails_on_all_its_ranks_if_one_has_dropped_the_world() {
    on(&[6]).passes(async |world| {
        for leaver in 0..world.size() {
            let same = world.split(0, 0).await?;
            if world.rank() == leaver {
                sleep_ms(leaver as u64 % 2).await;
            } else {
                let cause = format!("rank {leaver} has dropped");
                assert_fails(same.barrier().await, ErrorKind::Mismatch, &["`barrier`", "split.rs:", &cause]);
            }
        }
        Ok(())
    });
}
