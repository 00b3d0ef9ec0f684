//! Sends columns along one plan. Each peer gets one message for all plain columns. Serde columns go through a
//! collective.

use std::rc::Rc;

use crate::actors::device::{RawBuffer, Slots};
use crate::actors::particles::columns::{Encoded, ErasedColumn, OpenColumn};
use crate::actors::particles::shipping::{RowExchange, RowTransfer};
use crate::base::Result;
use crate::bridge::Parcel;
use crate::rank::World;

/// Describes the columns, so that the ranks can check that they send the same ones.
pub(super) fn describe(columns: &[Rc<dyn ErasedColumn>]) -> String {
    let each = columns.iter().map(|column| column.about());
    Vec::from_iter(each.map(|about| format!("{:?} ({:?}, `{}`)", about.name, about.kind, about.type_name))).join(", ")
}

/// `transfer.to` must be one contiguous range of rows, which the columns already have. `extra` is one more
/// array with the same rows.
pub(super) async fn send_columns(
    row_exchange: &mut RowExchange,
    transfer: RowTransfer<'_>,
    columns: &[Rc<dyn ErasedColumn>],
    extra: Option<&RawBuffer>,
) -> Result<()> {
    let mut encoded = Vec::new();
    let mut locks = Vec::new();
    for column in columns {
        match column.open(transfer.site)? {
            OpenColumn::Serde(values) => encoded.push(values),
            OpenColumn::Device(lock) => locks.push(lock),
        }
    }
    if !encoded.is_empty() {
        through_serde(&row_exchange.world, transfer, &mut encoded).await?;
    }
    let buffers = Vec::from_iter(locks.iter().map(|lock| &lock.buffer).chain(extra));
    if buffers.is_empty() || transfer.from.rows.len() + transfer.to.rows.len() == 0 {
        return Ok(());
    }
    let slots = Slots::interleaved(buffers.iter().map(|buffer| buffer.description().element_size));
    row_exchange.exchange_on_device(transfer, &Vec::from_iter(buffers.into_iter().zip(slots)), None).await
}

/// A value that cannot be encoded or decoded is an error on all ranks.
async fn through_serde(world: &World, transfer: RowTransfer<'_>, columns: &mut [Box<dyn Encoded + '_>]) -> Result<()> {
    let RowTransfer { action, site, from, to } = transfer;
    let outgoing = from.spans().map(|(rank, places)| {
        let each = columns.iter().map(|values| values.encode(&mut places.clone().map(|place| from.rows.at(place))));
        Ok((rank, each.collect::<Result<Vec<Parcel>>>()?))
    });
    let incoming = world.reserve_call(action.into(), site).exchange(outgoing.collect::<Result<Vec<_>>>());
    let decoded = incoming.await.and_then(|incoming| {
        incoming.into_iter().zip(to.spans()).try_for_each(|((_, parcels), (_, places))| {
            let start = to.rows.at(places.start);
            columns.iter_mut().zip(parcels).try_for_each(|(values, parcel)| values.decode(start, parcel))
        })
    });
    world.agree(action.into(), site, decoded).await
}
