//! Files for ParaView.

use std::array::from_fn;
use std::path::Path;

use ranktor::prelude::*;
use serde_json::{Value, json};

use crate::common::process::{finish, limited};
use crate::common::{assert_fails, on};
use crate::reference::{Case, Dice, number};

const NAME: &str = "<T> & \"Zoë's\" _ <AppendedData";

fn read_back(path: &Path) -> Value {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/common/read_vtk.py");
    let job = finish(limited("python3").arg(script).arg(path));
    assert!(job.status == 0 && job.stderr.is_empty(), "{job}");
    serde_json::from_str(&job.stdout).unwrap()
}

async fn check<const D: usize>(world: &World, size: [usize; D]) -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let path = world.broadcast(0, Some(folder.path().join("fields.vti"))).await?;
    let grid = Case::of_size(size, &mut Dice::of(world), world, 1..=1).grid(world)?;
    let u = grid.field::<f64>(NAME).build()?;
    let bytes = grid.field::<u8>("bytes").halo(0).build()?;
    let along: [_; D] = from_fn(|axis| grid.field::<i32>(&format!("v{axis}")).build().unwrap());
    u.fill(|cell| 1.0 / f64::from(number(cell))).await?;
    bytes.fill(|cell| number(cell) as u8).await?;
    for (axis, component) in along.iter().enumerate() {
        component.fill(|cell| -(cell[axis] as i32)).await?;
    }
    let (origin, spacing): ([f64; D], [f64; D]) =
        (from_fn(|axis| -3.5 + axis as f64), from_fn(|axis| 0.25 * (1 + axis) as f64));
    grid.save_vtk(&path).field(&bytes).vector("v", along.each_ref()).field(&u).origin(origin).spacing(spacing).await?;
    if world.rank() == 0 {
        let found = read_back(&path);
        assert_eq!(found["types"], json!({ "bytes": "unsigned char", "v": "int", NAME: "double" }));
        let centres = found["centres"].as_array().unwrap();
        assert_eq!(centres.len(), size.iter().product::<usize>());
        for (at, centre) in centres.iter().enumerate() {
            let place = |axis: usize| (centre[axis].as_f64().unwrap() - origin[axis]) / spacing[axis] - 0.5;
            assert!((0..D).all(|axis| place(axis).fract() == 0.0));
            let (cell, values): ([usize; D], _) =
                (from_fn(|axis| place(axis) as usize), |name: &str| &found["values"][name][at]);
            assert!((values(NAME)[0].as_f64().unwrap() * f64::from(number(cell)) - 1.0).abs() < 1e-15);
            assert_eq!(values("bytes")[0], f64::from(number(cell) as u8));
            assert_eq!(*values("v"), json!([0, 1, 2].map(|axis| cell.get(axis).map_or(0.0, |&at| -(at as f64)))));
        }
    }
    Ok(world.barrier().await?)
}

#[test]
#[ignore = "needs Python with VTK"]
fn vtk_s_own_reader_finds_every_value_at_its_place() {
    on(&[4]).seeds(0).passes(async |world| {
        check(&world, [11]).await?;
        check(&world, [7, 5]).await?;
        check(&world, [6, 4, 9]).await
    });
}

#[test]
fn a_file_that_paraview_could_not_use_is_refused() {
    on(&[2]).seeds(2).passes(async |world| {
        let grid = Grid::builder("line", [9]).build(&world)?;
        let other = Grid::builder("other", [9]).build(&world)?;
        let (u, stranger) = (grid.field::<f32>("u").build()?, other.field::<f32>("u").build()?);
        let file = || grid.save_vtk("absent/u.vti");
        let mistakes = [
            (grid.save_vtk("u.vtk").field(&u), ".vti"),
            (file(), "no field"),
            (file().field(&stranger), "\"other\""),
            (file().field(&u).vector("u", [&u]), "two arrays"),
            (file().vector("a\nb", [&u]), "a\\nb"),
            (file().field(&u).spacing([0.0]), "spacing"),
        ];
        for (file, word) in mistakes {
            assert_fails(file.await, ErrorKind::Invalid, &["u.vt", word]);
        }
        let differing = grid.save_vtk(std::env::temp_dir().join("never.vti")).field(&u).origin([world.rank() as f64]);
        assert_fails(differing.await, ErrorKind::Mismatch, &["at [0.0]", "at [1.0]"]);
        assert_fails(file().field(&u).await, ErrorKind::File, &["absent/u.vti"]);
        Ok(())
    });
}

/// Saves a frame of a field on faces, whose mean in each cell is the time plus the cell's index.
async fn save_frame(world: &World, path: &Path, time: f64) -> ranktor::Result<()> {
    let grid = Grid::builder("line", [5]).build(world)?;
    let u = grid.field::<f64>("u").staggered([true]).build()?;
    u.fill(|[face]| time + face as f64 - 0.5).await?;
    grid.save_vtk(path).time(time).field(&u).await
}

#[test]
#[ignore = "needs Python with VTK"]
fn a_time_series_goes_on_after_a_restart_and_vtk_reads_every_frame() {
    on(&[3]).seeds(0).passes(async |world| {
        let folder = tempfile::tempdir()?;
        let path = world.broadcast(0, Some(folder.path().join("Zoë's <run> & \"more\".pvd"))).await?;
        // The second run restarts from the time 1, and then takes other steps.
        for time in [0.0, 1.0, 2.0, 3.0, 4.0, 1.0, 2.5] {
            save_frame(&world, &path, time).await?;
        }
        if world.rank() == 0 {
            let frames = read_back(&path);
            assert_eq!(frames.as_array().unwrap().len(), 3);
            for (number, time) in [0.0, 1.0, 2.5].into_iter().enumerate() {
                assert_eq!([&frames[number]["listed_time"], &frames[number]["time"]], [&json!(time); 2]);
                assert_eq!(frames[number]["values"]["u"], json!([0.0, 1.0, 2.0, 3.0, 4.0].map(|cell| [time + cell])));
            }
        }
        Ok(world.barrier().await?)
    });
}

#[test]
fn a_series_is_read_as_editors_save_it_and_another_file_is_left_alone() {
    on(&[2]).seeds(2).passes(async |world| {
        let folder = tempfile::tempdir()?;
        let path = world.broadcast(0, Some(folder.path().join("run.pvd"))).await?;
        let put = async |text: &str| {
            world.barrier().await?;
            if world.rank() == 0 {
                std::fs::write(&path, text)?;
            }
            Ok::<_, BoxError>(world.barrier().await?)
        };
        save_frame(&world, &path, 0.0).await?;
        let own = std::fs::read_to_string(&path)?;
        put(&format!("\u{feff}{}\r\n", own.replace('\n', "\r\n").replace('"', "'"))).await?;
        save_frame(&world, &path, 1.0).await?;
        assert_eq!(std::fs::read_to_string(&path)?.matches("<DataSet").count(), 2);
        for other in [&own.replace("run-000000", "theirs"), &own.replace("\"0.0\"", "\"soon\""), &own[..130], "notes"] {
            put(other).await?;
            assert_fails(save_frame(&world, &path, 1.0).await, ErrorKind::File, &["run.pvd", "another name"]);
            assert_eq!(std::fs::read_to_string(&path)?, other);
        }
        assert_fails(save_frame(&world, &path, f64::NAN).await, ErrorKind::Invalid, &["run.pvd", "finite time"]);
        Ok(world.barrier().await?)
    });
}
