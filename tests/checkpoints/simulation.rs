//! A simulation with every kind of state, whose result does not depend on the number of ranks.

use std::path::PathBuf;

use ranktor::prelude::*;
use ranktor::{Checkpoints, State};
use serde::{Deserialize, Serialize};

const PARTICLES: u64 = 12;
const ELEMENTS: usize = 5;
const KEYS: usize = 4;

/// A checkpoint goes to memory after so many steps, and to the folder too after so many.
const IN_MEMORY: u64 = 2;
const ON_DISK: u64 = 6;

#[derive(Default, Serialize, Deserialize)]
pub struct Tally(pub u64);

impl Actor for Tally {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "u64")]
pub struct Add(pub u64);

impl Handler<Add> for Tally {
    type Result = u64;

    fn handle(&mut self, Add(amount): Add, _: &mut Context<Self>) -> u64 {
        self.0 += amount;
        self.0
    }
}

remote!(Tally: Add);

struct Blur(Field<f64, 2>);

impl Kernel<2> for Blur {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let around = c.get(&self.0, [-1, 0]) + c.get(&self.0, [1, 1]) + c.get(&self.0, [0, -1]);
        c.set(&self.0, around * 0.3 + c.get(&self.0, [0, 0]) * 0.1);
    }
}

#[derive(Clone)]
pub struct Setup {
    pub cells: [usize; 2],
    /// The run also ends when the job is asked to stop.
    pub steps: u64,
    pub folder: Option<PathBuf>,
}

struct Simulation {
    blur: Blur,
    dust: Particles<1>,
    trail: Column<Vec<u64>>,
    ids: Vec<u64>,
    by_id: Vec<u64>,
    elements: Array<Tally>,
    members: Group<Tally>,
    entities: Entities<Tally>,
    step: u64,
}

impl Simulation {
    fn blank(world: &World, cells: [usize; 2]) -> Result<Self, BoxError> {
        let grid = Grid::builder("plate", cells).periodic([true, false]).build(world)?;
        let mut dust = Particles::builder("dust", [0.0..1.0]).periodic([true]).build(world)?;
        let ids = Vec::from_iter((world.rank() as u64..7).step_by(world.size()));
        Ok(Self {
            blur: Blur(grid.field("u").halo(1).edges(Edge::User).build()?),
            trail: dust.serde_column("trail")?,
            dust,
            by_id: ids.clone(),
            ids,
            elements: Array::movable(world, "elements", ELEMENTS, |_| Tally(0))?,
            members: Group::new(world, "members", Tally(0))?,
            entities: Entities::builder("entities", |_| Tally(0)).build(world)?,
            step: 0,
        })
    }

    fn state(&mut self) -> State<'_> {
        let data =
            State::new().field(&self.blur.0).particles(&mut self.dust).keyed("by id", &self.ids, &mut self.by_id);
        let actors = data.array(&self.elements, |tally| tally).entities(&self.entities);
        let all = actors.merged_group(&self.members, |tally| &mut tally.0, |total, other| *total += other);
        all.value("step", &mut self.step).unchanged("the elements", ELEMENTS)
    }

    async fn start_afresh(&mut self, world: &World) -> Result<(), BoxError> {
        self.blur.0.fill(|[x, y]| (x * 7 % 11 + y * y % 13) as f64).await?;
        self.blur.0.fill_edges(|[x, y]| (x - y) as f64).await?;
        for id in (0..PARTICLES).filter(|_| world.rank() == 0) {
            self.dust.push_with_id(id, [id as f64 / 16.0])?;
        }
        Ok(())
    }

    async fn advance(&mut self, world: &World, enter: &impl Fn(&'static str)) -> Result<(), BoxError> {
        let step = self.step;
        enter("halo");
        self.blur.0.grid().iterate(&self.blur, 2).await?;
        enter("migration");
        self.dust.positions().write()?.iter_mut().for_each(|[x]| *x += 0.3125);
        self.trail.write()?.iter_mut().for_each(|trail| *trail = vec![trail.iter().sum::<u64>() % 1000, step]);
        self.dust.migrate().await?;
        let size = world.size();
        self.elements.place(move |index| (index + step as usize) % size).await?;
        enter("collective");
        let total = world.all_reduce(self.by_id.iter().sum::<u64>(), |a, b| a + b).await?;
        self.by_id.iter_mut().for_each(|value| *value = (*value * 3 + total) % 1009);
        enter("messages");
        for (&id, &value) in self.ids.iter().zip(&self.by_id) {
            self.elements.at(value as usize % ELEMENTS).do_send(Add(id + step));
            self.members.on(value as usize % size).do_send(Add(value));
            self.entities.at((value as usize % KEYS).to_string()).send(Add(id)).await?;
        }
        self.step += 1;
        Ok(())
    }

    async fn digest(&self, world: &World) -> Result<Vec<u64>, BoxError> {
        world.quiet().await?;
        let [rows, columns] = self.blur.0.grid().block();
        let cells = self.blur.0.owned().await?;
        let mut own = Vec::from_iter(cells.indexed_iter().map(|((x, y), value)| {
            value.to_bits().wrapping_mul(1 + 2 * (4099 * (rows.start + x) + columns.start + y) as u64)
        }));
        for (row, &id) in self.dust.ids().owned()?.iter().enumerate() {
            let trail = self.trail.owned()?[row].iter().sum::<u64>();
            own.push((self.dust.positions().owned()?[row][0].to_bits() ^ trail).wrapping_mul(2 * id + 1));
        }
        own.extend(self.ids.iter().zip(&self.by_id).map(|(id, value)| (id + 1) * value));
        own.push(self.members.on(world.rank()).send(Add(0)).await? << 20);
        let mut digest =
            vec![self.step, world.all_reduce(own.into_iter().fold(0, u64::wrapping_add), u64::wrapping_add).await?];
        for index in 0..ELEMENTS {
            digest.push(self.elements.at(index).send(Add(0)).await?);
        }
        for key in 0..KEYS {
            digest.push(self.entities.at(key.to_string()).send(Add(0)).await?);
        }
        Ok(digest)
    }
}

/// Returns the last step, and numbers that depend on all of the state. `enter` is told what the rank begins to do.
pub async fn simulate(world: &World, setup: &Setup, enter: impl Fn(&'static str)) -> Result<Vec<u64>, BoxError> {
    enter(if world.size() < world.initial_size() { "recovery" } else { "start" });
    let mut simulation = Simulation::blank(world, setup.cells)?;
    let checkpoints = setup.folder.iter().fold(Checkpoints::in_memory(world, "run"), Checkpoints::backed_by);
    if !checkpoints.restore(simulation.state()).await? {
        simulation.start_afresh(world).await?;
    }
    while simulation.step < setup.steps && !world.should_stop().await? {
        simulation.advance(world, &enter).await?;
        if simulation.step % IN_MEMORY == 0 {
            enter("save");
            match simulation.step % ON_DISK == IN_MEMORY {
                true => checkpoints.save(simulation.state()).await?,
                false => checkpoints.save_in_memory(simulation.state()).await?,
            }
        }
    }
    enter("end");
    simulation.digest(world).await
}
