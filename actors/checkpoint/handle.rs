//! The handle on a folder of checkpoints, and the collective save.

use std::cell::Cell;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use super::actor_freeze::ActorFreeze;
use super::checked::CheckedWriter;
use super::folder::DraftFolder;
use super::manifest::{Contents, Manifest, ManifestEntry, VERSION};
use super::parts::PartContext;
use super::state::State;
use crate::base::{Error, Result, Site, error, fingerprint};
use crate::rank::World;

const TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// A folder of checkpoints, which all ranks must be able to reach. The last two checkpoints are kept.
///
/// A checkpoint appears whole or not at all, even if the job is killed or the disk is full. The methods that return
/// futures are collectives: every rank calls them, and all get the same error.
///
/// ```
/// use ranktor::prelude::*;
/// use ranktor::{Checkpoints, State};
///
/// # let folder = tempfile::tempdir().unwrap();
/// for (ranks, steps) in [(3, 5), (2, 8)] {
///     # let path = folder.path().to_owned();
///     Runtime::builder().ranks(ranks).run(async move |world| {
///         let u = Grid::builder("rod", [100]).build(&world)?.field::<u32>("u").build()?;
///         let checkpoints = Checkpoints::new(&world, &path);
///         let mut step = 0;
///         checkpoints.prepare().await?;
///         checkpoints.restore(State::new().field(&u).value("step", &mut step)).await?;
///         while step < steps {
///             u.write().await?.mapv_inplace(|cell| cell + 1);
///             step += 1;
///         }
///         checkpoints.save(State::new().field(&u).value("step", &mut step)).await?;
///         assert_eq!(u.sum().await?, 100 * steps);
///         Ok(())
///     })?;
/// }
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Checkpoints {
    pub(super) world: World,
    pub(super) folder: PathBuf,
    pub(super) timeout: Duration,
    last_save: Rc<Cell<Instant>>,
}

impl Checkpoints {
    /// Creates the handle without touching the file system. Every rank must name the same folder.
    pub fn new(world: &World, folder: impl AsRef<Path>) -> Self {
        let world = world.scope_of(fingerprint(("checkpoints", world.scope_id())));
        Self { world, folder: folder.as_ref().into(), timeout: TIMEOUT, last_save: Rc::new(Instant::now().into()) }
    }

    /// Sets how long a save or a restore of actors waits for them to finish handling their messages; the default is 10
    /// minutes. After that the call fails, and its error says what the actors are doing.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Creates the folder, and fails now if some rank could not save there later, or if another job saves there.
    ///
    /// From this call or the first save until the job ends, no other job can save in the folder.
    #[track_caller]
    pub fn prepare(&self) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        let action = format!("prepares for checkpoints in {:?}", self.folder);
        async move {
            let (draft, path) = self.begin(&action, site, Ok(())).await?;
            self.world.agree(action, site, CheckedWriter::open(path.join("trial")).map(drop)).await?;
            drop(draft);
            Ok(())
        }
    }

    /// Saves `state` as the next checkpoint.
    ///
    /// If the state has an array, a group or entities, the save first waits until all messages that actors have sent are handled,
    /// and freezes the listed actors while it writes. What closures, tasks and other threads send meanwhile is
    /// delivered afterwards.
    #[track_caller]
    pub fn save(&self, state: State<'_>) -> impl Future<Output = Result<()>> {
        self.save_at(state, Location::caller())
    }

    fn save_at(&self, mut state: State<'_>, site: Site) -> impl Future<Output = Result<()>> {
        let world = &self.world;
        let action = format!("saves {state:?} in {:?}", self.folder);
        async move {
            let address_names = &state.address_names(VERSION);
            let mut actor_freeze = ActorFreeze::new(world, site, self.timeout);
            loop {
                let (draft, path) = self.begin(&action, site, state.check(world)).await?;
                actor_freeze.begin(&state).await?;
                let disturbance = Some(&actor_freeze.disturbance);
                let mut entries = Vec::new();
                for number in state.order() {
                    let part = &mut state.0[number];
                    let context = PartContext { world, site, checkpoint: &path, address_names, number, disturbance };
                    let own = part.save(context).await.map_err(|error| error.on_rank(world.rank_state().handle.rank.0));
                    let contents = world.reserve_call(action.clone(), site).merge(own, Contents::join).await?;
                    entries.push(ManifestEntry { key: part.key(), contents });
                }
                if actor_freeze.end().await? {
                    let published = draft.map_or(Ok(()), |draft| draft.publish(&Manifest::new(entries)));
                    self.last_save.set(Instant::now());
                    return world.agree(action, site, published.map_err(|cause| self.cannot("write", cause))).await;
                }
            }
        }
    }

    /// Saves what `state` returns once every `period`, until the job is asked to [stop](World::stop). Then saves a last
    /// time, and returns. The period counts from the end of each save.
    #[track_caller]
    pub fn save_every<'a>(
        &self,
        period: Duration,
        mut state: impl FnMut() -> State<'a>,
    ) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        async move {
            loop {
                let is_stopping = tokio::time::timeout(period, self.world.stopping()).await.is_ok();
                let call = self.world.reserve_call("saves a checkpoint periodically".into(), site);
                let is_last = call.merge(Ok(is_stopping), |one, other| one | other).await?;
                self.save_at(state(), site).await?;
                if is_last {
                    return Ok(());
                }
            }
        }
    }

    /// Saves `state` if `period` has passed on rank 0's clock since this handle or a clone last saved, or else since it
    /// was made. Returns whether it has saved. A simulation calls this between its steps.
    #[track_caller]
    pub fn save_if_due(&self, period: Duration, state: State<'_>) -> impl Future<Output = Result<bool>> {
        let site = Location::caller();
        async move {
            let is_due = Ok(self.last_save.get().elapsed() >= period);
            let is_due = self.world.agree("asks whether a checkpoint is due".into(), site, is_due).await?;
            if is_due {
                self.save_at(state, site).await?;
            }
            Ok(is_due)
        }
    }

    pub(super) fn cannot(&self, verb: &str, cause: std::io::Error) -> Error {
        error!(File, "cannot {verb} checkpoints in {}: {cause}", self.folder.display())
    }

    /// Creates a draft on rank 0. Only that rank gets the `DraftFolder`; all ranks get its path.
    async fn begin(&self, action: &str, site: Site, checked: Result<()>) -> Result<(Option<DraftFolder>, PathBuf)> {
        let create =
            || DraftFolder::create(self.world.rank_state(), &self.folder).map_err(|cause| self.cannot("write", cause));
        let draft = checked.and_then(|()| (self.world.rank() == 0).then(create).transpose());
        let name = draft.as_ref().map(|draft| draft.as_ref().map(DraftFolder::name).unwrap_or_default());
        let name = self.world.agree(action.into(), site, name.map_err(Clone::clone)).await?;
        Ok((draft?, self.folder.join(name)))
    }
}
