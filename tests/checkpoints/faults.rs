//! What is refused, by name.

use ranktor::prelude::*;
use ranktor::{Checkpoints, State};

use crate::common::{assert_fails, on};
use crate::shared_folder;

type Harm = fn(Vec<u8>) -> Option<Vec<u8>>;

fn flipped(mut bytes: Vec<u8>, at: usize) -> Option<Vec<u8>> {
    bytes[at] ^= 1;
    Some(bytes)
}

#[test]
fn any_damage_to_any_file_is_named_and_nothing_is_changed() {
    on(&[3]).seeds(1).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let checkpoints = Checkpoints::new(&world, &folder);
        let u = Grid::builder("box", [9, 9]).build(&world)?.field::<u16>("u").build()?;
        checkpoints.save(State::new().field(&u).value("step", &mut 5)).await?;
        u.fill(|_| 1).await?;
        let harms: [Harm; 6] = [
            |bytes| flipped(bytes, 0),
            |bytes| flipped(bytes.clone(), bytes.len() / 2),
            |bytes| flipped(bytes.clone(), bytes.len() - 1),
            |bytes| Some(bytes[1..].into()),
            |bytes| Some([bytes, vec![0]].concat()),
            |_| None,
        ];
        for name in ["0-box-u.npy", "1-step.0.records", "manifest.json", "manifest.crc32"] {
            let path = folder.join("checkpoint-000001").join(name);
            let whole = world.broadcast(0, (world.rank() == 0).then(|| std::fs::read(&path).unwrap())).await?;
            for harm in harms {
                let put = |bytes: Option<Vec<u8>>| {
                    bytes.map_or_else(|| std::fs::remove_file(&path), |bytes| std::fs::write(&path, bytes))
                };
                (world.rank() == 0).then(|| put(harm(whole.clone()))).transpose()?;
                let restored = checkpoints.restore(State::new().field(&u).value("step", &mut 0)).await;
                assert_fails(restored, ErrorKind::File, &[name, "is damaged", "no checkpoint", "is whole"]);
                (world.rank() == 0).then(|| put(Some(whole.clone()))).transpose()?;
            }
        }
        assert_eq!(u.sum().await?, 81);
        Ok(())
    });
}

#[test]
fn damage_to_the_records_of_any_rank_is_found_on_any_number_of_ranks() {
    on(&[4]).seeds(5).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let on_ranks = async |ranks: usize, saves: bool| {
            let part = world.split(usize::from(world.rank() < ranks), 0).await?;
            if world.rank() >= ranks {
                return Ok(true);
            }
            let mut dust = Particles::builder("dust", [0.0..1.0]).build(&part)?;
            dust.serde_column::<String>("tag")?;
            dust.push([0.5])?;
            let state = State::new().particles(&mut dust);
            let checkpoints = Checkpoints::new(&part, &folder);
            if saves { checkpoints.save(state).await.map(|()| true) } else { checkpoints.restore(state).await }
        };
        on_ranks(3, true).await?;
        let list = || std::fs::read_dir(folder.join("checkpoint-000001")).unwrap().map(|file| file.unwrap().path());
        let mut paths = world.broadcast(0, (world.rank() == 0).then(|| Vec::from_iter(list()))).await?;
        paths.retain(|path| path.extension() == Some("records".as_ref()));
        assert_eq!(paths.len(), 3);
        for (path, ranks) in itertools::iproduct!(&paths, 1..=4) {
            let flip = || {
                let mut bytes = std::fs::read(path)?;
                *bytes.last_mut().unwrap() ^= 1;
                std::fs::write(path, bytes)
            };
            (world.rank() == 0).then(flip).transpose()?;
            let restored = on_ranks(ranks, false).await;
            if world.rank() < ranks {
                assert_fails(restored, ErrorKind::File, &[path.to_str().unwrap(), "its checksum"]);
            }
            (world.rank() == 0).then(flip).transpose()?;
        }
        assert!(on_ranks(4, false).await?);
        Ok(world.barrier().await?)
    });
}

