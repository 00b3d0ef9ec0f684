//! The types that fields and buffers can hold.

use bytemuck::Pod;

/// What a field or a buffer can hold: any plain data, in the sense of [`bytemuck::Pod`]. Kernels and files need a
/// [`Number`](crate::Number).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not plain data",
    note = "use numbers, arrays of them, or a struct with `#[repr(C)]` and \
            `#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]`"
)]
pub trait Element: Pod + Send + Sync {}

#[diagnostic::do_not_recommend]
impl<T: Pod + Send + Sync> Element for T {}
