//! Kernels that reduce, remove and look up, their misuse, and the memory of columns.

use ranktor::prelude::*;
use ranktor::{Checkpoints, DeviceColumn, State};

use crate::cloud::{Cloud, settled_ids};
use crate::common::dice::Dice;
use crate::common::{assert_fails, is_on_gpu, on};

struct Cull {
    wide: DeviceColumn<[f64; 2]>,
    doomed: Buffer<u8>,
    sum: Reduction<f64>,
    last: Reduction<u64>,
}

impl ParticleKernel<2> for Cull {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<2>) {
        p.remove_if(p.lookup(&self.doomed, p.id().cast::<i64>()).eq(1));
        p.remove_if((p.id() % 6).eq(0));
        p.reduce(&self.sum, Sum(0.1 * p.get(&self.wide)[0]));
        p.reduce(&self.last, Max(p.id()));
    }
}

#[test]
fn a_kernel_reduces_over_all_ranks_and_removes_its_particles_with_all_their_columns() {
    on(&[1, 2, 5]).seeds(12).passes(async |world| {
        let dice = &mut Dice::of(&world);
        let count = 2 + dice.below(70);
        let mut cloud = Cloud::<2>::random(&world, dice, count).await?;
        cloud.set.migrate().await?;
        let doomed = Device::local(&world).alloc(count);
        doomed.write(0, Vec::from_iter((0..count).map(|id| u8::from(id % 4 == 2))));
        let mut cull = Cull { wide: cloud.wide.clone(), doomed, sum: Reduction::new(), last: Reduction::new() };
        cloud.set.apply(&cull).await?;
        let terms = (world.rank()..count).step_by(world.size()).map(|id| 0.1 * id as f64);
        assert_eq!((cull.sum.get(), cull.last.get()), (world.sum(terms).await?, count as u64 - 1));
        let left = Vec::from_iter((0..count as u64).filter(|id| id % 4 != 2 && id % 6 != 0));
        assert_eq!(settled_ids(&world, &cloud.set).await?, left);
        cloud.assert_whole().await?;
        cull.doomed = Device::local(&world).alloc(1);
        assert_fails(cloud.set.apply(&cull).await, ErrorKind::Invalid, &["Cull", "outside 0..1"]);
        assert_eq!(settled_ids(&world, &cloud.set).await?, left);
        Ok(())
    });
}

/// Sums one column over the neighbours into another.
struct Spread<'a, S>(&'a Neighbours<1>, &'a Column<S>, &'a Column<S>);

impl<S: ranktor::Number> ParticleKernel<1> for Spread<'_, S> {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<1>) {
        p.set(self.2, p.sum_over(self.0, |other| other.get(self.1)));
    }
}

struct Centre<'a>(&'a Neighbours<1>, Column<[f64; 1]>);

impl ParticleKernel<1> for Centre<'_> {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<1>) {
        p.move_to(p.sum_over(self.0, |other| other.get(&self.1)));
    }
}

/// Moves a particle before it looks for its neighbours.
struct Hasty<'a>(&'a Neighbours<1>, &'a Column<f64>);

impl ParticleKernel<1> for Hasty<'_> {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<1>) {
        p.move_to([p.position()[0] + 1.0]);
        p.set(self.1, p.sum_over(self.0, |other| other.distance()));
    }
}

#[test]
fn a_kernel_or_a_list_that_cannot_work_is_named() {
    on(&[1, 2]).seeds(2).passes(async |world| {
        let mut beads = Particles::builder("beads", [0.0..9.0]).build(&world)?;
        let mut stones = Particles::split_like("stones", &beads)?;
        let apart = Particles::builder("apart", [0.0..9.0]).build(&world)?;
        let [mass, size] = [beads.column::<f64>("mass")?, beads.column("size")?];
        let theirs = stones.column::<f64>("mass")?;
        let encoded = beads.serde_column::<f64>("encoded")?;
        beads.push([4.4])?;
        let list = beads.neighbours();
        for (builder, words) in [
            (list.clone(), "either `cutoff`"),
            (list.clone().cutoff(-1.0), "cutoff of -1.0"),
            (list.clone().cutoff(1.0).skin(f64::NAN), "skin of NaN"),
            (list.clone().cutoff(1.0).among(&apart), "`split_like`"),
            (list.clone().radii(&theirs), "no plain column of particles \"beads\""),
        ] {
            assert_fails(builder.build(), ErrorKind::Invalid, &[words]);
        }
        let near = list.clone().cutoff(1.0).build()?;
        for (from, to, words) in
            [(&theirs, &mass, "as if it were of"), (&mass, &theirs, "as if"), (&mass, &encoded, "serde")]
        {
            assert_fails(beads.apply(&Spread(&near, from, to)).await, ErrorKind::Invalid, &[words]);
        }
        let ids = beads.ids().clone();
        assert_fails(beads.apply(&Spread(&near, &ids, &ids)).await, ErrorKind::Invalid, &["cannot be changed"]);
        assert_fails(
            stones.apply(&Spread(&near, &mass, &theirs)).await,
            ErrorKind::Invalid,
            &["runs on particles \"stones\""],
        );
        let centre = Centre(&near, beads.positions().clone());
        assert_fails(beads.apply(&centre).await, ErrorKind::Invalid, &["`offset`"]);
        assert_fails(beads.apply(&Hasty(&near, &mass)).await, ErrorKind::Invalid, &["\"position\"", "before a sum"]);

        let view = (world.rank() == 0).then(|| mass.owned()).transpose()?;
        assert_fails(beads.apply(&Spread(&near, &mass, &size)).await, ErrorKind::Conflict, &["\"mass\"", "kernels.rs"]);
        drop(view);
        let touching = list.radii(&size).build()?;
        beads.apply(&Spread(&touching, &mass, &mass)).await?;
        size.write()?.fill(-1.0);
        assert_fails(beads.apply(&Spread(&touching, &mass, &mass)).await, ErrorKind::Invalid, &["radius of -1.0"]);
        beads.apply(&Spread(&near, &mass, &size)).await?;
        beads.positions().write()?.fill([f64::INFINITY]);
        assert_fails(
            beads.apply(&Spread(&near, &mass, &size)).await,
            ErrorKind::Invalid,
            &["[inf], which is not finite"],
        );
        Ok(())
    });
}

