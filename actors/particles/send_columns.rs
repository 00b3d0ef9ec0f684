//! Sends columns along one plan. Each peer gets one message for the plain columns on the host, and one for those on the
//! device. Serde columns go through a collective.

use std::rc::Rc;

use super::columns::{Encoded, ErasedColumn, OpenColumn};
use super::shipping::{RowExchange, RowTransfer};
use crate::actors::device::Slots;
use crate::base::Result;
use crate::bridge::Parcel;
use crate::rank::World;

/// Describes the columns, so that the ranks can check that they send the same ones.
pub(super) fn describe(columns: &[Rc<dyn ErasedColumn>]) -> String {
    let each = columns.iter().map(|column| column.about());
    Vec::from_iter(each.map(|about| format!("{:?} ({:?}, `{}`)", about.name, about.kind, about.type_name))).join(", ")
}

/// `transfer.to` must be one contiguous range of rows, which the columns already have.
pub(super) async fn send_columns(
    row_exchange: &mut RowExchange,
    transfer: RowTransfer<'_>,
    columns: &[Rc<dyn ErasedColumn>],
) -> Result<()> {
    let mut plain = Vec::new();
    let mut encoded = Vec::new();
    let mut on_device = Vec::new();
    for column in columns {
        match column.open(transfer.site)? {
            OpenColumn::Plain(values) => plain.push((values, column.about().size)),
            OpenColumn::Serde(values) => encoded.push(values),
            OpenColumn::Device(values) => on_device.push((values, column.about().size)),
        }
    }
    if !encoded.is_empty() {
        through_serde(&row_exchange.world, transfer, &mut encoded).await?;
    }
    let slots = Slots::interleaved(plain.iter().map(|&(_, size)| size));
    if let Some(Slots { stride, .. }) = slots.first() {
        let pack = |bytes: &mut [u8]| {
            for ((values, size), &slots) in plain.iter().zip(&slots) {
                transfer.from.rows.pack(values, *size, bytes, slots);
            }
        };
        let bytes = row_exchange.exchange_on_host(transfer, *stride, pack).await?;
        for ((values, size), slots) in plain.iter_mut().zip(slots) {
            transfer.to.rows.unpack(values, *size, bytes, slots);
        }
    }
    if !on_device.is_empty() {
        let slots = Slots::interleaved(on_device.iter().map(|&(_, size)| size));
        let arrays = Vec::from_iter(on_device.iter().map(|(values, _)| values).zip(slots));
        row_exchange.exchange_on_device(transfer, &arrays, None).await?;
    }
    Ok(())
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
