//! What the examples share: flags, input, output, progress bars, checkpoints and pictures.

// Each example uses its own part of this.
#![allow(dead_code)]

pub mod flags;
pub mod input;
pub mod picture;
pub mod progress;
pub mod saving;
pub mod table;
