//! Runs a user's kernel over a set of particles.

use std::any::type_name;
use std::panic::Location;
use std::pin::Pin;

use super::bindings::{Bindings, target_of};
use super::deposits::Deposit;
use super::particle::{OverRows, ParticleKernel};
use super::target::{Context, Target};
use crate::actors::device::RowCode;
use crate::actors::grid::exchange_all;
use crate::actors::kernel::{Partial, RowTrace, Total};
use crate::actors::particles::handle::Particles;
use crate::actors::particles::passes::Periodic;
use crate::base::{Result, Site};

/// A run of a kernel that has not started, from [`Particles::apply`].
#[must_use = "a kernel does nothing until this is awaited"]
pub struct ParticleStep<'a, K, const D: usize> {
    particles: &'a mut Particles<D>,
    kernel: &'a K,
    step: usize,
    site: Site,
}

impl<K, const D: usize> ParticleStep<'_, K, D> {
    /// Sets the number of the time step, on which [random numbers](crate::Particle::random) depend; 0 by default.
    pub fn step(self, step: usize) -> Self {
        Self { step, ..self }
    }
}

impl<'a, K: ParticleKernel<D>, const D: usize> IntoFuture for ParticleStep<'a, K, D> {
    type Output = Result<()>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<()>> + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { particles, kernel, step, site } = self;
        Box::pin(particles.shared.cancel_guard.clone().over(async move || {
            let periodic = Periodic::of(&particles.domain.space.borrow());
            let positions = particles.positions.clone();
            let context = Context { positions, ids: particles.ids.clone(), periodic, step: step as i64 };
            let native = &OverRows { kernel, context };
            particles.run(RowCode { name: type_name::<K>(), trace: &RowTrace::of(native), native }, site).await
        }))
    }
}

/// The particles of all ranks, and those that a kernel has marked for removal.
struct Counts {
    particles: u64,
    removed: u64,
}

impl<const D: usize> Particles<D> {
    /// Runs a kernel once for every particle. Every rank awaits it.
    ///
    /// The call first brings the kernel's [neighbours](crate::Neighbours) up to date, with the ghosts of what it reads
    /// from them, and exchanges the halos of the fields that it gathers. That may change the rows of this set and of
    /// those that are split like it, but removes no particle: one beyond a wall stays until [`Self::migrate`].
    #[track_caller]
    pub fn apply<'a, K: ParticleKernel<D>>(&'a mut self, kernel: &'a K) -> ParticleStep<'a, K, D> {
        ParticleStep { particles: self, kernel, step: 0, site: Location::caller() }
    }

    async fn run(&mut self, code: RowCode<'_>, site: Site) -> Result<()> {
        let RowCode { name: kernel, trace, .. } = code;
        let bindings = Bindings::<D> { kernel, trace };
        bindings.check(&self.shared)?;
        let lists = bindings.lists();
        if !lists.is_empty() {
            self.domain.update_lists(self.world(), (kernel, site), &lists).await?;
        }
        bindings.check_pairs(&lists, &self.domain.space.borrow())?;
        exchange_all(&bindings.fields(), site).await?;
        let rows = self.len();
        let mut deposits = bindings.deposits(&mut *self.shared.lock()?)?;
        let own = self.sweep(code, &bindings, &deposits, site).await;
        let mut reductions = trace.reductions.iter();
        let removal = reductions.position(|reduced| matches!(target_of::<D>(&reduced.owner), Target::Removal));
        let removed = removal
            .zip(own.as_ref().ok())
            .map_or(0, |(number, partials)| trace.reductions[number].fold.round(partials[number].clone()) as usize);
        // The ranks wait for each other only if the kernel has a result, or can fail on one of them alone.
        if trace.reductions.is_empty() && !trace.has_indices() {
            return own.map(drop);
        }
        let counts = self.reduce(code, own, &mut deposits, site).await?;
        if !deposits.is_empty() && counts.particles > 0 {
            Box::pin(self.add_deposits((kernel, site), &deposits, counts.particles)).await?;
        }
        let set = &mut *self.shared.lock()?;
        bindings.keep_drafts(set, site)?;
        if counts.removed > 0 {
            // The ghosts are dropped on all ranks alike.
            set.table.resize(rows, rows)?;
        }
        if removed > 0 {
            let order = set.table.sort_keys(1).await?;
            set.table.permute(site, &order, rows - removed, rows..rows).await?;
        }
        Ok(())
    }

    /// Runs the kernel on this rank, and returns its results of the reductions.
    async fn sweep(
        &self,
        code: RowCode<'_>,
        bindings: &Bindings<'_, D>,
        deposits: &[Deposit<D>],
        site: Site,
    ) -> Result<Vec<Partial>> {
        let locks = bindings.lock_columns(site)?;
        let operands = bindings.bind(&self.shared, &locks, deposits)?;
        let device = self.shared.read()?.table.device()?;
        bindings.note_changes();
        let outcome = device.sweep_rows(code, operands, 0..self.len()).await?;
        outcome.missed_table.map_or(Ok(outcome.partials), |operand| Err(bindings.miss(operand)))
    }

    /// Merges the reductions of all ranks, and hands them to their owners.
    async fn reduce(
        &self,
        code: RowCode<'_>,
        own: Result<Vec<Partial>>,
        deposits: &mut [Deposit<D>],
        site: Site,
    ) -> Result<Counts> {
        let reductions = &code.trace.reductions;
        let folds = Vec::from_iter(reductions.iter().map(|reduced| reduced.fold));
        let merge = move |lower: (u64, Vec<Partial>), higher: (u64, Vec<Partial>)| {
            (
                lower.0 + higher.0,
                folds.iter().zip(lower.1).zip(higher.1).map(|((fold, a), b)| fold.merge(a, b)).collect(),
            )
        };
        let call = self.world().reserve_call(format!("reduces with `{}`, over {}", code.name, self.label()), site);
        let (particles, partials) = call.merge(own.map(|partials| (self.len() as u64, partials)), merge).await?;
        let mut removed = 0;
        for (reduced, partial) in reductions.iter().zip(partials) {
            let word = reduced.fold.round(partial);
            match target_of::<D>(&reduced.owner) {
                Target::Owner(total) => total.downcast_ref::<Total>().expect("a `Reduction`").0.set(word),
                Target::Amounts(number) => deposits[*number].largest = f64::from_bits(word),
                _ => removed = word,
            }
        }
        Ok(Counts { particles, removed })
    }
}
