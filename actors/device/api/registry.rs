//! The kernels that can be sent to another rank's device.

use std::any::{Any, TypeId, type_name};
use std::ops::Range;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::device::Device;
use super::event::Event;
use crate::base::{Result, SourceLine, error, fingerprint};
use crate::bridge::Parcel;
use crate::remote::Bulk;

/// Lists kernels that [`Device::launch`](crate::Device::launch) can send to another rank's device. They need serde's
/// `Serialize` and `Deserialize`.
///
/// ```
/// use ranktor::prelude::*;
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Add(Buffer<u32>, u32);
///
/// impl Kernel<1> for Add {
///     fn apply(&self, c: &mut impl Cell<1>) {
///         c.set(&self.0, c.get(&self.0, [0]) + self.1);
///     }
/// }
///
/// remote_kernel!(Add);
///
/// ranktor::run(async |world| {
///     let numbers = Device::on(&world, world.size() - 1).alloc(2);
///     numbers.device().launch(Add(numbers.clone(), 7)).enqueue();
///     assert_eq!(*numbers.read(..).await?, [7, 7]);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[macro_export]
macro_rules! remote_kernel {
    ($($kernel:ty),+ $(,)?) => {$(
        $crate::__private::submit! { $crate::__private::Registered::of::<$kernel>() }
    )+};
}

#[doc(hidden)]
pub struct Registered {
    pub(super) kernel: fn() -> TypeId,
    pub(super) encode: fn(&dyn Any) -> Result<Parcel>,
    pub(super) launch: fn(Parcel, &Device, Range<usize>, &Event, SourceLine) -> Result<Event>,
}

inventory::collect!(Registered);

static TABLE: LazyLock<FxHashMap<u64, &Registered>> =
    LazyLock::new(|| inventory::iter::<Registered>().map(|entry| (fingerprint((entry.kernel)()), entry)).collect());

/// A kernel in a message. It is encoded separately, so that a failure to decode it fails only its event.
#[derive(Serialize, Deserialize)]
pub(crate) struct EncodedKernel {
    kernel: u64,
    record: Bulk<u8>,
    attachments: Vec<Bulk<u8>>,
}

pub(crate) fn encode_kernel<K: 'static>(own: &K) -> Result<EncodedKernel> {
    let kernel = fingerprint(TypeId::of::<K>());
    let name = type_name::<K>();
    let unlisted =
        || error!(Invalid, "the kernel `{name}` cannot go to another rank's device; list it in `remote_kernel!`");
    let Parcel { record, attachments } = (TABLE.get(&kernel).ok_or_else(unlisted)?.encode)(own)?;
    Ok(EncodedKernel {
        kernel,
        record: record.into(),
        attachments: attachments.iter().cloned().map(Bulk::from_bytes).collect(),
    })
}

impl EncodedKernel {
    pub fn launch(self, device: &Device, range: Range<usize>, after: &Event, line: SourceLine) -> Result<Event> {
        let mut parcel = Parcel { record: self.record.to_vec(), ..Parcel::default() };
        self.attachments.into_iter().for_each(|bytes| parcel.attachments.push(bytes.into_bytes()));
        (TABLE[&self.kernel].launch)(parcel, device, range, after, line)
    }
}
