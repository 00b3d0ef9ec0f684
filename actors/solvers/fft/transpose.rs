//! Moves the values from one stage of a transform to the next.
//!
//! Each chunk of the earlier stage is one communication plan, with a staging buffer of its own. The stage writes its
//! results straight into that buffer, and the next stage reads from it. What a rank keeps is not copied.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use bytemuck::cast_slice_mut;
use tokio::sync::oneshot;

use super::stages::Stage;
use super::tile::{Source, Target, packed, packed_mut};
use crate::actors::device::{Fence, Reservation, Scratch};
use crate::actors::exchange::{CommPlan, ExchangeHandle, PlanSource, PlannedMessage, RunPlan};
use crate::actors::geometry::CellBox;
use crate::actors::grid::GridState;
use crate::actors::kernel::Float;
use crate::base::{ALIGNMENT, Error, Rank, Result, Site, error};

/// A box of values in a staging buffer, and the rank at the other end.
struct Parcel {
    peer: Rank,
    cells: CellBox,
    bytes: Range<usize>,
}

/// What one rank sends and receives for a chunk. What it keeps is among both lists, with the same bytes.
pub(super) struct ChunkPlan {
    /// This rank's part of the chunk.
    pub cells: CellBox,
    sent: Vec<Parcel>,
    received: Vec<Parcel>,
    bytes: usize,
}

/// Plans the transpose between two stages, for values of this size.
pub(super) fn plan_transpose(from: &Stage, to: &Stage, rank: Rank, size: usize) -> Vec<ChunkPlan> {
    let wanted = to.before.block(rank);
    let senders = Vec::from_iter(from.after.holders(&wanted).map(|peer| (peer, from.chunks(&from.after.block(peer)))));
    let plan = |(chunk, cells): (usize, CellBox)| {
        let mut end = 0_usize;
        let mut parcel = |peer, cells: CellBox| {
            let start = end.next_multiple_of(ALIGNMENT);
            end = start + cells.count() * from.after.components * size;
            Parcel { peer, cells, bytes: start..end }
        };
        let sent = Vec::from_iter(
            to.before.holders(&cells).map(|peer| parcel(peer, cells.intersection(&to.before.block(peer)))),
        );
        let kept = sent.iter().filter(|it| it.peer == rank).map(|it| Parcel {
            cells: it.cells.clone(),
            bytes: it.bytes.clone(),
            ..*it
        });
        let arriving = senders.iter().map(|(peer, chunks)| (*peer, chunks[chunk].intersection(&wanted)));
        let arriving = arriving.filter(|(peer, cells)| *peer != rank && !cells.is_empty());
        let received = kept.chain(arriving.map(|(peer, cells)| parcel(peer, cells))).collect();
        ChunkPlan { cells, sent, received, bytes: end }
    };
    from.chunks(&from.after.block(rank)).into_iter().enumerate().map(plan).collect()
}

/// A staging buffer, which counts against the rank's memory limit.
pub(super) struct Staging {
    scratch: Arc<Scratch>,
    _reservation: Reservation,
}

/// Cuts the parcels out of a buffer. Their bytes rise.
fn values_of<'a, T: Float>(
    parcels: &'a [Parcel],
    staging: &'a mut Staging,
) -> impl Iterator<Item = (CellBox, &'a mut [T])> {
    let mut rest = staging.scratch.as_mut_slice();
    let mut taken = 0;
    parcels.iter().map(move |Parcel { cells, bytes, .. }| {
        let own = rest.split_off_mut(..bytes.end - taken).expect("the buffer has all parcels");
        let values = cast_slice_mut(&mut own[bytes.start - taken..]);
        taken = bytes.end;
        (cells.clone(), values)
    })
}

impl ChunkPlan {
    /// Takes the smallest spare buffer that is large enough, or replaces one that is too small.
    pub fn staging(&self, grid: &GridState, spare: &mut Vec<Staging>) -> Result<Staging> {
        spare.sort_by_key(|staging| staging.scratch.len());
        if let Some(fitting) = spare.iter().position(|staging| staging.scratch.len() >= self.bytes) {
            return Ok(spare.remove(fitting));
        }
        drop(spare.pop());
        let label = format!("a buffer for the Fourier transform on {}", grid.label);
        let _reservation = grid.local_device.reserve(&label, self.bytes)?;
        let scratch =
            Scratch::on_host(self.bytes).map_err(|cause| error!(Memory, "out of memory for {label}: {cause}"))?;
        Ok(Staging { scratch, _reservation })
    }

    pub fn targets<'a, T: Float>(&'a self, staging: &'a mut Staging) -> Vec<Target<'a, T>> {
        values_of(&self.sent, staging).map(|(cells, values)| packed_mut(cells, values)).collect()
    }

    pub fn sources<'a, T: Float>(&'a self, staging: &'a mut Staging) -> impl Iterator<Item = Source<'a, T>> {
        values_of(&self.received, staging).map(|(cells, values)| packed(cells, values))
    }

    /// Starts the chunk's messages. `keys` are the plan's own, and that of its owner.
    pub fn send(
        &self,
        grid: &Rc<GridState>,
        staging: &Staging,
        [key, owner]: [u64; 2],
        site: Site,
    ) -> impl Future<Output = Result<Vec<Fence>>> + use<> {
        let members = &grid.world.communicator().membership.members;
        let messages = |parcels: &[Parcel]| {
            let others = parcels.iter().filter(|parcel| parcel.peer.0 != grid.world.rank());
            others
                .map(|it| PlannedMessage {
                    peer: members.in_job(it.peer.0),
                    number: 0,
                    staged: it.bytes.clone(),
                    in_place: None,
                })
                .collect()
        };
        let action = format!("transposes for a Fourier transform on {}", grid.label);
        let plan =
            CommPlan { action, sends: messages(&self.sent), receives: messages(&self.received), ..CommPlan::default() };
        let plan = PlanSource::Once { key, owner, plan: Box::new(plan), staging: staging.scratch.clone() };
        let (arrived, arrival) = oneshot::channel();
        ExchangeHandle::of(grid.world.rank_state()).run(RunPlan {
            plan,
            site,
            permission: Ok(None),
            started: None,
            arrived,
        });
        async { arrival.await.map_err(|_| Error::ended())? }
    }
}
