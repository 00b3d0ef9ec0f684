//! The CRC of a file whose ranges are written by different ranks.

/// Returns what a range with this CRC contributes to the CRC of a file, if `bytes` bytes follow the range. The file's
/// CRC is the XOR of the contributions of all its ranges.
pub(crate) fn crc_contribution(crc: u32, bytes: u64) -> u32 {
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
        fn the_ranges_of_a_file_give_its_crc(
            ranges in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..70), 0..9),
        ) {
            let whole = ranges.concat();
            let mut end = 0;
            let crc = ranges.iter().fold(0, |crc, range| {
                end += range.len();
                crc ^ crc_contribution(crc32fast::hash(range), (whole.len() - end) as u64)
            });
            prop_assert_eq!(crc, crc32fast::hash(&whole));
        }
    }
}
