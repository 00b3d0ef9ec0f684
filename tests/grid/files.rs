//! Loading and saving `.npy` files.

use std::path::{Path, PathBuf};

use ranktor::ndarray::{Dim, Dimension};
use ranktor::npy_shape;
use ranktor::prelude::*;
use tempfile::TempDir;

use crate::common::{assert_fails, npy, on, scaled};
use crate::reference::{Case, Dice, assert_holds, number, whole};

/// Rank 0's folder, which all ranks use.
struct Folder {
    world: World,
    path: PathBuf,
    _own: TempDir,
}

impl Folder {
    async fn new(world: &World) -> Result<Self, BoxError> {
        let own = tempfile::tempdir()?;
        Ok(Self { world: world.clone(), path: world.broadcast(0, Some(own.path().into())).await?, _own: own })
    }

    async fn put(&self, name: &str, bytes: &[u8]) -> Result<PathBuf, BoxError> {
        self.world.barrier().await?;
        if self.world.rank() == 0 {
            std::fs::write(self.path.join(name), bytes)?;
        }
        self.world.barrier().await?;
        Ok(self.path.join(name))
    }
}

async fn round_trip<const D: usize>(folder: &Folder, dice: &mut Dice) -> Result<(), BoxError>
where
    Dim<[usize; D]>: Dimension,
{
    let case = Case::<D>::random(dice, &folder.world, 0..=2);
    let u = case.field(&case.grid(&folder.world)?, "u", u32::from).await?;
    let due = whole(case.size, number);
    let fortran = dice.toss();
    let data: Vec<u32> = if fortran { due.t() } else { due.view() }.iter().copied().collect();
    let path = folder.put("u.npy", &npy::file("<u4", fortran, &case.size, bytemuck::cast_slice(&data))).await?;
    assert_eq!(npy_shape(&path)?, case.size);
    u.load(&path).await?;
    assert_holds(&u, &due, (&case, fortran)).await?;
    u.save(&path).await?;
    assert_eq!(npy::read(&path), (case.size.to_vec(), due.into_iter().collect::<Vec<u32>>()), "{case:?}");
    Ok(())
}

#[test]
fn fields_load_and_save_on_any_split_in_either_order() {
    on(&[1, 2, 6]).passes(async |world| {
        let folder = Folder::new(&world).await?;
        let dice = &mut Dice::of(&world);
        for _ in 0..scaled(&world, 8, 1) {
            round_trip::<1>(&folder, dice).await?;
            round_trip::<2>(&folder, dice).await?;
            round_trip::<3>(&folder, dice).await?;
        }
        let length = scaled(&world, 700_001, 101);
        let long = Grid::builder("long", [length]).build(&world)?.field::<f32>("u").build()?;
        long.fill(|[x]| x as f32).await?;
        long.save(folder.path.join("long.npy")).await?;
        long.fill(|_| 0.0).await?;
        long.load(folder.path.join("long.npy")).await?;
        assert_holds(&long, &whole([length], |[x]| x as f32), "long").await?;
        assert_eq!(std::fs::read_dir(&folder.path)?.count(), 2, "a draft was left behind");
        Ok(world.barrier().await?)
    });
}

