//! The physics: forces from two trees, and kick-drift-kick.

use std::array::from_fn;

use ranktor::prelude::*;
use ranktor::{Result, Shipment, Workspace};

use crate::tree::{Mass, Tree, around};

pub const COLUMNS: [&str; 7] = ["mass", "x", "y", "z", "vx", "vy", "vz"];

/// A value for each of the columns.
pub type Body = [f64; 7];

pub struct Gravity {
    world: World,
    pub bodies: Particles<3>,
    mass: Column<f64>,
    velocity: Column<[f64; 3]>,
    pull: Column<[f64; 3]>,
    /// The number of tree nodes in each body's last force evaluation, which is its weight for load balancing.
    work: Column<u32>,
    scratch: Workspace,
    shipment: Shipment,
    theta: f64,
    softening: f64,
}

fn advance(values: &mut [[f64; 3]], rates: &[[f64; 3]], time: f64) {
    values.iter_mut().zip(rates).for_each(|(value, rate)| *value = from_fn(|axis| value[axis] + time * rate[axis]));
}

impl Gravity {
    /// The ids are the numbers of the rows.
    pub fn new(world: &World, rows: &[Body], theta: f64, softening: f64) -> Result<Self> {
        let mut bodies = Particles::builder("bodies", from_fn(|_| 0.0..1.0)).open([true; 3]).build(world)?;
        let mass = bodies.column("mass")?;
        let velocity = bodies.column("velocity")?;
        for (&[weight, x, y, z, vx, vy, vz], id) in rows.iter().zip(0..) {
            let row = bodies.push_with_id(id, [x, y, z])?;
            mass.write()?[row] = weight;
            velocity.write()?[row] = [vx, vy, vz];
        }
        let pull = bodies.column("pull")?;
        let work = bodies.column("work")?;
        let shipment = Shipment::new(world, "nodes")?;
        let world = world.clone();
        let scratch = Workspace::new(&Device::local(&world), "trees");
        Ok(Self { world, bodies, mass, velocity, pull, work, scratch, shipment, theta, softening })
    }

    pub async fn balance(&mut self) -> Result<()> {
        self.bodies.balance(|row| self.work.owned().map_or(1.0, |work| f64::from(work[row] + 1))).await.map(drop)
    }

    /// Returns this rank's tree, and a tree built from the nodes that it needs of the other ranks' trees.
    async fn trees(&mut self) -> Result<[Tree; 2]> {
        let Self { world, bodies, mass, scratch, shipment, theta, .. } = self;
        let mut own = scratch.buffer::<Mass>("own", bodies.len())?.view_mut().await?;
        for ((own, &at), &mass) in own.iter_mut().zip(&*bodies.positions().owned()?).zip(&*mass.owned()?) {
            *own = Mass { at, mass };
        }
        let regions = world.all_gather((!own.is_empty()).then(|| around(own.as_row_mut())));
        let near = Tree::grow(scratch, "own", own.as_row_mut(), *theta).await?;

        let others = regions.await?.into_iter().enumerate().filter(|&(rank, _)| rank != world.rank());
        let others = others.filter_map(|(rank, region)| Some((rank, region?)));
        let needed = others.flat_map(|(rank, region)| near.seen_from(region).map(move |(node, _)| (rank, node)));
        let mut fetched = scratch.buffer::<Mass>("fetched", shipment.plan(needed).await?)?.view_mut().await?;
        shipment.send(near.nodes.as_row()).await?.write_to(fetched.as_row_mut(), 0).await?;
        Ok([near, Tree::grow(scratch, "fetched", fetched.as_row_mut(), *theta).await?])
    }

    pub async fn find_pulls(&mut self) -> Result<()> {
        let trees = self.trees().await?;
        let mut pulls = self.pull.write()?;
        let mut work = self.work.write()?;
        for ((&at, pull), work) in self.bodies.positions().owned()?.iter().zip(&mut *pulls).zip(&mut *work) {
            *pull = [0.0; 3];
            *work = 0;
            trees.iter().flat_map(|tree| tree.seen_from([at, at])).for_each(|(_, node)| {
                let offset: [f64; 3] = from_fn(|axis| node.at[axis] - at[axis]);
                let squared = offset.iter().map(|x| x * x).sum::<f64>();
                let softened = squared + self.softening * self.softening;
                let strength = if squared > 0.0 { node.mass / (softened * softened.sqrt()) } else { 0.0 };
                *pull = from_fn(|axis| pull[axis] + strength * offset[axis]);
                *work += 1;
            });
        }
        Ok(())
    }

    pub async fn step(&mut self, dt: f64, balances: bool) -> Result<()> {
        advance(&mut self.velocity.write()?, &self.pull.owned()?, dt / 2.0);
        advance(&mut self.bodies.positions().write()?, &self.velocity.owned()?, dt);
        if balances {
            self.balance().await?
        } else {
            drop(self.bodies.migrate().await?)
        }
        self.find_pulls().await?;
        advance(&mut self.velocity.write()?, &self.pull.owned()?, dt / 2.0);
        Ok(())
    }

    /// Returns this rank's bodies, each with its id.
    pub fn rows(&self) -> Result<Vec<(u64, Body)>> {
        let ids = self.bodies.ids().owned()?;
        let at = self.bodies.positions().owned()?;
        let mass = self.mass.owned()?;
        let velocity = self.velocity.owned()?;
        let body = |row: usize| from_fn(|column| [&[mass[row]][..], &at[row], &velocity[row]].concat()[column]);
        Ok((0..ids.len()).map(|row| (ids[row], body(row))).collect())
    }
}
