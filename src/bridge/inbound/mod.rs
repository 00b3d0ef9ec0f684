//! TODO

mod credits;
mod receiver;

pub(crate) use credits::{Credits, FLOOR, POOL};