#[test]
fn every_real_type_of_numpy_loads_in_both_byte_orders() {
    macro_rules! pair {
        ($dtype:literal, $type:ty, $value:expr) => {
            ($dtype, [0 as $type, $value as $type].map(<$type>::to_le_bytes).concat(), $value as f64)
        };
    }
    on(&[2]).seeds(10).passes(async |world| {
        let folder = Folder::new(&world).await?;
        let u = Grid::builder("pair", [2]).build(&world)?.field::<f64>("u").build()?;
        let mut samples = vec![
            pair!("b1", u8, 1),
            pair!("i1", i8, -100),
            pair!("i2", i16, -30_000),
            pair!("i4", i32, -2_000_000_000),
            pair!("i8", i64, i64::MIN),
            pair!("u1", u8, 200),
            pair!("u2", u16, 60_000),
            pair!("u4", u32, 4_000_000_000_u32),
            pair!("u8", u64, u64::MAX),
            pair!("f4", f32, 0.1_f32),
            pair!("f8", f64, f64::NEG_INFINITY),
            ("f2", vec![0, 0, 0x00, 0xc1], -2.5),
        ];
        if cfg!(target_arch = "x86_64") {
            // The last six bytes of a long double are padding, and may hold anything.
            for (bits, value) in [(0xabcd_c000_a000_0000_0000_0000, -2.5), (0x3bcd_8000_0000_0000_0000_u128, 5e-324)] {
                samples.push(("f16", [0, bits].map(u128::to_le_bytes).concat(), value));
            }
        }
        for (dtype, little, value) in samples {
            let big: Vec<u8> =
                little.chunks(little.len() / 2).flat_map(|number| number.iter().rev().copied()).collect();
            for (order, data) in [('<', little), ('>', big)] {
                u.load(folder.put("u.npy", &npy::file(&format!("{order}{dtype}"), false, &[2], &data)).await?).await?;
                assert_holds(&u, &whole([2], |[x]| [0.0, value][x]), (order, dtype)).await?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_bad_file_is_named_with_its_fault_on_every_rank() {
    on(&[2]).seeds(10).passes(async |world| {
        let folder = Folder::new(&world).await?;
        let u = Grid::builder("line", [4]).build(&world)?.field::<u8>("u").build()?;
        let floats = |last: f64| npy::file("<f8", false, &[4], bytemuck::cast_slice(&[0.0, 1.0, 2.0, last]));
        for (bytes, fault) in [
            (Vec::new(), "not an .npy file"),
            (b"1,2\n3,4\n".to_vec(), "not an .npy file"),
            (b"PK\x03\x04".to_vec(), "zip archive"),
            (floats(3.0)[..30].to_vec(), "header is cut short"),
            (npy::file("<f8", false, &[4], &[0; 31]), "cut short"),
            (npy::file("<f8", false, &[2, 2], &[0; 32]), "[2, 2]"),
            (npy::file("<c16", false, &[4], &[0; 64]), "<c16"),
            (npy::file("|O", false, &[4], &[0; 64]), "real numbers"),
            (npy::file("<f8", false, &[1 << 40; 2], &[]), "more bytes"),
            (npy::with_header("{'descr': [('x', '<f8')], 'fortran_order': False, 'shape': (4,)}", &[0; 32]), "records"),
            (npy::with_header(&"(".repeat(9000), &[]), "records"),
            (npy::with_header("{'descr': '<f8'}", &[]), "damaged"),
            (floats(3.5), "3.5"),
            (floats(256.0), "256"),
            (floats(f64::NAN), "NaN"),
        ] {
            assert_fails(u.load(folder.put("bad.npy", &bytes).await?).await, ErrorKind::File, &["bad.npy", fault]);
        }
        assert_fails(u.load("absent.npy").await, ErrorKind::File, &["absent.npy", "No such file"]);
        assert_fails(u.load(&folder.path).await, ErrorKind::File, &["not a regular file"]);
        Ok(world.barrier().await?)
    });
}

#[test]
fn a_mangled_header_never_panics() {
    let folder = tempfile::tempdir().unwrap();
    let mut dice = Dice::new(9);
    let path = folder.path().join("u.npy");
    let good = npy::file("<f8", false, &[3, 2], &[0; 48]);
    let refused = crate::common::in_time(move || {
        let mangled = (0..3000).map(|_| {
            let mut bytes = good.clone();
            for _ in 0..1 + dice.below(3) {
                let at = dice.below(good.len() - 48);
                let telling = b"09-.,'()[]{}ejL\\\0\xff";
                bytes[at] = if dice.toss() { telling[dice.below(telling.len())] } else { dice.below(256) as u8 };
            }
            std::fs::write(&path, bytes).unwrap();
            npy_shape(&path)
        });
        mangled.filter_map(Result::err).inspect(|error| assert_eq!(error.kind(), ErrorKind::File)).count()
    });
    assert!(refused > 2500, "only {refused} were refused");
}

#[test]
fn a_failed_save_leaves_the_old_file_and_a_link_stays_a_link() {
    on(&[2]).passes(async |world| {
        let folder = Folder::new(&world).await?;
        let u = Grid::builder("line", [4]).build(&world)?.field::<i8>("u").build()?;
        assert_fails(u.save("absent/u.npy").await, ErrorKind::File, &["absent/u.npy", "No such file"]);
        assert_fails(u.save(&folder.path).await, ErrorKind::File, &["not a regular file"]);

        let old = folder.put("old.npy", b"precious").await?;
        let view = if world.rank() == 1 { Some(u.write().await?) } else { None };
        assert_fails(u.save(&old).await, ErrorKind::Conflict, &["files.rs"]);
        drop(view);
        world.barrier().await?;
        assert_eq!((std::fs::read(&old)?, std::fs::read_dir(&folder.path)?.count()), (b"precious".to_vec(), 1));

        let link = folder.path.join("link.npy");
        world.barrier().await?;
        if world.rank() == 0 {
            std::os::unix::fs::symlink(Path::new("old.npy"), &link)?;
        }
        u.save(&link).await?;
        assert_eq!((link.is_symlink(), npy::read::<i8>(&old)), (true, (vec![4], vec![0; 4])));
        Ok(world.barrier().await?)
    });
}

#[test]
fn ranks_that_give_different_paths_get_an_error_and_change_nothing() {
    on(&[2]).seeds(3).passes(async |world| {
        let folder = Folder::new(&world).await?;
        let u = Grid::builder("rod", [4]).build(&world)?.field::<u8>("u").build()?;
        let file = npy::file("|u1", false, &[4], &[1; 4]);
        let own = [folder.put("0.npy", &file).await?, folder.put("1.npy", &file).await?][world.rank()].clone();
        assert_fails(u.load(&own).await, ErrorKind::Mismatch, &["0.npy", "1.npy"]);
        assert_fails(u.save(&own).await, ErrorKind::Mismatch, &["0.npy", "1.npy"]);
        assert_eq!((u.sum().await?, std::fs::read(own)?, folder.path.read_dir()?.count()), (0, file, 2));
        Ok(world.barrier().await?)
    });
}

#[test]
fn a_shape_from_python_2_loads_and_a_save_keeps_the_mode_and_removes_stale_drafts() {
    use std::os::unix::fs::PermissionsExt;

    on(&[2]).seeds(1).passes(async |world| {
        let folder = Folder::new(&world).await?;
        let u = Grid::builder("box", [3, 2]).build(&world)?.field::<u8>("u").build()?;
        let header = format!("{:<69}\n", "{'descr': '|u1', 'fortran_order': False, 'shape': (3L, 2L), }");
        let path = folder.put("u.npy", &[b"\x93NUMPY\x01\x00\x46\x00", header.as_bytes(), &[1; 6]].concat()).await?;
        let stale = folder.put(".ranktor-draft-killed", b"half").await?;
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o640))?;
        u.load(&path).await?;
        assert_eq!(u.sum().await?, 6);
        u.save(&path).await?;
        assert_eq!((path.metadata()?.permissions().mode() & 0o777, stale.exists()), (0o640, false));
        Ok(world.barrier().await?)
    });
}
