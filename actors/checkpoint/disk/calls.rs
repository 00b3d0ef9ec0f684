//! Saving into a folder, and restoring from its newest undamaged checkpoint. All async methods are collectives.

use std::path::Path;

use super::checksums::check;
use super::folder::{DraftFolder, list, set_aside};
use super::folder_lock::FolderLock;
use crate::actors::checkpoint::call::Call;
use crate::actors::checkpoint::excerpt::Excerpt;
use crate::actors::checkpoint::files::Checkpoint;
use crate::actors::checkpoint::manifest::Manifest;
use crate::actors::checkpoint::state::State;
use crate::base::{Error, ErrorKind, Result, error, warn};

/// Another job may remove the checkpoint that is being read. The folder is then listed again, up to this many times in
/// all.
const LISTINGS: usize = 8;

pub(in crate::actors::checkpoint) struct OnDisk<'a> {
    pub call: &'a Call<'a>,
    pub folder: &'a Path,
}

impl OnDisk<'_> {
    fn cannot(&self, verb: &str, cause: std::io::Error) -> Error {
        error!(File, "cannot {verb} checkpoints in {}: {cause}", self.folder.display())
    }

    fn is_root(&self) -> bool {
        self.call.world.rank() == 0
    }

    /// Creates a draft on rank 0. Only that rank gets the `DraftFolder`.
    async fn begin(&self, checked: Result<()>) -> Result<(Option<DraftFolder>, Checkpoint)> {
        let rank_state = self.call.world.rank_state();
        let create = || DraftFolder::create(rank_state, self.folder).map_err(|cause| self.cannot("write", cause));
        let draft = checked.and_then(|()| self.is_root().then(create).transpose());
        let name = draft.as_ref().map(|draft| draft.as_ref().map(DraftFolder::name).unwrap_or_default());
        let name = self.call.agree(name.map_err(Clone::clone)).await?;
        Ok((draft?, Checkpoint::on_disk(self.folder.join(name))))
    }

    pub async fn prepare(&self) -> Result<()> {
        let (_draft, checkpoint) = self.begin(Ok(())).await?;
        self.call.agree(checkpoint.create("trial".into()).map(drop)).await
    }

    pub async fn save(&self, state: &mut State<'_>) -> Result<()> {
        let (draft, _, manifest) = self.call.write(state, async |checked| self.begin(checked).await).await?;
        let published = draft.zip(manifest).map_or(Ok(()), |(draft, manifest)| draft.publish(&manifest));
        self.call.agree(published.map_err(|cause| self.cannot("write", cause))).await
    }

    /// Returns false if the folder has no checkpoint.
    pub async fn restore(&self, state: &mut State<'_>) -> Result<bool> {
        if self.is_root() && FolderLock::is_another_jobs(self.call.world.rank_state(), self.folder) {
            warn(format_args!("another job is saving in {}, so this one can only read there", self.folder.display()));
        }
        let mut names = self.list().await?;
        for _ in 1..LISTINGS {
            let restored = self.restore_newest(state, &names).await;
            if !restored.as_ref().is_err_and(|error| error.kind() == ErrorKind::File) {
                return restored;
            }
            let present = self.list().await?;
            if present == names || present.is_empty() {
                return restored;
            }
            names = present;
        }
        self.restore_newest(state, &names).await
    }

    pub async fn has_any(&self) -> Result<bool> {
        self.list().await.map(|names| !names.is_empty())
    }

    async fn list(&self) -> Result<Vec<String>> {
        let names = if self.is_root() { list(self.folder) } else { Ok(Vec::new()) };
        self.call.agree(names.map_err(|cause| self.cannot("read", cause))).await
    }

    async fn restore_newest(&self, state: &mut State<'_>, names: &[String]) -> Result<bool> {
        let mut damaged = Vec::new();
        for name in names {
            let checkpoint = Checkpoint::on_disk(self.folder.join(name));
            match self.verify(state, &checkpoint).await {
                Ok(excerpt) => {
                    self.call.load(state, &checkpoint, &excerpt).await?;
                    if self.is_root() {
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

    async fn verify(&self, state: &mut State<'_>, checkpoint: &Checkpoint) -> Result<Excerpt> {
        let Call { world, site, .. } = *self.call;
        let read = || Manifest::parse(checkpoint, &Manifest::read(checkpoint)?);
        let excerpt = self.call.distribute(self.is_root().then(read).transpose()).await?;
        self.call
            .verify(state, checkpoint, &excerpt, async |entries| check(world, site, checkpoint, entries).await)
            .await?;
        Ok(excerpt)
    }

    fn give_up(&self, name: &str, damage: &Error, restored: &Path) {
        let fate = match set_aside(self.call.world.rank_state(), self.folder, name) {
            Ok(path) => format!("is kept as {}", path.display()),
            Err(cause) => format!("could not be set aside: {cause}"),
        };
        let restored = restored.display();
        warn(format!("{damage}; the job goes on from {restored}, and the damaged one {fate}"));
    }
}
