//! The elementary functions, written once in the operations of a [`Value`](crate::Value), so that every back end gets
//! the same bits.
//!
//! Each function reduces its argument to a small interval, and sums a Taylor series there. All work in `f64`, and an
//! `f32` is converted to that and back.

mod exponential;
mod methods;
mod pair;
mod series;
mod trigonometric;
