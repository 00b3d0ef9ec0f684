//! The CRC of a file whose ranges are written by different ranks.

/// What a stretch with this CRC adds to that of a file, if so many bytes follow it. Those of all stretches are XORed.
pub(crate) fn followed(crc: u32, bytes: u64) -> u32 {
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
            let whole = stretches.concat();
            let mut end = 0;
            let crc = stretches.iter().fold(0, |crc, stretch| {
                end += stretch.len();
                crc ^ followed(crc32fast::hash(stretch), (whole.len() - end) as u64)
            });
            prop_assert_eq!(crc, crc32fast::hash(&whole));
        }
    }
}
