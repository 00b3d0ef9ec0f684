//! How much of the processor's cache a rank can count on.

use std::sync::LazyLock;

use bytesize::ByteSize;

const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cache {
    /// The bytes that the tiles of several steps may fill.
    pub for_tiles: u64,
    /// What a rank has in any case, and what those of a host have together.
    own: u64,
    shared: u64,
}

/// Of the second and the third level. Where Linux does not tell, they are the usual ones.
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
    /// The second level is the core's own. A small one comes with a fast third, which others share.
    pub(crate) fn new(chosen: Option<u64>) -> Self {
        match (chosen, *LEVELS) {
            (Some(bytes), _) => Self { for_tiles: bytes, own: bytes, shared: 0 },
            (None, [second, _]) if second >= MIB => Self { for_tiles: second * 3 / 4, own: second, shared: 0 },
            (None, [_, third]) => Self { for_tiles: (third / 4).min(2 * MIB), own: third / 4, shared: third * 3 / 4 },
        }
    }

    /// Fields of up to so many bytes stay in cache by themselves.
    pub fn holds(self, ranks_of_host: usize) -> u64 {
        self.own.max(self.shared / ranks_of_host as u64)
    }
}
