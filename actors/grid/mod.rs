//! The grid actor: decomposition, fields, halo exchange and files. It uses the device.
//!
//! Inside, a grid always has three axes. One with fewer gets leading axes of length 1, which have no halo.
//! `decomposition`, `layout`, `edge` and `plan` are geometry with no I/O.

mod actor;
mod decomposition;
mod edge;
mod exchange;
mod field;
mod field_builder;
mod gpu;
mod handle;
mod iterate;
mod layout;
mod npy;
mod plan;
mod wiring;

pub use edge::{Edge, Side};
pub use exchange::{Arrival, Exchange};
pub use field::Field;
pub use field_builder::FieldBuilder;
pub use handle::{Grid, GridBuilder};
pub use npy::{npy_shape, read_npy, write_npy};

/// Puts `leading` in front of the user's axes.
fn three_axes<T: Clone, const D: usize>(axes: [T; D], leading: T) -> [T; 3] {
    const { assert!(1 <= D && D <= 3, "a grid has 1 to 3 axes") };
    std::array::from_fn(|axis| (axis + D).checked_sub(3).map_or(&leading, |own| &axes[own]).clone())
}

/// The user's axes of the three.
fn own_axes<T: Clone, const D: usize>(axes: &[T; 3]) -> [T; D] {
    std::array::from_fn(|axis| axes[3 - D + axis].clone())
}
