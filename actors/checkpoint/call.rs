//! One collective save or restore of a state's parts, wherever the checkpoint is.

use std::time::Duration;

use itertools::Itertools;

use super::actor_freeze::ActorFreeze;
use super::excerpt::{EntryExcerpt, Excerpt};
use super::files::{Checkpoint, FileExtents};
use super::manifest::{Contents, Manifest, ManifestEntry};
use super::parts::PartContext;
use super::state::State;
use crate::base::{Error, Portable, Result, Site, error};
use crate::collective::ReservedCall;
use crate::rank::World;
use crate::remote::AddressNames;

/// The ranks match their collectives by the call's description.
pub(super) struct Call<'a> {
    pub world: &'a World,
    pub action: String,
    pub site: Site,
    /// How long the call waits for actors.
    pub timeout: Duration,
}

impl Call<'_> {
    pub fn reserve(&self) -> ReservedCall {
        self.world.reserve_call(self.action.clone(), self.site)
    }

    /// Returns on every rank the value of rank 0, or the first error of any rank.
    pub async fn agree<T: Portable + 'static>(&self, own: Result<T>) -> Result<T> {
        self.world.agree(self.action.clone(), self.site, own).await
    }

    fn context<'a>(&'a self, checkpoint: &'a Checkpoint, address_names: &'a AddressNames) -> PartContext<'a> {
        PartContext { world: self.world, site: self.site, checkpoint, address_names, number: 0, disturbance: None }
    }

    /// Writes all parts. `begin` is a collective that creates an empty checkpoint and its draft, unless it is given an
    /// error. It is called again whenever actors have disturbed the last try. Only rank 0 gets the manifest.
    pub async fn write<D>(
        &self,
        state: &mut State<'_>,
        begin: impl AsyncFn(Result<()>) -> Result<(D, Checkpoint)>,
    ) -> Result<(D, Checkpoint, Option<Manifest>)> {
        let address_names = &state.address_names();
        let mut actor_freeze = ActorFreeze::new(self.world, self.site, self.timeout);
        loop {
            let (draft, checkpoint) = begin(state.check(self.world)).await?;
            actor_freeze.begin(state).await?;
            let disturbance = Some(&actor_freeze.disturbance);
            let mut entries = Vec::new();
            for number in state.order() {
                let part = &mut state.0[number];
                let context = PartContext { number, disturbance, ..self.context(&checkpoint, address_names) };
                let own =
                    part.save(context).await.map_err(|error| error.on_rank(self.world.rank_state().handle.rank.0));
                let all = self.reserve().reduce(own, Contents::join).await?;
                entries.extend(all.map(|contents| ManifestEntry { key: part.key(), contents }));
            }
            if actor_freeze.end().await? {
                return Ok((draft, checkpoint, (self.world.rank() == 0).then(|| Manifest::new(entries))));
            }
        }
    }

    /// Returns this rank's excerpt of the manifest that exactly one rank passes, or the first error of any rank.
    pub async fn distribute(&self, manifest: Result<Option<Manifest>>) -> Result<Excerpt> {
        let mut assignments = Vec::new();
        let split = |manifest| {
            let outline;
            (outline, assignments) = Excerpt::split(manifest, self.world.size());
            outline
        };
        let outline = self.reserve().merge(manifest.map(|manifest| manifest.map(split)), Option::or).await?;
        let mut excerpt = outline.expect("one rank has the manifest");
        let own = self.reserve().exchange(Ok(assignments)).await?;
        own.into_iter().for_each(|(_, assignment)| excerpt.assign(assignment));
        Ok(excerpt)
    }

    /// Returns all that this rank reads to restore the state.
    pub fn extents(&self, state: &State<'_>, checkpoint: &Checkpoint, excerpt: &Excerpt) -> Vec<FileExtents> {
        let address_names = &state.saved_address_names(excerpt);
        let context = self.context(checkpoint, address_names);
        let saved = state.0.iter().filter_map(|part| Some(part.extents(context, excerpt.find(&part.key())?)));
        saved.flatten().collect()
    }

    /// Checks everything that can be checked without changing the state. `check_files` is a collective.
    pub async fn verify(
        &self,
        state: &mut State<'_>,
        checkpoint: &Checkpoint,
        excerpt: &Excerpt,
        check_files: impl AsyncFn(&[&EntryExcerpt]) -> Result<()>,
    ) -> Result<()> {
        let address_names = &state.saved_address_names(excerpt);
        let context = self.context(checkpoint, address_names);
        let entries = entries(state, excerpt, checkpoint)?;
        // A changed parameter is the best explanation for any other mismatch, so its error comes first.
        let (conditions, others): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|&(number, _)| state.0[number].only_compares());
        for entries in [conditions, others] {
            self.agree(entries.iter().try_for_each(|&(number, contents)| state.0[number].check(context, contents)))
                .await?;
            check_files(&Vec::from_iter(entries.iter().map(|&(_, contents)| contents))).await?;
            for (number, contents) in entries {
                if state.0[number].only_compares() {
                    self.agree(state.0[number].restore(context, contents).await).await?;
                }
            }
        }
        Ok(())
    }

    /// Restores all parts from a checkpoint that has been verified.
    pub async fn load(&self, state: &mut State<'_>, checkpoint: &Checkpoint, excerpt: &Excerpt) -> Result<()> {
        let address_names = &state.saved_address_names(excerpt);
        let mut actor_freeze = ActorFreeze::new(self.world, self.site, self.timeout);
        let mut entries = entries(state, excerpt, checkpoint)?;
        entries.retain(|&(number, _)| !state.0[number].only_compares());
        loop {
            actor_freeze.begin(state).await?;
            let disturbance = Some(&actor_freeze.disturbance);
            let context = PartContext { disturbance, ..self.context(checkpoint, address_names) };
            for &(number, contents) in &entries {
                let key = state.0[number].key();
                let restored = state.0[number].restore(context, contents).await;
                let named = |error: Error| error.and(format_args!(" (restoring {key} from {})", checkpoint.display()));
                self.agree(restored.map_err(named)).await?;
            }
            if actor_freeze.end().await? {
                return Ok(());
            }
        }
    }
}

/// Returns each part's index with its contents in the checkpoint, in the order of restoring.
fn entries<'m>(
    state: &State<'_>,
    excerpt: &'m Excerpt,
    checkpoint: &Checkpoint,
) -> Result<Vec<(usize, &'m EntryExcerpt)>> {
    let saved = || excerpt.entries.iter().map(|(key, _)| key).join(", ");
    let find = |number: usize| {
        let key = state.0[number].key();
        match excerpt.find(&key) {
            Some(contents) => Some(Ok((number, contents))),
            None if state.0[number].only_compares() => None,
            None => Some(Err(error!(Mismatch, "{} has no {key}; it has {}", checkpoint.display(), saved()))),
        }
    };
    state.order().into_iter().filter_map(find).collect()
}
