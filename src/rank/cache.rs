//! How much of the processor's cache a rank can count on.

use std::sync::LazyLock;

use bytesize::ByteSize;

const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cache {
    /// The bytes that the tiles of temporal blocking may fill.
    pub for_tiles: u64,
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
    /// Uses the `chosen` size if there is one, or else the core's private L2 cache. A processor with less than 1 MiB of
    /// L2 has a fast L3, so a share of that is used instead.
    pub(crate) fn new(chosen: Option<u64>) -> Self {
        let [second, third] = *LEVELS;
        match chosen {
            Some(bytes) => Self { for_tiles: bytes, own: bytes, shared: 0, last_level: 0 },
            None if second >= MIB => Self { for_tiles: second * 3 / 4, own: second, shared: 0, last_level: third },
            None => {
                Self { for_tiles: (third / 4).min(2 * MIB), own: third / 4, shared: third * 3 / 4, last_level: third }
            }
        }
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
