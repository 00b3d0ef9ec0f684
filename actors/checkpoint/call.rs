//! The collective restore, from the newest undamaged checkpoint.

use std::panic::Location;
use std::path::Path;

use itertools::Itertools;

use super::actor_freeze::ActorFreeze;
use super::checked::check;
use super::folder::{list, set_aside};
use super::folder_lock::FolderLock;
use super::handle::Checkpoints;
use super::manifest::{Contents, Manifest};
use super::parts::PartContext;
use super::state::State;
use crate::base::{Error, ErrorKind, Portable, Result, Site, error, warn};

/// Another job may remove the checkpoint that is being read. The folder is then listed again, up to this many times in
/// all.
const LISTINGS: usize = 8;

/// The description and the call site of a restore, by which the ranks match their collectives.
#[derive(Clone, Copy)]
struct Call<'a> {
    action: &'a str,
    site: Site,
}

impl Checkpoints {
    /// Restores `state` from the latest checkpoint. Returns false, and changes nothing, if there is none.
    ///
    /// The shapes, the checksums and the values that must be [unchanged](State::unchanged) are checked first, so
    /// nothing has changed if one of those checks fails. If a checkpoint is damaged, the restore falls back to the one
    /// before it, prints a warning, and renames the damaged one. If all are damaged, the error names the damage of the
    /// newest.
    #[track_caller]
    pub fn restore(&self, mut state: State<'_>) -> impl Future<Output = Result<bool>> {
        let site = Location::caller();
        let action = format!("restores {state:?} from {:?}", self.folder);
        async move {
            let call = Call { action: &action, site };
            self.world.agree(action.clone(), site, state.check(&self.world)).await?;
            if self.world.rank() == 0 && FolderLock::is_another_jobs(self.world.rank_state(), &self.folder) {
                let cause = format!("another job is saving in {}", self.folder.display());
                warn(format_args!("{cause}, so this one can only read there"));
            }
            let mut names = self.list(call).await?;
            for _ in 1..LISTINGS {
                let restored = self.restore_newest(&mut state, &names, call).await;
                if !restored.as_ref().is_err_and(|error| error.kind() == ErrorKind::File) {
                    return restored;
                }
                let present = self.list(call).await?;
                if present == names || present.is_empty() {
                    return restored;
                }
                names = present;
            }
            self.restore_newest(&mut state, &names, call).await
        }
    }

    /// Runs `find` on rank 0, and returns its result on every rank.
    async fn ask_root<T: Portable + 'static>(&self, call: Call<'_>, find: impl FnOnce() -> Result<T>) -> Result<T> {
        let found = self.world.agree(call.action.into(), call.site, (self.world.rank() == 0).then(find).transpose());
        Ok(found.await?.expect("it is rank 0's"))
    }

    async fn list(&self, call: Call<'_>) -> Result<Vec<String>> {
        self.ask_root(call, || list(&self.folder).map_err(|cause| self.cannot("read", cause))).await
    }

    async fn restore_newest(&self, state: &mut State<'_>, names: &[String], call: Call<'_>) -> Result<bool> {
        let mut damaged = Vec::new();
        for name in names {
            let checkpoint = self.folder.join(name);
            match self.verify(state, &checkpoint, call).await {
                Ok(manifest) => {
                    self.load(state, &checkpoint, &manifest, call).await?;
                    if self.world.rank() == 0 {
                        damaged.into_iter().for_each(|(name, damage)| self.give_up(name, &damage, &checkpoint));
                    }
                    return Ok(true);
                }
                Err(damage) if damage.is_damage() => damaged.push((name.as_str(), damage)),
                Err(error) => return Err(damaged.iter().fold(error, |all, (_, one)| all.and(format!("\n  {one}")))),
            }
        }
        let advice =
            format!("; no checkpoint in {} is whole, so move them away to start afresh", self.folder.display());
        damaged.into_iter().next().map_or(Ok(false), |(_, newest)| Err(newest.and(advice)))
    }

    fn give_up(&self, name: &str, damage: &Error, restored: &Path) {
        let fate = match set_aside(self.world.rank_state(), &self.folder, name) {
            Ok(path) => format!("is kept as {}", path.display()),
            Err(cause) => format!("could not be set aside: {cause}"),
        };
        let restored = restored.display();
        warn(format!("{damage}; the job goes on from {restored}, and the damaged one {fate}"));
    }

    /// Checks everything that can be checked without changing the state.
    async fn verify(&self, state: &mut State<'_>, checkpoint: &Path, call: Call<'_>) -> Result<Manifest> {
        let world = &self.world;
        let Call { action, site } = call;
        let manifest = Manifest::parse(checkpoint, &self.ask_root(call, || Manifest::read(checkpoint)).await?)?;
        let address_names = &state.address_names(manifest.version);
        let context = PartContext { world, site, checkpoint, address_names, number: 0, disturbance: None };
        let entries = entries(state, &manifest, checkpoint)?;
        // A changed parameter is the best explanation for any other mismatch, so its error comes first.
        let (conditions, others): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|&(number, _)| state.0[number].only_compares());
        for entries in [conditions, others] {
            let fits = entries.iter().try_for_each(|&(number, contents)| state.0[number].check(context, contents));
            world.agree(action.into(), site, fits).await?;
            let files = Vec::from_iter(entries.iter().flat_map(|(_, contents)| &contents.files));
            check(world, site, checkpoint, &files).await?;
            for (number, contents) in entries {
                if state.0[number].only_compares() {
                    world.agree(action.into(), site, state.0[number].restore(context, contents).await).await?;
                }
            }
        }
        Ok(manifest)
    }

    async fn load(&self, state: &mut State<'_>, checkpoint: &Path, manifest: &Manifest, call: Call<'_>) -> Result<()> {
        let world = &self.world;
        let Call { action, site } = call;
        let address_names = &state.address_names(manifest.version);
        let mut actor_freeze = ActorFreeze::new(world, site, self.timeout);
        let mut entries = entries(state, manifest, checkpoint)?;
        entries.retain(|&(number, _)| !state.0[number].only_compares());
        loop {
            actor_freeze.begin(state).await?;
            let disturbance = Some(&actor_freeze.disturbance);
            let context = PartContext { world, site, checkpoint, address_names, number: 0, disturbance };
            for &(number, contents) in &entries {
                let key = state.0[number].key();
                let restored = state.0[number].restore(context, contents).await;
                let named = |error: Error| error.and(format_args!(" (restoring {key} from {})", checkpoint.display()));
                world.agree(action.into(), site, restored.map_err(named)).await?;
            }
            if actor_freeze.end().await? {
                return Ok(());
            }
        }
    }
}

/// Returns each part's index with its contents in the checkpoint, in the order of restoring.
fn entries<'m>(state: &State<'_>, manifest: &'m Manifest, checkpoint: &Path) -> Result<Vec<(usize, &'m Contents)>> {
    let saved = || manifest.entries.iter().map(|entry| &entry.key).join(", ");
    let find = |number: usize| {
        let key = state.0[number].key();
        match manifest.entries.iter().find(|entry| entry.key == key) {
            Some(entry) => Some(Ok((number, &entry.contents))),
            None if state.0[number].only_compares() => None,
            None => Some(Err(error!(Mismatch, "{} has no {key}; it has {}", checkpoint.display(), saved()))),
        }
    };
    state.order().into_iter().filter_map(find).collect()
}
