//! Checkpoints of each version of the format, which have to open for good. Never change those in `tests/checkpoints`.

use std::path::{Path, PathBuf};

use crate::common::{on, simulated, simulator};
use crate::data::Things;
use crate::{actors, sameness};

/// Each was saved on so many ranks.
const SAVERS: usize = 2;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/checkpoints").join(name)
}

#[test]
fn each_version_opens_whole() {
    on(&[2, 3]).seeds(2).passes(async |world| {
        for version in ["version-1", "version-2"].map(fixture) {
            Things::assert_restored(&world, &version.join("data"), SAVERS).await?;
        }
        actors::assert_restored(&world, &fixture("version-1/actors"), SAVERS).await
    });
}

#[test]
fn the_actors_and_the_additions_of_version_2_open_whole() {
    on(&[2, 3]).seeds(2).passes(async |world| {
        sameness::assert_restored(&world, &fixture("version-2/sameness")).await?;
        actors::assert_restored(&world, &fixture("version-2/actors"), SAVERS).await
    });
}

#[test]
fn version_1_opens_without_the_checks_that_it_has_no_data_for() {
    on(&[2]).seeds(1).passes(async |world| {
        let mut things = Things::blank(&world)?;
        let state = things.state().unchanged("the viscosity", 0.1);
        assert!(ranktor::Checkpoints::new(&world, fixture("version-1/data")).restore(state).await?);
        Ok(())
    });
}

/// If this fails, the format has changed, and needs a new version with a fixture of its own. What it
/// has saved is then left in the temporary folder.
#[test]
fn what_is_saved_today_is_version_2() {
    let folder = tempfile::Builder::new().prefix("ranktor-fixture-").tempdir().unwrap().keep();
    let path = folder.clone();
    let job = async move |world| {
        Things::save(&world, &path.join("data")).await?;
        sameness::save(&world, &path.join("sameness")).await?;
        actors::save(&world, &path.join("actors")).await
    };
    simulated(move || simulator(SAVERS).run(job)).unwrap();
    for name in ["data", "actors", "sameness"] {
        let manifest =
            |folder: &Path| std::fs::read_to_string(folder.join(name).join("checkpoint-000001/manifest.json")).unwrap();
        assert_eq!(manifest(&folder), manifest(&fixture("version-2")));
    }
    std::fs::remove_dir_all(folder).unwrap();
    let field = ranktor::read_npy::<f64>(fixture("version-2/data/checkpoint-000001/0-___box-u.npy")).unwrap();
    assert_eq!((field.shape(), field[[2, 3, 4]]), (&[3, 4, 5][..], 78.0));
}
