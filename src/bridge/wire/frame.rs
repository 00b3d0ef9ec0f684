//! The layout of a frame.
//!
//! ```text
//! frame = piece*  length:u64*  count:u16      the attachments that travel beside it
//! piece = head  record*                       messages for one actor, or one record of the bridge's own
//! ```
//!
//! All ranks run one build, so numbers are in the machine's own byte order.

use bytemuck::{Contiguous, Pod, Zeroable};

use crate::base::ALIGNMENT;
use crate::bridge::codec::{Attachments, BATCH, count_records};
use crate::transport::FRAME_LIMIT;

/// One frame announces at most this many attachments. Further ones go ahead in frames that hold nothing else.
pub(crate) const ANNOUNCEMENTS: usize = 1024;

const _: () = assert!(BATCH + 64 + 8 * ANNOUNCEMENTS <= FRAME_LIMIT);

/// What a piece holds. Its `subject` is an actor's id, unless said otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub(crate) enum PieceKind {
    Messages,
    /// The subject is the request.
    Reply,
    /// The subject is the request, and the record an error.
    Refusal,
    Grant,
    Recall,
    Release,
    /// The subject is the channel's key, and the record its tag.
    Channel,
    /// The subject is the call, and `detail` the phase.
    Collective,
    NameDeclaration,
    Wave,
    /// Asks for a `Gone` when the actor has stopped.
    Watch,
    /// The record is an actor or an element that has stopped. For an actor, its rank has also forgotten the flow.
    Gone,
    /// The subject is a communicator, which the sender has left permanently.
    Left,
    /// The job is asked to stop.
    Stop,
    /// The record is an element of an array, and whether it is to be paused.
    Pause,
    /// The record is a method, and how many such messages the sender has dropped because the actor had stopped.
    Lost,
    DrainWave,
    /// The record is the state that rank 0 has chosen for the gates during a drain.
    Gates,
}