#[test]
fn columns_count_against_the_memory_limit_and_a_refused_push_loses_nothing() {
    on(&[1]).seeds(1).with(|job| job.memory_limit(1 << 20)).passes(async |world| {
        for is_plain in [true, false].into_iter().take(if is_on_gpu() { 1 } else { 2 }) {
            let mut set = Particles::builder("dust", [0.0..1.0]).build(&world)?;
            let load = if is_plain { set.column("load") } else { set.serde_column::<[[u64; 32]; 4]>("load") }?;
            let mut push =
                || set.push([0.5]).and_then(|row| load.write().map(|mut load| load[row][3][31] = row as u64));
            assert_fails((0..1024).try_for_each(|_| push()), ErrorKind::Memory, &["\"load\"", "RANKTOR_MEMORY_LIMIT"]);
            assert!(set.len() > 100 && load.owned()?.iter().map(|row| row[3][31]).eq(0..set.len() as u64));
        }
        Ok(())
    });
}

#[test]
fn a_column_that_a_checkpoint_lacks_needs_a_default() {
    on(&[1, 3]).seeds(2).passes(async |world| {
        let checkpoints = Checkpoints::in_memory(&world, "run");
        let mut set = Particles::builder("dust", [0.0..1.0]).build(&world)?;
        let old = set.column::<u8>("old")?.default_on_restore(9);
        set.push([0.5])?;
        checkpoints.save(State::new().particles(&mut set)).await?;
        let mass = set.column::<f64>("mass")?;
        let refused = checkpoints.restore(State::new().particles(&mut set)).await;
        assert_fails(refused, ErrorKind::Mismatch, &["\"mass\"", "`default_on_restore`"]);
        let mass = mass.default_on_restore(1.5);
        let name = set.serde_column("name")?.default_on_restore(String::from("dust"));
        let spin = set.device_column("spin")?.default_on_restore([1_i8, -1]);
        assert!(checkpoints.restore(State::new().particles(&mut set)).await?);
        assert_eq!(*spin.owned().read(..).await?, [[1, -1]]);
        assert_eq!((old.owned()?[0], mass.owned()?[0], &*name.owned()?[0]), (0, 1.5, "dust"));
        Ok(())
    });
}

/// Adds more plain numbers than fit in the parameters of a GPU's kernel.
struct Long<T>(T);

#[inline(always)]
fn with_series<L: Lanes>(mut sum: Value<f64, L>) -> Value<f64, L> {
    for term in 1..=600 {
        sum += f64::from(term);
    }
    sum
}

impl ParticleKernel<1> for Long<Column<f64>> {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<1>) {
        p.set(&self.0, with_series((p.id().cast::<i16>() - 7).cast()));
    }
}

impl Kernel<1> for Long<Field<f64, 1>> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<1>) {
        c.set(&self.0, with_series(c.get(&self.0, [0])));
    }
}

#[test]
fn a_kernel_may_have_any_number_of_plain_numbers() {
    on(&[1]).seeds(1).passes(async |world| {
        let grid = Grid::builder("rod", [1]).build(&world)?;
        let mut set = Particles::builder("dust", [0.0..1.0]).build(&world)?;
        set.push_with_id(0, [0.5])?;
        let on_particles = Long(set.column::<f64>("sum")?);
        let on_cells = Long(grid.field::<f64>("sum").build()?);
        set.apply(&on_particles).await?;
        grid.apply(&on_cells).await?;
        let sum = on_cells.0.sum().await?;
        assert_eq!((on_particles.0.owned()?[0], sum), (180_293.0, 180_300.0));
        Ok(())
    });
}
