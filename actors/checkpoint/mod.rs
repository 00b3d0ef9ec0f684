//! Checkpoints of what the other actors hold. `docs/checkpoints.md` has the format.
//!
//! A `state` lists `parts`, and each of those knows how it is saved and restored: as an `array` file that all ranks
//! write, or as `records`. The `manifest` lists the files, which are `written` and `checked` with a CRC. Only rank 0
//! touches the `folder` itself. Actors are at a `actor_freeze` meanwhile.

mod actor_freeze;
mod array;
mod checked;
mod folder;
mod folder_lock;
mod handle;
mod manifest;
mod parts;
mod records;
mod restoring;
mod state;
mod written;

use std::fmt::Display;
use std::path::Path;

use crate::base::{Error, error};
pub use handle::Checkpoints;
pub use state::State;

/// Files are read and written in pieces of this size, which stay in the cache between the checksum and the system.
const PIECE: usize = 256 << 10;

fn damaged(path: &Path, cause: impl Display) -> Error {
    error!(File, "{} is damaged: {cause}", path.display()).of_damage()
}

/// What a stretch with this CRC adds to that of a file, if so many bytes follow it. Those of all stretches are XORed.
fn followed(crc: u32, bytes: u64) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc);
    hasher.combine(&crc32fast::Hasher::new_with_initial_len(0, bytes));
    hasher.finalize()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(100))]
        #[test]
        fn the_stretches_of_a_file_give_its_crc(stretches in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..70), 0..9)) {
            let (whole, mut end) = (stretches.concat(), 0);
            let crc = stretches.iter().fold(0, |crc, stretch| {
                end += stretch.len();
                crc ^ followed(crc32fast::hash(stretch), (whole.len() - end) as u64)
            });
            prop_assert_eq!(crc, crc32fast::hash(&whole));
        }
    }
}
