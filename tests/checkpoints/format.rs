//! Checkpoints of each version of the format, which have to open for good. Never change those in `tests/checkpoints`.

use std::path::{Path, PathBuf};

use crate::actors;
use crate::common::{on, simulated, simulator};
use crate::data::Things;

/// Each was saved on so many ranks.
const SAVERS: usize = 2;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/checkpoints").join(name)
}

#[test]
fn version_1_opens_whole() {
    on(&[2, 3]).seeds(2).passes(async |world| {
        Things::assert_restored(&world, &fixture("version-1/data"), SAVERS).await?;
        actors::assert_restored(&world, &fixture("version-1/actors"), SAVERS).await
    });
}

/// If this fails, the format has changed, and needs a new version with a fixture of its own. What it
/// has saved is then left in the temporary folder.
#[test]
fn what_is_saved_today_is_version_1() {
    let folder = tempfile::Builder::new().prefix("ranktor-fixture-").tempdir().unwrap().keep();
    let path = folder.clone();
    let job = async move |world| {
        Things::save(&world, &path.join("data")).await?;
        actors::save(&world, &path.join("actors")).await
    };
    simulated(move || simulator(SAVERS).run(job)).unwrap();
    for name in ["data", "actors"] {
        let manifest =
            |folder: &Path| std::fs::read_to_string(folder.join(name).join("checkpoint-000001/manifest.json")).unwrap();
        assert_eq!(manifest(&folder), manifest(&fixture("version-1")));
    }
    std::fs::remove_dir_all(folder).unwrap();
    let field = ranktor::read_npy::<f64>(fixture("version-1/data/checkpoint-000001/0-___box-u.npy")).unwrap();
    assert_eq!((field.shape(), field[[2, 3, 4]]), (&[3, 4, 5][..], 78.0));
}
