//! The public handle, which decides whether a call goes to the folder, to memory or to both.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use itertools::Itertools;
use tokio::time::Instant;

use super::call::Call;
use super::disk::OnDisk;
use super::memory::{InMemory, Memory, Restored};
use super::state::State;
use crate::base::{Result, Site, ensure, fingerprint};
use crate::rank::World;

const TIMEOUT: Duration = Duration::from_secs(10 * 60);
const BOTH_LOST: &str = "the job has lost both copies of a share of the checkpoint";

/// Checkpoints in a folder that all ranks can reach, which keeps the last two, or [in memory](Self::in_memory).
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
    world: World,
    folder: Option<PathBuf>,
    /// Set once the folder is known to have a checkpoint.
    folder_has_any: Rc<Cell<bool>>,
    memory: Option<Rc<Memory>>,
    timeout: Duration,
    last_save: Rc<Cell<Instant>>,
}

impl Checkpoints {
    /// Creates the handle without touching the file system. Every rank must name the same folder.
    pub fn new(world: &World, folder: impl AsRef<Path>) -> Self {
        Self::with(world, None).backed_by(folder)
    }

    /// Creates a handle on the checkpoint of this name in the ranks' memory, which lasts until the job ends. A job that
    /// [survives](crate::RuntimeBuilder::survive) a loss restores it on the ranks that are left.
    ///
    /// Each rank's share is also kept by a partner, on another host if there is one. A save needs room for four shares.
    pub fn in_memory(world: &World, name: &str) -> Self {
        Self::with(world, Some(Memory::new(world, name)))
    }

    fn with(world: &World, memory: Option<Memory>) -> Self {
        let world = world.scope_of(fingerprint(("checkpoints", world.scope_id())));
        Self {
            world,
            folder: None,
            folder_has_any: Rc::default(),
            memory: memory.map(Rc::new),
            timeout: TIMEOUT,
            last_save: Rc::new(Instant::now().into()),
        }
    }

    /// Makes each save go to this folder too. The folder serves if both copies of a share are lost, and in a later job.
    /// A job that cannot survive in place uses only the folder.
    #[must_use]
    pub fn backed_by(self, folder: impl AsRef<Path>) -> Self {
        Self { folder: Some(folder.as_ref().into()), folder_has_any: Rc::default(), ..self }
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
        let call = self.call("prepares for checkpoints", Location::caller());
        async move {
            self.memory_in_use(&call)?;
            match self.on_disk(&call) {
                Some(on_disk) => on_disk.prepare().await,
                None => Ok(()),
            }
        }
    }

    /// Saves `state` as the next checkpoint.
    ///
    /// If the state has an array, a group or entities, the save first waits until all messages that actors have sent
    /// are handled, and freezes the listed actors while it writes. What closures, tasks and other threads send
    /// meanwhile is delivered afterwards.
    #[track_caller]
    pub fn save(&self, state: State<'_>) -> impl Future<Output = Result<()>> {
        self.save_at(state, Location::caller())
    }

    /// Like [`Self::save`], but leaves the folder alone if the checkpoint goes to memory. A program can thus save often
    /// in memory, and seldom on disk. The first checkpoint does go to the folder, so that an empty folder always means
    /// that nothing was saved.
    #[track_caller]
    pub fn save_in_memory(&self, mut state: State<'_>) -> impl Future<Output = Result<()>> {
        let call = self.call(format_args!("saves {state:?} in memory"), Location::caller());
        async move {
            if let Some(on_disk) = self.on_disk(&call).filter(|_| !self.folder_has_any.get()) {
                self.folder_has_any.set(on_disk.has_any().await?);
            }
            match self.memory_in_use(&call)?.filter(|_| self.folder.is_none() || self.folder_has_any.get()) {
                Some(in_memory) => in_memory.save(&mut state).await,
                None => self.save_at(state, call.site).await,
            }
        }
    }

    /// Memory comes first, so the folder never has a newer checkpoint.
    fn save_at(&self, mut state: State<'_>, site: Site) -> impl Future<Output = Result<()>> {
        let call = self.call(format_args!("saves {state:?}"), site);
        async move {
            if let Some(in_memory) = self.memory_in_use(&call)? {
                in_memory.save(&mut state).await?;
            }
            if let Some(on_disk) = self.on_disk(&call) {
                on_disk.save(&mut state).await?;
            }
            self.last_save.set(Instant::now());
            Ok(())
        }
    }

    /// Restores `state` from the latest checkpoint. Returns false, and changes nothing, if none was ever saved.
    ///
    /// The shapes, the checksums and the values that must be [unchanged](State::unchanged) are checked first, so
    /// nothing has changed if one of those checks fails. If a checkpoint is damaged, the restore falls back to the one
    /// before it, prints a warning, and renames the damaged one. If all are damaged, the error names the damage of the
    /// newest. If a checkpoint in memory is lost and no folder has one, the error is of the kind
    /// [`Lost`](crate::ErrorKind::Lost).
    #[track_caller]
    pub fn restore(&self, mut state: State<'_>) -> impl Future<Output = Result<bool>> {
        let call = self.call(format_args!("restores {state:?}"), Location::caller());
        async move {
            call.agree(state.check(&self.world)).await?;
            let in_memory = match self.memory_in_use(&call)? {
                Some(in_memory) => in_memory.restore(&mut state).await?,
                None => Restored::NeverSaved,
            };
            if in_memory == Restored::Yes {
                return Ok(true);
            }
            let places = self.places();
            let Some(on_disk) = self.on_disk(&call) else {
                let advice = "give the checkpoints a folder with `backed_by`";
                let is_restarted = call.agree(Ok(self.world.rank_state().handle.job.settings.is_restarted)).await?;
                let cause = "the job was started again, which has lost the checkpoint";
                ensure!(!is_restarted, Lost, "{cause} {places}; {advice}");
                ensure!(in_memory != Restored::Lost, Lost, "{BOTH_LOST} {places}; {advice}");
                return Ok(false);
            };
            let is_restored = on_disk.restore(&mut state).await?;
            ensure!(is_restored || in_memory != Restored::Lost, Lost, "{BOTH_LOST} {places}, and the folder has none");
            Ok(is_restored)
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

    fn places(&self) -> String {
        let memory = self.memory.iter().map(|memory| format!("{memory:?}"));
        memory.chain(self.folder.iter().map(|folder| format!("in {folder:?}"))).join(" and ")
    }

    fn call(&self, action: impl Display, site: Site) -> Call<'_> {
        Call { world: &self.world, action: format!("{action} ({})", self.places()), site, timeout: self.timeout }
    }

    fn on_disk<'a>(&'a self, call: &'a Call<'a>) -> Option<OnDisk<'a>> {
        self.folder.as_deref().map(|folder| OnDisk { call, folder })
    }

    /// Returns the checkpoints in memory, unless there are none or the folder serves as well.
    fn memory_in_use<'a>(&'a self, call: &'a Call<'a>) -> Result<Option<InMemory<'a>>> {
        let Some(memory) = &self.memory else { return Ok(None) };
        let in_memory = InMemory { call, memory };
        in_memory.check_world()?;
        Ok((self.folder.is_none() || self.world.rank_state().handle.job.attempt.can_survive).then_some(in_memory))
    }
}
