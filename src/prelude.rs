//! `use ranktor::prelude::*` brings in what most programs need, actix's own prelude included.

pub use actix::prelude::*;

pub use crate::{
    Bulk, Cell, Edge, Field, Grid, Group, Kernel, Lanes, RemoteAddr, RemoteRecipient, Runtime, Side, Value, World,
    remote,
};
