//! Where the values of a [`Column`](crate::Column) are kept: plain data on the device, and other types in a `Vec`.

use std::any::Any;
use std::cell::RefMut;
use std::marker::PhantomData;

use super::erased::{DeviceLock, Encoded, OpenColumn, TakenValues, download};
use crate::actors::device::{Device, LocalDevice, Reservation, ResidentRows, Rows};
use crate::actors::kernel::Element;
use crate::base::{Portable, Result, Site, error};
use crate::bridge::Parcel;
use crate::remote::{AddressNames, from_record, to_record};

pub(super) trait Storage<T>: Any {
    /// Sets the number of rows, of which those from `kept` on are blank.
    fn resize(&mut self, kept: usize, length: usize) -> Result<()>;

    /// Makes the values available to [`Self::values`] and [`Self::values_mut`], until they are opened or resized.
    fn fetch(&mut self, _: Site) -> Result<()> {
        Ok(())
    }

    fn values(&self) -> &[T];

    fn values_mut(&mut self) -> &mut [T];

    fn take(&mut self, rows: &Rows) -> TakenValues;

    /// Returns the function that opens storage of this type.
    fn opener(&self) -> Opener<T>;
}

type Opener<T> = for<'a> fn(RefMut<'a, dyn Storage<T>>) -> Result<OpenColumn<'a>>;

pub(super) struct Plain<T>(ResidentRows, PhantomData<T>);

impl<T: Element> Plain<T> {
    pub fn new(device: &Device, label: &str) -> Self {
        Self(ResidentRows::new::<T>(device, label), PhantomData)
    }
}

impl<T: Element> Storage<T> for Plain<T> {
    fn resize(&mut self, kept: usize, length: usize) -> Result<()> {
        self.0.resize(kept, length)
    }

    fn fetch(&mut self, site: Site) -> Result<()> {
        self.0.fetch(site)
    }

    fn values(&self) -> &[T] {
        Some(self.0.bytes()).filter(|bytes| !bytes.is_empty()).map_or(&[], bytemuck::cast_slice)
    }

    fn values_mut(&mut self) -> &mut [T] {
        Some(self.0.bytes_mut()).filter(|bytes| !bytes.is_empty()).map_or(&mut [], bytemuck::cast_slice_mut)
    }

    fn take(&mut self, rows: &Rows) -> TakenValues {
        match self.0.on_device() {
            Ok(values) => download::<T>(&values, rows),
            Err(error) => Box::pin(std::future::ready(Err(error))),
        }
    }

    fn opener(&self) -> Opener<T> {
        |storage| {
            let mut guard = RefMut::map(storage, |storage| storage as &mut dyn Any);
            let buffer = guard.downcast_mut::<Self>().expect("it is this storage").0.on_device()?;
            Ok(OpenColumn::Device(DeviceLock { buffer, _guard: Some(guard) }))
        }
    }
}

/// The values themselves count against the rank's memory limit. What they own on the heap cannot be known.
pub(super) struct Serde<T> {
    values: Vec<T>,
    device: Device,
    label: String,
    reservation: Option<Reservation>,
}

impl<T> Serde<T> {
    pub fn new(device: &Device, label: &str) -> Self {
        Self { values: Vec::new(), device: device.clone(), label: label.into(), reservation: None }
    }
}

impl<T: Portable + Default + 'static> Storage<T> for Serde<T> {
    fn resize(&mut self, kept: usize, length: usize) -> Result<()> {
        let Self { values, device, label, reservation } = self;
        values.truncate(kept);
        if length > values.capacity() {
            let capacity = length.max(values.capacity() + values.capacity() / 2);
            let reserved =
                LocalDevice::of(&device.rank_state)?.reserve(label, capacity.saturating_mul(size_of::<T>()))?;
            let no_memory = |_| error!(Memory, "out of memory for {length} rows of {label}");
            values.try_reserve_exact(capacity - values.len()).map_err(no_memory)?;
            *reservation = Some(reserved);
        }
        values.resize_with(length, T::default);
        Ok(())
    }

    fn values(&self) -> &[T] {
        &self.values
    }

    fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    fn take(&mut self, rows: &Rows) -> TakenValues {
        let taken = (0..rows.len()).map(|place| std::mem::take(&mut self.values[rows.at(place)]));
        Box::pin(std::future::ready(Ok(Box::new(Vec::from_iter(taken)) as _)))
    }

    fn opener(&self) -> Opener<T> {
        |storage| Ok(OpenColumn::Serde(Box::new(RefMut::map(storage, Storage::values_mut))))
    }
}

impl<T: Portable> Encoded for RefMut<'_, [T]> {
    fn encode(&self, rows: &mut dyn Iterator<Item = usize>) -> Result<Parcel> {
        Parcel::read_as::<Vec<T>>(&Vec::from_iter(rows.map(|row| &self[row])))
    }

    fn decode(&mut self, start: usize, values: Parcel) -> Result<()> {
        self[start..].iter_mut().zip(values.decode::<Vec<T>>()?).for_each(|(old, new)| *old = new);
        Ok(())
    }

    fn save(&self, row: usize, address_names: &AddressNames) -> Result<Vec<u8>> {
        to_record(&self[row], address_names)
    }

    fn restore(&mut self, row: usize, record: &[u8], address_names: &AddressNames) -> Result<()> {
        from_record(record, address_names).map(|value| self[row] = value)
    }
}