#[test]
fn a_newer_version_another_shape_and_what_was_never_saved_are_named() {
    on(&[2]).seeds(2).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let checkpoints = Checkpoints::new(&world, &folder);
        let grid = |size| Grid::builder("box", size).build(&world);
        let dust = |length: f64| Particles::builder("dust", [0.0..length]).build(&world);
        let mismatch = async |state: State<'_>, words: &[&str]| {
            assert_fails(checkpoints.restore(state).await, ErrorKind::Mismatch, words)
        };
        let saved = State::new().field(&grid([4, 6])?.field::<f64>("u").build()?);
        checkpoints
            .save(saved.value("step", &mut 0.5).particles(&mut dust(1.0)?).keyed("t", &[3], &mut vec![1_u8]))
            .await?;

        let state = State::new().field(&grid([6, 4])?.field::<f64>("u").build()?);
        mismatch(state, &["field \"u\" of grid \"box\"", "[6, 4]", "[4, 6]", "0-box-u.npy"]).await;
        let state = State::new().field(&grid([4, 6])?.field::<i64>("u").build()?);
        mismatch(state, &["<i8", "<f8"]).await;
        mismatch(State::new().value("stop", &mut 0), &["no value \"stop\"", "value \"step\""]).await;
        mismatch(State::new().keyed("t", &[4], &mut vec![0_u8]), &["keyed \"t\"", "no id 4"]).await;
        mismatch(State::new().particles(&mut dust(2.0)?), &["[0.0..2.0]", "[0.0..1.0]"]).await;
        let mut heavy = dust(1.0)?;
        heavy.column::<f32>("mass")?;
        mismatch(State::new().particles(&mut heavy), &["\"mass\""]).await;
        assert_fails(
            checkpoints.restore(State::new().value("step", &mut 0_u64)).await,
            ErrorKind::Encoding,
            &["`u64`", "\"step\""],
        );

        let local = Checkpoints::new(&world, folder.join("local"));
        let saved = local.save(State::new().keyed("t", &[0], &mut vec![world.rank() as u8])).await;
        assert_fails(saved, ErrorKind::Invalid, &["id 0 has two values"]);
        assert!(!local.restore(State::new()).await?);

        let manifest = folder.join("checkpoint-000001/manifest.json");
        if world.rank() == 0 {
            let newer = std::fs::read_to_string(&manifest)?.replace("\"version\": 2", "\"version\": 3");
            std::fs::write(manifest.with_extension("crc32"), crc32fast::hash(newer.as_bytes()).to_string())?;
            std::fs::write(&manifest, newer)?;
        }
        assert_fails(
            checkpoints.restore(State::new()).await,
            ErrorKind::File,
            &["manifest.json", "version 3", "newer ranktor"],
        );
        Ok(())
    });
}

#[test]
fn a_save_that_fails_on_one_rank_fails_on_all_and_leaves_the_last_checkpoint() {
    on(&[3]).seeds(10).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let checkpoints = Checkpoints::new(&world, &folder);
        let mut step = 1;
        checkpoints.save(State::new().value("step", &mut step)).await?;
        let mut values = vec![0_u8; usize::from(world.rank() != 2)];
        let saved = checkpoints.save(State::new().value("step", &mut 2).keyed("t", &[7], &mut values)).await;
        assert_fails(saved, ErrorKind::Invalid, &["rank 2", "1 ids, and only 0 rows"]);
        assert_fails(
            checkpoints.save(State::new().value("a", &mut 1).value("a", &mut 2)).await,
            ErrorKind::Invalid,
            &["twice"],
        );
        assert_fails(
            checkpoints.save(State::new().value(&world.rank().to_string(), &mut 1)).await,
            ErrorKind::Mismatch,
            &["saves value"],
        );
        let own = Checkpoints::new(&world, if world.rank() == 1 { folder.join("elsewhere") } else { folder.clone() });
        assert_fails(own.prepare().await, ErrorKind::Mismatch, &["elsewhere"]);
        assert_fails(own.restore(State::new()).await, ErrorKind::Mismatch, &["elsewhere"]);
        assert!(checkpoints.restore(State::new().value("step", &mut step)).await? && step == 1);
        assert!(world.rank() != 0 || folder.read_dir()?.count() == 2);
        Ok(())
    });
}
