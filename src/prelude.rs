//! `use ranktor::prelude::*` brings in what most programs need, actix's own prelude included.

pub use actix::prelude::*;

pub use crate::{
    Array, BoxError, Buffer, Bulk, Cell, Column, Combine, Device, Edge, Entities, ErrorKind, Event, Field, Grid, Group,
    Halo, Kernel, Lanes, Mask, Max, Merge, Min, Neighbours, Particle, ParticleKernel, Particles, RandomStream,
    Reduction, RemoteAddr, RemoteRecipient, Route, Runtime, Section, Shape, Shared, Side, Spawner, Sum, TaskPool,
    Value, Worker, World, remote, remote_kernel, unrolled,
};
