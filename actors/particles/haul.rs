//! Ships some columns along one plan: a message to each rank for those on the host, and one for those on the device.

use std::rc::Rc;

use super::columns::{Encoded, Open, Stored};
use super::shipping::{Courier, Trip};
use crate::Event;
use crate::actors::device::Slots;
use crate::bridge::Parcel;
use crate::error::Result;

/// As the ranks compare them.
pub(super) fn describe(columns: &[Rc<dyn Stored>]) -> String {
    let each = columns.iter().map(|column| column.about());
    Vec::from_iter(each.map(|about| format!("{:?} ({:?}, `{}`)", about.name, about.kind, about.type_name))).join(", ")
}

/// What is received is a run of rows, which the columns have.
pub(super) async fn haul(courier: &mut Courier, trip: Trip<'_>, columns: &[Rc<dyn Stored>]) -> Result<()> {
    let (mut plain, mut encoded, mut on_device) = (Vec::new(), Vec::new(), Vec::new());
    for column in columns {
        match column.open(trip.site)? {
            Open::Plain(values) => plain.push((values, column.about().size)),
            Open::Serde(values) => encoded.push(values),
            Open::Device(values) => on_device.push((values, column.about().size)),
        }
    }
    if !encoded.is_empty() {
        through_serde(courier, trip, &mut encoded).await?;
    }
    let slots = Slots::interleaved(plain.iter().map(|&(_, size)| size));
    if let Some(Slots { stride, .. }) = slots.first() {
        let pack = |cargo: &mut [u8]| {
            plain
                .iter()
                .zip(&slots)
                .for_each(|((values, size), &slots)| trip.from.rows.pack(values, *size, cargo, slots))
        };
        let cargo = courier.carry_on_host(trip, *stride, pack).await?;
        plain
            .iter_mut()
            .zip(slots)
            .for_each(|((values, size), slots)| trip.to.rows.unpack(values, *size, cargo, slots));
    }
    if !on_device.is_empty() {
        let slots = Slots::interleaved(on_device.iter().map(|&(_, size)| size));
        let arrays = Vec::from_iter(on_device.iter().map(|(values, _)| values).zip(slots));
        let cargo = courier.carry_on_device(trip, &arrays).await?;
        let unpacked = arrays.iter().map(|&(values, slots)| values.unpack(&trip.to.rows, &cargo.extent, slots, None));
        Event::all(&Vec::from_iter(unpacked)).enqueued().await?;
    }
    Ok(())
}

/// A value that cannot travel is an error on all ranks.
async fn through_serde(courier: &Courier, trip: Trip<'_>, columns: &mut [Box<dyn Encoded + '_>]) -> Result<()> {
    let outgoing = trip.from.spans().map(|(rank, places)| {
        let each =
            columns.iter().map(|values| values.encode(&mut places.clone().map(|place| trip.from.rows.at(place))));
        Ok((rank, each.collect::<Result<Vec<Parcel>>>()?))
    });
    let incoming = courier.world.book(trip.deed.into(), trip.site).exchange(outgoing.collect::<Result<Vec<_>>>());
    let decoded = incoming.await.and_then(|incoming| {
        incoming.into_iter().zip(trip.to.spans()).try_for_each(|((_, parcels), (_, places))| {
            let start = trip.to.rows.at(places.start);
            columns.iter_mut().zip(parcels).try_for_each(|(values, parcel)| values.decode(start, parcel))
        })
    });
    courier.world.agree(trip.deed.into(), trip.site, decoded).await
}
