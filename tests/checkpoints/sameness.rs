//! What comes back exactly as it was saved, and the differences that a restore refuses.

use std::path::Path;

use bytemuck::{Pod, Zeroable};
use ranktor::prelude::*;
use ranktor::{Checkpoints, State};

use crate::common::{assert_fails, on};
use crate::shared_folder;

type Options = Vec<Option<Option<()>>>;

fn options() -> Options {
    vec![None, Some(None), Some(Some(()))]
}

fn strip(world: &World) -> ranktor::Result<Field<i32, 2>> {
    let grid = Grid::builder("strip", [5, 6]).periodic([false, true]).build(world)?;
    grid.field("u").halo(2).edges(Edge::User).build()
}

fn beyond([x, y]: [isize; 2]) -> i32 {
    (100 * x + y.rem_euclid(6)) as i32
}

pub async fn save(world: &World, folder: &Path) -> Result<(), BoxError> {
    let u = strip(world)?;
    u.fill_edges(beyond).await?;
    let mut options = options();
    let state = State::new().unchanged("the viscosity", 0.1).field(&u).value("options", &mut options);
    Ok(Checkpoints::new(world, folder).save(state).await?)
}

pub async fn assert_restored(world: &World, folder: &Path) -> Result<(), BoxError> {
    let checkpoints = Checkpoints::new(world, folder);
    let u = strip(world)?;
    let mut restored = Options::new();
    let other = State::new().value("options", &mut restored).unchanged("the viscosity", 0.2);
    assert_fails(checkpoints.restore(other).await, ErrorKind::Mismatch, &["the viscosity is 0.2", "was 0.1"]);
    assert!(restored.is_empty());

    let state = State::new().unchanged("the viscosity", 0.1).field(&u).value("options", &mut restored);
    assert!(checkpoints.restore(state).await?);
    assert_eq!(restored, options());
    u.exchange().await?;
    let [rows, columns] = u.grid().block();
    for ((x, y), &cell) in u.read().await?.indexed_iter() {
        let position = [(rows.start + x) as isize - 2, (columns.start + y) as isize - 2];
        assert_eq!(cell, if (0..5).contains(&position[0]) { 0 } else { beyond(position) }, "at {position:?}");
    }
    Ok(())
}

#[test]
fn nested_options_and_the_user_s_edges_come_back_on_any_split() {
    on(&[4]).seeds(4).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        save(&world, &folder).await?;
        assert_restored(&world.split(usize::from(world.rank() == 0), 0).await?, &folder).await?;
        Ok(world.barrier().await?)
    });
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Charge(f64);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Colour([u8; 8]);

#[test]
fn other_boundaries_and_another_struct_of_the_same_size_are_refused() {
    on(&[2]).seeds(1).passes(async |world| {
        let (_kept, folder) = shared_folder(&world).await?;
        let checkpoints = Checkpoints::new(&world, folder);
        let dust = |is_periodic| Particles::builder("dust", [0.0..1.0]).periodic([is_periodic]).build(&world);
        let mut saved = dust(true)?;
        saved.column::<Charge>("kind")?;
        checkpoints.save(State::new().particles(&mut saved)).await?;
        drop(saved);

        let mut walled = dust(false)?;
        walled.column::<Charge>("kind")?;
        assert_fails(
            checkpoints.restore(State::new().particles(&mut walled)).await,
            ErrorKind::Mismatch,
            &["periodic"],
        );
        drop(walled);
        let mut coloured = dust(true)?;
        coloured.column::<Colour>("kind")?;
        let restored = checkpoints.restore(State::new().particles(&mut coloured)).await;
        assert_fails(restored, ErrorKind::Mismatch, &["Charge", "Colour"]);
        Ok(world.barrier().await?)
    });
}
