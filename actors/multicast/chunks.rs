//! A large payload in pieces, which a relay passes on while the next ones are still coming.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::base::ALIGNMENT;
use crate::bridge::Attachments;
use crate::remote::Bulk;

pub(crate) const CHUNK: usize = 128 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Chunk {
    /// How many bytes of its attachment follow it.
    rest: usize,
    bytes: Bulk<u8>,
}

pub(crate) fn split(attachments: &Attachments) -> impl Iterator<Item = Chunk> {
    attachments.iter().flat_map(|bytes| {
        (0..bytes.len()).step_by(CHUNK).map(|start| {
            let end = bytes.len().min(start + CHUNK);
            Chunk { rest: bytes.len() - end, bytes: Bulk::from_bytes(bytes.slice(start..end)) }
        })
    })
}

/// The chunks of one payload, which come in their order.
#[derive(Default)]
pub(crate) struct Assembly {
    pub whole: Attachments,
    /// With the bytes that are skipped at its start, to align it for any `Bulk`.
    growing: Option<(Vec<u8>, usize)>,
}

impl Assembly {
    pub fn add(&mut self, Chunk { rest, bytes }: Chunk) {
        let (growing, _) = self.growing.get_or_insert_with(|| {
            let mut room = Vec::<u8>::with_capacity(ALIGNMENT + bytes.len() + rest);
            let skipped = room.as_ptr().align_offset(ALIGNMENT);
            room.resize(skipped, 0);
            (room, skipped)
        });
        growing.extend_from_slice(&bytes);
        if let Some((whole, skipped)) = self.growing.take_if(|_| rest == 0) {
            self.whole.push(Bytes::from_owner(whole).slice(skipped..));
        }
    }
}
