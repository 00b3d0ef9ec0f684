//! `use ranktor::prelude::*` brings in what most programs need, actix's own prelude included.

pub use actix::prelude::*;

pub use crate::{
    Array, Buffer, Bulk, Cell, Combine, Device, Edge, Event, Field, Grid, Group, Kernel, Lanes, Mask, Max, Min,
    Reduction, RemoteAddr, RemoteRecipient, Route, Runtime, Section, Side, Sum, Value, World, remote, remote_kernel,
    unrolled,
};
