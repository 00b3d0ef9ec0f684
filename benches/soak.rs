//! All parts of ranktor at once, for minutes, with things that come and go. Memory has to stay flat. Run it through
//! `scripts/test soak`.

#[path = "../tests/actors/member.rs"]
#[allow(dead_code)]
mod member;

use std::path::Path;
use std::time::{Duration, Instant};

use ranktor::prelude::*;
use ranktor::{Checkpoints, State};

use member::{Do, Late, Member, Report, member, note};

/// From the end of the first third to the end, in bytes a rank.
const MOST_GROWTH: u64 = 2 << 20;

/// What `member.rs` takes from the tests.
mod common {
    pub async fn sleep_ms(milliseconds: u64) {
        actix::clock::sleep(std::time::Duration::from_millis(milliseconds)).await;
    }
}

struct Shift(Field<u32, 3>);

impl Kernel<3> for Shift {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        c.set(&self.0, c.get(&self.0, [1, -1, 1]));
    }
}

async fn messages(world: &World, group: &Group<Member>, array: &Array<Member>, round: u64) -> Result<(), BoxError> {
    let rank = world.rank();
    let turn = round as usize;
    group.on((rank + 1) % world.size()).feed(note(0, round, [0, 200, 40_000][turn % 3])).await?;
    let spawned = world.spawn_on((rank + turn) % world.size(), member(7)).await?;
    (0..100).for_each(|number| spawned.do_send(note(0, number, 1)));
    assert_eq!(spawned.send(Report).await?, [(7, 100)]);
    world.unpublish(spawned);
    spawned.stopped().await?;

    let all = Section::of(array, 0..array.len()).route([Route::Auto, Route::Ring, Route::Tree][turn / 3 % 3]);
    let counted = all.reduce(note(rank, round, [1, 30_000][turn % 2]));
    let ranks = world.size();
    array.place(move |index| (index + turn / 5) % ranks).await?;
    assert_eq!(counted.await?, Sum(array.len() as u64 * (round + 1)));
    Ok(())
}

/// What leaves nothing behind only if it is freed: an array, fresh sections, handlers' futures, requests that time out,
/// and messages to an actor that has stopped.
async fn leftovers(world: &World, lasting: &Array<Member>, round: u64) -> Result<(), BoxError> {
    let array = Array::movable(world, "passing", 64, member)?;
    for shift in 0..8 {
        let members = |length: usize| (0..length).filter(move |index| (round + shift) >> (index % 24) & 1 == 0);
        Section::of(&array, members(64)).feed(Late(0, vec![1.0; 500])).await?;
        Section::of(lasting, members(32)).feed(Do::Wait(0)).await?;
        let reply = array.at(shift as usize * 8).send(Late(2, vec![1.0; 500])).timeout(Duration::ZERO).await;
        assert!(reply.is_ok() || reply.is_err_and(|error| error.kind() == ErrorKind::Timeout));
    }
    let stopped = array.at(63);
    array.close().await?;
    stopped.do_send(Report);
    Ok(())
}

/// The grid and the particles are made anew, in sizes that vary.
async fn simulation(world: &World, folder: &Path, round: u64) -> Result<(), BoxError> {
    let edge = 16 + round as usize % 9;
    let u = Grid::builder("box", [edge; 3]).periodic([true; 3]).build(world)?.field::<u32>("u").build()?;
    u.fill(|_| 3).await?;
    u.grid().iterate(&Shift(u.clone()), 3).await?;

    let mut dust = Particles::builder("dust", [0.0..8.0, 0.0..8.0]).periodic([true; 2]).build(world)?;
    let weight = dust.device_column::<f32>("weight")?;
    for number in 0..10 * edge {
        dust.push([number as f64 * 0.37, round as f64 + number as f64 * 0.11])?;
    }
    dust.migrate().await?;
    dust.build_ghosts(1.0, &[&weight]).await?;
    dust.merge_ghosts(&weight, Merge::Add).await?;
    if round.is_multiple_of(20) {
        let checkpoints = Checkpoints::new(world, folder);
        checkpoints.save(State::new().field(&u).particles(&mut dust)).await?;
        u.clear().await?;
        checkpoints.restore(State::new().field(&u).particles(&mut dust)).await?;
    }
    assert_eq!(u.sum().await?, 3 * edge.pow(3) as u64);
    assert_eq!(world.all_reduce(dust.len(), |a, b| a + b).await?, 10 * edge * world.size());

    let far = Device::on(world, (world.rank() + 1) % world.size()).alloc::<u64>(edge);
    far.write(0, vec![round; edge]);
    assert_eq!(*far.read(..1).await?, [round]);
    Ok(())
}

fn resident_bytes() -> Option<u64> {
    let mut system = sysinfo::System::new();
    let own = sysinfo::get_current_pid().ok()?;
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[own]), false);
    Some(system.process(own)?.memory())
}

fn main() -> Result<(), BoxError> {
    let length = Duration::from_secs(std::env::args().nth(1).ok_or("give the number of seconds")?.parse()?);
    Ok(ranktor::run(async move |world| {
        let kept = (world.rank() == 0).then(tempfile::tempdir).transpose()?;
        let folder = world.broadcast(0, kept.as_ref().map(|folder| folder.path().to_owned())).await?;
        let group = Group::new(&world, "group", member(0))?;
        let array = Array::movable(&world, "array", 32, member)?;
        let start = Instant::now();
        let mut round = 0;
        let mut sizes = Vec::new();
        for third in 1..=3 {
            while world.all_reduce(start.elapsed() < length * third / 3, |a, b| a || b).await? {
                messages(&world, &group, &array, round).await?;
                leftovers(&world, &array, round).await?;
                simulation(&world, &folder, round).await?;
                round += 1;
            }
            world.quiet().await?;
            sizes.push(resident_bytes().ok_or("this system does not tell a process's memory")?);
        }
        println!("rank {}: {round} rounds; bytes after each third: {sizes:?}", world.rank());
        world.barrier().await?;
        if sizes[2] > sizes[0] + MOST_GROWTH { Err("its memory has grown".into()) } else { Ok(()) }
    })?)
}
