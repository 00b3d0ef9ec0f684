//! The broadcast. A small value travels with the sweeps that check the call. A large one follows them in chunks, down a
//! binary tree from its root, and each rank forwards a chunk while the next ones are still arriving.

use super::call::Call;
use crate::base::{Portable, Result, error};
use crate::bridge::{Assembly, CHUNK, Chunk, Parcel, Phase};
use crate::rank::TransportKind;

/// A value that would have more chunks than this gets longer ones.
const MOST_CHUNKS: usize = 256;

pub(super) async fn broadcast<T: Portable>(call: &Call, root: usize, value: Option<T>) -> Result<T> {
    let mut assembly = Assembly::default();
    let mut chunks = Vec::new();
    let announce = |value| {
        let mut parcel = Parcel::of(&value)?;
        if let Some(length) = chunk_length(call, parcel.attachments.size() as usize) {
            assembly.whole = parcel.attachments.take();
            chunks.extend(Chunk::split(&assembly.whole, length).map(|chunk| Parcel::of_own(&chunk)));
        }
        Ok((parcel, chunks.len()))
    };
    let own = call.check_rank(root).and_then(|root| value.filter(|_| root == call.rank()).map(announce).transpose());
    let announced = call.merge(own, Option::or).await?;
    let (mut parcel, count) =
        announced.ok_or_else(|| error!(Invalid, "the root of a broadcast, rank {root}, passed `None`"))?;
    let (parent, children) = call.membership.topology.binary_tree(call.check_rank(root)?, call.rank());
    let mut chunks = chunks.into_iter();
    for step in (0..count).map(|number| call.for_chunk(number)) {
        let chunk = match parent {
            Some(parent) => step.parcel(Phase::Down, parent).await?,
            None => chunks.next().expect("the root has counted them"),
        };
        children.iter().for_each(|&child| step.post(Phase::Down, child, chunk.clone()));
        if parent.is_some() {
            assembly.add(chunk.decode_own());
        }
    }
    parcel.attachments.append(assembly.whole);
    parcel.decode()
}

/// Returns `None` if the value goes with the sweeps. Threads share its memory, and two ranks have no pipeline to fill.
fn chunk_length(call: &Call, bytes: usize) -> Option<usize> {
    let is_copied = call.rank_state.handle.job.transport != TransportKind::Threads;
    let length = if call.membership.members.len() <= 2 { bytes } else { CHUNK.max(bytes / MOST_CHUNKS) };
    (is_copied && bytes > CHUNK).then_some(length)
}