impl PieceKind {
    /// Whether quiescence detection counts pieces of this kind.
    #[inline]
    pub fn is_counted(self) -> bool {
        !matches!(self, Self::Wave | Self::DrainWave)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Head {
    pub subject: u64,
    pub attachments: u32,
    length: u16,
    kind: u8,
    pub detail: u8,
}

impl Head {
    const SIZE: usize = size_of::<Self>();

    #[inline]
    pub fn new(kind: PieceKind, subject: u64) -> Self {
        Self { subject, attachments: 0, length: 0, kind: kind as u8, detail: 0 }
    }

    pub fn with_detail(self, detail: u8) -> Self {
        Self { detail, ..self }
    }

    #[inline]
    pub fn kind(self) -> PieceKind {
        PieceKind::from_integer(self.kind).expect("`is_whole` has checked the frame")
    }
}

/// A frame being filled.
#[derive(Default)]
pub(crate) struct FrameBuilder {
    pub bytes: Vec<u8>,
    pub attachments: Attachments,
    /// The last piece and where it starts. Its head is written when it is closed.
    open: Option<(Head, usize)>,
}

impl FrameBuilder {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub fn has_room_for(&self, records: &[u8]) -> bool {
        self.is_empty() || self.bytes.len() + Head::SIZE + records.len() <= BATCH
    }

    /// Returns the most bytes that the frame [has room for](Self::has_room_for), if its last piece has messages for
    /// this actor.
    #[inline]
    pub fn room_after(&self, actor: u64) -> Option<usize> {
        self.is_open_for(actor).then(|| BATCH.saturating_sub(self.bytes.len() + Head::SIZE))
    }

    #[inline]
    fn is_open_for(&self, actor: u64) -> bool {
        self.open.as_ref().is_some_and(|(open, _)| open.kind == PieceKind::Messages as u8 && open.subject == actor)
    }

    /// Appends messages to the open piece. Returns false if that piece is not for the same actor, or they do not fit.
    #[inline(always)]
    fn continue_piece(&mut self, head: Head, records: &[u8]) -> bool {
        let continues = head.kind == PieceKind::Messages as u8
            && self.is_open_for(head.subject)
            && self.bytes.len() + records.len() <= BATCH;
        if continues {
            self.bytes.extend_from_slice(records);
        }
        continues
    }

    #[inline]
    pub fn push(&mut self, head: Head, records: &[u8], attachments: Attachments) {
        if !self.continue_piece(head, records) {
            self.close_piece();
            self.open = Some((head, self.bytes.len()));
            self.bytes.extend_from_slice(&[0; Head::SIZE]);
            self.bytes.extend_from_slice(records);
        }
        if !attachments.is_empty()
            && let Some((open, _)) = &mut self.open
        {
            open.attachments += attachments.len() as u32;
            self.attachments.append(attachments);
        }
    }

    #[inline]
    pub fn close_piece(&mut self) {
        if let Some((mut head, start)) = self.open.take() {
            head.length = (self.bytes.len() - start - Head::SIZE) as u16;
            self.bytes[start..start + Head::SIZE].copy_from_slice(bytemuck::bytes_of(&head));
        }
    }
}

/// Ends a frame with the lengths of its attachments. The top byte of each length is the attachment's *skew*: the offset
/// of its start within a cache line.
#[inline]
pub(crate) fn announce(frame: &mut Vec<u8>, attachments: &Attachments) {
    let count = attachments.len() as u16;
    for bytes in attachments.iter() {
        let skew = (bytes.as_ptr().addr() % ALIGNMENT) as u64;
        frame.extend_from_slice(&(skew << 56 | bytes.len() as u64).to_ne_bytes());
    }
    frame.extend_from_slice(&count.to_ne_bytes());
}

/// Whether the lengths and counts in a frame from another rank are consistent. No later code checks them.
#[inline]
pub(crate) fn is_whole(frame: &[u8]) -> bool {
    let check = || {
        let (rest, count) = frame.split_last_chunk()?;
        let mut rest = rest.get(..rest.len().checked_sub(8 * usize::from(u16::from_ne_bytes(*count)))?)?;
        while !rest.is_empty() {
            let head: Head = bytemuck::pod_read_unaligned(rest.split_off(..Head::SIZE)?);
            let (count, attachments) = count_records(rest.split_off(..usize::from(head.length))?)?;
            let is_many = PieceKind::from_integer(head.kind)? == PieceKind::Messages;
            (attachments == head.attachments as usize && (count == 1 || count > 1 && is_many)).then_some(())?;
        }
        Some(())
    };
    check().is_some()
}

/// Removes what [`announce`] added, and passes each length and skew to `each`. Returns the number of attachments.
#[inline]
pub(crate) fn strip_announcements(frame: &mut Vec<u8>, mut each: impl FnMut(usize, usize)) -> usize {
    let end = frame.len() - 2;
    let count = usize::from(bytemuck::pod_read_unaligned::<u16>(&frame[end..]));
    let start = end - 8 * count;
    for entry in frame[start..end].chunks_exact(8).map(bytemuck::pod_read_unaligned::<u64>) {
        each((entry << 8 >> 8) as usize, (entry >> 56) as usize % ALIGNMENT);
    }
    frame.truncate(start);
    count
}

/// Returns the pieces of a stripped frame, each with its records.
#[inline]
pub(crate) fn pieces(mut frame: &[u8]) -> impl Iterator<Item = (Head, &[u8])> {
    std::iter::from_fn(move || {
        let head: Head = bytemuck::pod_read_unaligned(frame.split_off(..Head::SIZE)?);
        Some((head, frame.split_off(..usize::from(head.length))?))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::Bulk;
    use crate::bridge::codec::{Parcel, decode, records};

    type Rich = (String, Vec<Vec<u32>>, Option<Bulk<u16>>, BTreeMap<String, char>, Result<bool, i64>);

    fn sample() -> Vec<u8> {
        let value: Rich =
            ("Zoë".into(), vec![vec![1, 2], vec![]], Some(vec![3; 5].into()), [("a".into(), 'ß')].into(), Err(-1));
        let mut builder = FrameBuilder::default();
        for kind in [PieceKind::Messages, PieceKind::Messages, PieceKind::Reply, PieceKind::Messages] {
            builder.push(Head::new(kind, 7), &Parcel::of(&value).unwrap().record, Attachments::NONE);
        }
        builder.close_piece();
        announce(&mut builder.bytes, &Attachments::NONE);
        builder.bytes
    }

    /// Returns how many of the frame's records decode, or `None` if the frame is refused.
    fn read(mut frame: Vec<u8>) -> Option<usize> {
        is_whole(&frame).then_some(())?;
        strip_announcements(&mut frame, |_, _| {});
        let decoded = pieces(&frame).map(|(head, mut bytes)| {
            assert!(PieceKind::from_integer(head.kind).is_some());
            let each = records(bytes).map(|header| bytes.split_off(..header.record_length()).unwrap());
            each.filter(|record| decode::<Rich>(record, Attachments::NONE).is_ok()).count()
        });
        Some(decoded.sum())
    }

    #[test]
    fn a_mangled_frame_is_refused_or_read_within_its_bounds_and_in_little_memory() {
        if std::env::var_os("RANKTOR_TEST_RERUN").is_none() {
            let mut again = std::process::Command::new("timeout");
            again.args(["120", "prlimit", "--data=100000000"]).arg(std::env::current_exe().unwrap());
            let output = again.arg("a_mangled_frame").env("RANKTOR_TEST_RERUN", "1").output().unwrap();
            return assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
        }
        let whole = sample();
        assert_eq!(read(whole.clone()), Some(4));
        let mutations = prop::collection::vec((0..whole.len(), any::<u8>()), 1..4);
        proptest!(crate::seeded(20_000), |(mutations in mutations, end in 0..10 * whole.len())| {
            let mut frame = whole.clone();
            mutations.into_iter().for_each(|(at, byte)| frame[at] = byte);
            frame.truncate(end);
            prop_assert!(read(frame).is_none_or(|decoded| decoded <= 4));
        });
    }
}
