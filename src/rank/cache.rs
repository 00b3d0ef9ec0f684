//! How much of the processor's cache a rank can count on.

use std::sync::LazyLock;

use bytesize::ByteSize;

use crate::base::is_amd;

const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cache {
    /// The bytes that the tiles of temporal blocking may fill.
    pub for_tiles: u64,
    /// The same for a stencil on three axes, whose tiles keep several planes in cache and so have few rows.
    pub for_planes: u64,
    /// The bytes that a rank can use however many ranks its host has.
    own: u64,
    /// The bytes that the ranks of a host divide among themselves.
    shared: u64,
    /// The size of the last level, which may be much slower than the one before it.
    last_level: u64,
}

/// The sizes of the L2 and L3 caches. Typical sizes stand in where Linux does not report them.
static LEVELS: LazyLock<[u64; 2]> = LazyLock::new(|| {
    let read =
        |index, file| std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{file}")).ok();
    let size = |level: &str| {
        let index = (0..8).find(|&index| read(index, "level").is_some_and(|text| text.trim() == level))?;
        format!("{}iB", read(index, "size")?.trim()).parse::<ByteSize>().ok()
    };
    [("2", MIB), ("3", 8 * MIB)].map(|(level, usual)| size(level).map_or(usual, |size| size.0))
});

impl Cache {
    /// Uses the `chosen` size if there is one, or else what suits this processor.
    pub(crate) fn new(chosen: Option<u64>) -> Self {
        match chosen {
            Some(bytes) => Self { for_tiles: bytes, for_planes: bytes, own: bytes, shared: 0, last_level: 0 },
            None => Self::of_levels(*LEVELS, is_amd()),
        }
    }

    fn of_levels([second, third]: [u64; 2], is_amd: bool) -> Self {
        let last_level = third;
        if second < MIB {
            // A processor with so little L2 has a fast L3, so everything uses a share of that.
            let for_tiles = (third / 4).min(2 * MIB);
            return Self { for_tiles, for_planes: for_tiles, own: third / 4, shared: third * 3 / 4, last_level };
        }
        let for_tiles = second * 3 / 4;
        if !is_amd {
            return Self { for_tiles, for_planes: for_tiles, own: second, shared: 0, last_level };
        }
        // AMD's L3 is fast enough that small tiles in L2 cost more than they gain. Eight cores usually share it.
        // Fields that overflow it lose far more than needless tiles would, so only a third of it is counted on.
        let share = (third / 8 * 3 / 4).clamp(for_tiles, 3 * MIB.max(second));
        Self { for_tiles, for_planes: share, own: share.max(second), shared: third / 3, last_level }
    }

    /// Returns the total size up to which a rank's fields stay in cache without temporal blocking.
    pub fn holds(self, ranks_of_host: usize) -> u64 {
        self.own.max(self.shared / ranks_of_host as u64)
    }

    /// Returns the total size up to which a rank's fields stay out of main memory.
    pub fn holds_in_any_level(self, ranks_of_host: usize) -> u64 {
        self.own.max(self.last_level / ranks_of_host as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_l2_is_joined_by_a_share_of_l3_only_on_amd() {
        let [amd, other] = [true, false].map(|is_amd| Cache::of_levels([MIB, 32 * MIB], is_amd));
        assert_eq!(
            [amd.for_tiles, amd.for_planes, amd.holds(2) / MIB, amd.holds(96)],
            [768 << 10, 3 * MIB, 5, 3 * MIB]
        );
        assert_eq!([other.for_tiles, other.for_planes, other.holds(2)], [768 << 10, 768 << 10, MIB]);
    }
}
