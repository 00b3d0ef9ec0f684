//! Pipelining: a large payload is split into chunks, which a relay forwards while the next ones are still arriving.

use std::marker::PhantomData;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::attached::AttachedBytes;
use super::attachments::Attachments;
use crate::base::ALIGNMENT;

/// The usual length of a chunk.
pub(crate) const CHUNK: usize = 128 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Chunk {
    /// How many bytes of the attachment follow this chunk.
    rest: usize,
    bytes: AttachedBytes<u8>,
}

impl Chunk {
    pub fn split(attachments: &Attachments, length: usize) -> impl Iterator<Item = Self> {
        attachments.iter().flat_map(move |bytes| {
            (0..bytes.len()).step_by(length).map(move |start| {
                let end = bytes.len().min(start + length);
                Self { rest: bytes.len() - end, bytes: AttachedBytes(bytes.slice(start..end), PhantomData) }
            })
        })
    }
}

/// Reassembles the attachments of one payload from its chunks, which arrive in order.
#[derive(Default)]
pub(crate) struct Assembly {
    pub whole: Attachments,
    /// The incomplete attachment, and the number of padding bytes at its start that align it for any `Bulk`.
    growing: Option<(Vec<u8>, usize)>,
}

impl Assembly {
    pub fn add(&mut self, Chunk { rest, bytes: AttachedBytes(bytes, _) }: Chunk) {
        if rest == 0 && self.growing.is_none() {
            return self.whole.push(bytes);
        }
        let (growing, _) = self.growing.get_or_insert_with(|| {
            let mut buffer = Vec::<u8>::with_capacity(ALIGNMENT + bytes.len() + rest);
            let skipped = buffer.as_ptr().align_offset(ALIGNMENT);
            buffer.resize(skipped, 0);
            (buffer, skipped)
        });
        growing.extend_from_slice(&bytes);
        if let Some((whole, skipped)) = self.growing.take_if(|_| rest == 0) {
            self.whole.push(Bytes::from_owner(whole).slice(skipped..));
        }
    }
}
