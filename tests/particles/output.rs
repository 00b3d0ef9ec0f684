//! Particles in `.npy` and VTK files.

use std::path::{Path, PathBuf};

use ranktor::prelude::*;
use serde_json::{Value, json};

use crate::cloud::Cloud;
use crate::common::dice::Dice;
use crate::common::process::{finish, limited};
use crate::common::{assert_fails, on};

async fn shared_path(world: &World, folder: &Path, name: &str) -> ranktor::Result<PathBuf> {
    world.broadcast(0, Some(folder.join(name))).await
}

#[test]
fn a_column_is_saved_in_the_order_of_the_ids() {
    on(&[1, 2, 5]).seeds(6).passes(async |world| {
        let folder = tempfile::tempdir()?;
        let path = shared_path(&world, folder.path(), "column.npy").await?;
        let dice = &mut Dice::of(&world);
        let count = [0, 3, 90][dice.below(3)];
        let mut cloud = Cloud::<2>::random(&world, dice, count).await?;
        cloud.set.migrate().await?;
        cloud.set.build_ghosts(0.5, &[]).await?;
        cloud.set.save_npy(cloud.set.positions(), &path).await?;
        let positions = ranktor::read_npy::<f64>(&path)?;
        assert_eq!((positions.shape(), positions.as_slice()), (&[count, 2][..], Some(cloud.all.as_flattened())));
        cloud.set.save_npy(&cloud.wide, &path).await?;
        let wide = ranktor::read_npy::<f64>(&path)?;
        assert!(wide.iter().step_by(2).copied().eq((0..count).map(|id| id as f64)));
        cloud.set.save_npy(cloud.set.ids(), &path).await?;
        assert_fails(cloud.set.save_npy(&cloud.words, &path).await, ErrorKind::Invalid, &["\"words\"", "numbers"]);
        assert_fails(cloud.set.save_vtk(&path).await, ErrorKind::Invalid, &["column.npy", ".vtp"]);
        assert!(ranktor::read_npy::<u64>(&path)?.into_iter().eq(0..count as u64));
        Ok(world.barrier().await?)
    });
}

#[test]
#[ignore = "needs Python with VTK"]
fn vtk_reads_a_series_of_particles_that_goes_on_after_a_restart() {
    const NAME: &str = "<v> & \"Zoë\"";
    on(&[1, 3]).seeds(0).passes(async |world| {
        let folder = tempfile::tempdir()?;
        let path = shared_path(&world, folder.path(), "run.pvd").await?;
        let mut set = Particles::builder("dust", [0.0..9.0, 0.0..9.0]).build(&world)?;
        let velocity = set.column::<[f32; 2]>(NAME)?;
        let kind = set.column::<i8>("kind")?;
        set.save_vtk(&path).time(0.0).await?;
        for id in (0..5).rev().skip(world.rank()).step_by(world.size()) {
            let row = set.push_with_id(id, [id as f64, 0.5])?;
            velocity.write()?[row] = [0.25, id as f32];
            kind.write()?[row] = -(id as i8);
        }
        for time in [1.0, 2.0, 3.0, 1.5] {
            set.save_vtk(&path).column(&kind).column(&velocity).time(time).await?;
        }
        if world.rank() == 0 {
            let reader = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/common/read_vtk.py");
            let job = finish(limited("python3").arg(reader).arg(&path));
            assert!(job.status == 0 && job.stderr.is_empty(), "{job}");
            let frames: Vec<Value> = serde_json::from_str(&job.stdout)?;
            assert_eq!(Vec::from_iter(frames.iter().map(|frame| &frame["time"])), [0.0, 1.0, 1.5]);
            assert_eq!(frames[0]["centres"], json!([]));
            let each = |row: fn(f64) -> Vec<f64>| Vec::from_iter((0..5).map(f64::from).map(row));
            assert_eq!(frames[2]["centres"], json!(each(|id| vec![id, 0.5, 0.0])));
            let values = json!({
                "id": each(|id| vec![id]),
                "kind": each(|id| vec![-id]),
                NAME: each(|id| vec![0.25, id, 0.0]),
            });
            assert_eq!(frames[2]["values"], values);
        }
        Ok(world.barrier().await?)
    });
}
