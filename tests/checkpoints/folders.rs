//! What a job does to its folder: to other people's files, to another job's checkpoints, and to damaged ones.

use std::fs;
use std::path::Path;

use ranktor::prelude::*;
use ranktor::{Checkpoints, State};

use crate::common::{assert_fails, in_time, on};
use crate::shared_folder;

fn visible(folder: &Path) -> Vec<String> {
    let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names = Vec::from_iter(names.filter(|name| name != ".lock"));
    names.sort();
    names
}

async fn save(checkpoints: &Checkpoints, mut step: u32) -> ranktor::Result<()> {
    checkpoints.save(State::new().value("step", &mut step)).await
}

async fn restore(checkpoints: &Checkpoints) -> ranktor::Result<u32> {
    let mut step = 0;
    checkpoints.restore(State::new().value("step", &mut step)).await.map(|_| step)
}

#[test]
fn a_save_removes_nothing_that_it_did_not_write() {
    on(&[1]).seeds(1).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let checkpoints = Checkpoints::new(&world, &folder);
        save(&checkpoints, 1).await?;
        let theirs = [".unfinished-thesis", "checkpoint-000001", "checkpoint-5", "checkpoint-best"];
        for name in theirs {
            fs::create_dir_all(folder.join(name)).and_then(|()| fs::write(folder.join(name).join("notes"), name))?;
        }
        for step in 2..6 {
            save(&checkpoints, step).await?;
        }
        assert_eq!((restore(&checkpoints).await?, visible(&folder).len()), (5, theirs.len() + 2));
        theirs.iter().for_each(|name| assert_eq!(fs::read_to_string(folder.join(name).join("notes")).unwrap(), *name));
        Ok(())
    });
}

#[test]
fn a_second_job_may_read_the_folder_and_is_refused_before_it_saves() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_owned();
    let second = async move |world: World| {
        let checkpoints = Checkpoints::new(&world, &path);
        assert_eq!(restore(&checkpoints).await?, 1);
        Ok([checkpoints.prepare().await, save(&checkpoints, 2).await])
    };
    let path = folder.path().to_owned();
    let beside = second.clone();
    let first = async move |world: World| {
        save(&Checkpoints::new(&world, &path), 1).await?;
        let beside = beside.clone();
        Ok(in_time(move || Runtime::builder().ranks(1).run(beside))?.remove(0))
    };
    for refused in in_time(move || Runtime::builder().ranks(1).run(first)).unwrap().remove(0) {
        assert_fails(refused, ErrorKind::File, &["another job"]);
    }
    assert!(in_time(move || Runtime::builder().ranks(1).run(second)).unwrap()[0].iter().all(Result::is_ok));
}

#[test]
fn a_damaged_checkpoint_gives_way_to_the_one_before_and_is_kept() {
    on(&[2]).seeds(3).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let checkpoints = Checkpoints::new(&world, &folder);
        let file = |number| folder.join(format!("checkpoint-00000{number}/0-step.0.records"));
        save(&checkpoints, 1).await?;
        save(&checkpoints, 2).await?;
        let whole = world.broadcast(0, Some(fs::read(file(1))?)).await?;
        world.barrier().await?;
        (1..=2).filter(|_| world.rank() == 0).try_for_each(|number| fs::write(file(number), "torn"))?;
        assert_fails(restore(&checkpoints).await, ErrorKind::File, &["checkpoint-000002", "is damaged"]);
        assert_eq!(visible(&folder), ["checkpoint-000001", "checkpoint-000002"]);

        world.barrier().await?;
        (world.rank() == 0).then(|| fs::write(file(1), whole)).transpose()?;
        assert_eq!(restore(&checkpoints).await?, 1);
        for step in 3..6 {
            save(&checkpoints, step).await?;
        }
        assert_eq!(restore(&checkpoints).await?, 5);
        assert_eq!(fs::read(folder.join("damaged-checkpoint-000002/0-step.0.records"))?, b"torn");
        Ok(world.barrier().await?)
    });
}
