//! Fields, particles, keyed values and the user's own.

use std::collections::BTreeMap;
use std::path::Path;

use bytemuck::{Pod, Zeroable};
use ranktor::prelude::*;
use ranktor::{Checkpoints, DeviceColumn, State};
use serde::{Deserialize, Serialize};

use crate::common::on;
use crate::shared_folder;

const PARTICLES: u64 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Odd([u8; 3]);

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Notes {
    step: u64,
    limit: f64,
    seen: BTreeMap<(u8, bool), String>,
    table: Bulk<u16>,
}

fn notes() -> Notes {
    Notes {
        step: u64::MAX,
        limit: f64::INFINITY,
        seen: [((1, true), "Zoë \"/".into())].into(),
        table: vec![7, 9].into(),
    }
}

pub struct Things {
    u: Field<f64, 3>,
    odd: Field<Odd, 1>,
    dust: Particles<2>,
    tag: Column<String>,
    spin: DeviceColumn<[i16; 2]>,
    ids: Vec<u64>,
    on_host: Vec<f32>,
    on_device: Buffer<u8>,
    notes: Notes,
}

fn cell([x, y, z]: [usize; 3]) -> f64 {
    (100 * x + 10 * y + z) as f64 / 3.0
}

fn position(id: u64) -> [f64; 2] {
    [id as f64 / 7.0, -(id as f64)]
}

impl Things {
    /// Each rank has the keys of one residue, and its neighbour's first too.
    pub fn blank(world: &World) -> Result<Self, BoxError> {
        let cuts = [vec![], vec![], Vec::from_iter((1..world.size()).map(|rank| rank.min(5)))];
        let u = Grid::builder("../box", [3, 4, 5]).cuts(cuts).build(world)?.field("u").halo(world.size()).build()?;
        let odd = Grid::builder("rod", [2]).build(world)?.field("u").build()?;
        let mut dust = Particles::builder("dust", [0.0..0.1 + 2.9, 0.0..1.0]).open([false, true]).build(world)?;
        let tag = dust.serde_column("tag")?;
        let spin = dust.device_column("spin")?;
        let ids = Vec::from_iter(
            (world.rank() as u64..9).step_by(world.size()).chain([world.rank() as u64 + 1]).map(|id| id << 40),
        );
        let on_host = vec![0.0; ids.len()];
        let on_device = Device::local(world).alloc(ids.len() + 1);
        Ok(Self { u, odd, dust, tag, spin, ids, on_host, on_device, notes: Notes::default() })
    }

    pub fn state(&mut self) -> State<'_> {
        let fields =
            State::new().field(&self.u).field(&self.odd).particles(&mut self.dust).value("notes", &mut self.notes);
        fields.keyed("host", &self.ids, &mut self.on_host).keyed("device", &self.ids, &self.on_device)
    }

    pub async fn save(world: &World, folder: &Path) -> Result<(), BoxError> {
        let mut things = Self::blank(world)?;
        things.u.fill(cell).await?;
        things.odd.fill(|[x]| Odd([x as u8, 2, 3])).await?;
        for id in (0..PARTICLES).filter(|_| world.rank() == 0) {
            let row = things.dust.push_with_id(id, position(id))?;
            things.tag.write()?[row] = id.to_string();
        }
        things.dust.push([2.99, 9.0])?;
        things.dust.migrate().await?;
        things.spin.owned().write(0, Vec::from_iter(things.dust.ids().owned()?.iter().map(|&id| [id as i16, -1])));
        things.dust.build_ghosts(1.0, &[]).await?;
        things.on_host = things.ids.iter().map(|&id| id as f32).collect();
        things.on_device.write(0, Vec::from_iter(things.ids.iter().map(|id| (id >> 40) as u8)));
        things.notes = if world.rank() == 0 { notes() } else { Notes::default() };
        Ok(Checkpoints::new(world, folder).save(things.state()).await?)
    }

    pub async fn assert_restored(world: &World, folder: &Path, savers: usize) -> Result<(), BoxError> {
        let mut things = Self::blank(world)?;
        things.dust.push([1.0, 1.0])?;
        assert!(Checkpoints::new(world, folder).restore(things.state()).await?);
        let [_, _, block] = things.u.grid().block();
        let [first] = things.odd.grid().block();
        assert!(
            things.u.owned().await?.indexed_iter().all(|((x, y, z), &value)| value == cell([x, y, block.start + z]))
        );
        assert!(things.odd.owned().await?.iter().zip(first).all(|(&odd, x)| odd == Odd([x as u8, 2, 3])));
        assert!(things.ids.iter().zip(&things.on_host).all(|(&id, &value)| value == id as f32));
        let due = Vec::from_iter(things.ids.iter().map(|id| (id >> 40) as u8).chain([0]));
        assert_eq!((&*things.on_device.read(..).await?, &things.notes), (&due[..], &notes()));

        let spins = things.spin.all().read(..).await?;
        for (row, &id) in things.dust.ids().read()?.iter().enumerate().filter(|&(_, &id)| id < PARTICLES) {
            let found = (things.dust.positions().read()?[row], things.tag.read()?[row].clone(), spins[row]);
            assert_eq!(found, (position(id), id.to_string(), [id as i16, -1]));
        }
        things.dust.push([0.5, 0.5])?;
        assert!(things.dust.migrate().await?.is_empty());
        let ids = world.all_gather(things.dust.ids().owned()?.to_vec()).await?.concat();
        assert_eq!(ids.len(), PARTICLES as usize + savers + world.size());
        assert_eq!(std::collections::BTreeSet::from_iter(&ids).len(), ids.len(), "an id was given again");
        Ok(())
    }
}

#[test]
fn all_data_comes_back_on_other_ranks_and_on_the_same() {
    on(&[7]).seeds(30).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let savers = 1 + (world.seed() as usize + 3) % 7;
        for (ranks, saves) in [(savers, true), (savers, false), (7, false), (2, false)] {
            let part = world.split(usize::from(world.rank() < ranks), 0).await?;
            match (world.rank() < ranks, saves) {
                (true, true) => Things::save(&part, &folder).await?,
                (true, false) => Things::assert_restored(&part, &folder, savers).await?,
                _ => {}
            }
        }
        Ok(world.barrier().await?)
    });
}

#[test]
fn the_last_two_are_kept_and_the_latest_is_restored() {
    on(&[2]).seeds(5).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let checkpoints = Checkpoints::new(&world, &folder);
        let mut empty = Particles::builder("none", [0.0..1.0]).build(&world)?;
        empty.serde_column::<String>("tag")?;
        assert!(!checkpoints.restore(State::new().value("step", &mut 0)).await? && !folder.exists());
        world.barrier().await?;
        checkpoints.prepare().await?;
        for mut step in 1..=4 {
            // As a job leaves it that was killed.
            (world.rank() == 0).then(|| std::fs::create_dir_all(folder.join(".ranktor-unfinished-x/y"))).transpose()?;
            checkpoints
                .save(State::new().value("step", &mut step).particles(&mut empty).keyed("none", &[], &mut vec![1_u8]))
                .await?;
        }
        let mut names = Vec::from_iter(folder.read_dir()?.map(|entry| entry.unwrap().file_name()));
        names.sort();
        assert_eq!(names, [".lock", "checkpoint-000003", "checkpoint-000004"]);
        let mut step = 0;
        assert!(checkpoints.restore(State::new().particles(&mut empty).value("step", &mut step)).await? && step == 4);
        Ok(())
    });
}
