//! Manifests that are spoilt at random, and given the checksum that fits, with little memory.

use serde_json::{Value, json};

use crate::common::dice::Dice;
use crate::common::process::{capped, finish};
use crate::common::{again, is_rerun, simulated, simulator};
use crate::data::Things;

fn mangle(value: &mut Value, dice: &mut Dice) {
    let others =
        [json!(0), json!(3), json!(1_u64 << 31), json!(u64::MAX), json!(-1), json!(null), json!([]), json!("<f8")];
    let mut inner = match value {
        Value::Object(members) => Vec::from_iter(members.values_mut()),
        Value::Array(items) => Vec::from_iter(items),
        _ => Vec::new(),
    };
    // Lists hold most of the manifest.
    inner.sort_by_key(|value| !value.is_array());
    match (inner.len(), dice.toss()) {
        (count @ 1.., is_first) if dice.below(12) > 0 => {
            let lists = inner.iter().filter(|value| value.is_array()).count();
            mangle(inner.swap_remove(dice.below(if is_first && lists > 0 { lists } else { count })), dice);
        }
        _ => *value = others[dice.below(others.len())].clone(),
    }
}

#[test]
fn a_mangled_manifest_is_restored_or_named_on_all_ranks() {
    if !is_rerun() {
        let job = finish(&mut again(capped));
        return assert!(job.status == 0 && job.stdout.contains("1 passed"), "{job}");
    }
    let folder = std::sync::Arc::new(tempfile::tempdir().unwrap());
    let saved = folder.clone();
    let path = folder.path().join("checkpoint-000001/manifest.json");
    simulated(move || simulator(2).run(async move |world| Things::save(&world, saved.path()).await)).unwrap();
    let whole = serde_json::from_slice::<Value>(&std::fs::read(&path).unwrap()).unwrap();
    let mut refused = 0;
    for seed in 0..1000 {
        let mut manifest = whole.clone();
        let folder = folder.clone();
        mangle(&mut manifest, &mut Dice::new(seed));
        let text = manifest.to_string();
        std::fs::write(path.with_extension("crc32"), format!("{}\n", crc32fast::hash(text.as_bytes()))).unwrap();
        std::fs::write(&path, &text).unwrap();
        let restore = async move |world| {
            let restored =
                ranktor::Checkpoints::new(&world, folder.path()).restore(Things::blank(&world)?.state()).await;
            Ok(restored.err().map(|error| error.to_string().contains("checkpoint-000001")))
        };
        let named = simulated(move || simulator(2).run(restore)).unwrap_or_else(|error| panic!("{error}, with {text}"));
        assert!(named == [None; 2] || named == [Some(true); 2], "{named:?} with {text}");
        refused += usize::from(named[0].is_some());
    }
    assert!(refused > 500, "{refused}");
}
