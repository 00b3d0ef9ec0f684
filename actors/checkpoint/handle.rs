//! Saving and restoring, as all ranks do it together.

use std::panic::Location;
use std::path::{Path, PathBuf};

use super::State;
use super::checked::check;
use super::folder::{Draft, latest};
use super::manifest::{Contents, Entry, Manifest};
use super::parts::Place;
use super::written::Written;
use crate::World;
use crate::bridge::fingerprint;
use crate::error::{Error, Result, error};
use crate::observe::Site;
use crate::remote::Ledger;

/// A folder of checkpoints, which all ranks can reach. It keeps the last two.
///
/// A checkpoint appears whole or not at all, whenever the job is killed or the disk is full. The methods that are
/// awaited are called by every rank, and all get the same error.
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
///         let (checkpoints, mut step) = (Checkpoints::new(&world, &path), 0);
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
    folder: PathBuf,
}

impl Checkpoints {
    /// It touches nothing yet.
    pub fn new(world: &World, folder: impl AsRef<Path>) -> Self {
        Self { world: world.scope_of(fingerprint(("checkpoints", world.scope_id()))), folder: folder.as_ref().into() }
    }

    /// Makes the folder, and fails now if some rank could not save there later.
    #[track_caller]
    pub fn prepare(&self) -> impl Future<Output = Result<()>> {
        let (site, deed) = (Location::caller(), "prepares for checkpoints");
        async move {
            let (draft, path) = self.begin(deed.into(), site, Ok(())).await?;
            self.world.agree(deed.into(), site, Written::open(path.join("trial")).map(drop)).await?;
            drop(draft);
            Ok(())
        }
    }

    /// Saves these things as the next checkpoint. With an array or a group it first waits until the job is
    /// [quiet](World::quiet), so that no message is under way.
    #[track_caller]
    pub fn save(&self, mut state: State<'_>) -> impl Future<Output = Result<()>> {
        let (world, site, deed) = (&self.world, Location::caller(), format!("saves {state:?}"));
        async move {
            let ledger = self.settle(&state, site).await?;
            let ((draft, checkpoint), mut entries) =
                (self.begin(deed.clone(), site, self.check_list(&state)).await?, Vec::new());
            for (number, part) in state.0.iter_mut().enumerate() {
                let (key, place) =
                    (part.key(), Place { world, site, checkpoint: &checkpoint, ledger: &ledger, number });
                let own = part.save(place).await.map_err(|error| error.on_rank(world.node().home.rank.0));
                entries.push(Entry { key, contents: world.book(deed.clone(), site).merge(own, Contents::join).await? });
            }
            let publish =
                |draft: Draft| draft.publish(&Manifest::new(entries)).map_err(|cause| self.cannot("write", cause));
            world.agree(deed, site, draft.map_or(Ok(()), publish)).await
        }
    }

    /// Sets these things from the latest checkpoint. It gives false, and changes nothing, if there is none.
    ///
    /// The shapes and the checksums are checked first, and nothing has changed after an error of theirs. A damaged
    /// checkpoint is not passed over: the error says what to remove.
    #[track_caller]
    pub fn restore(&self, mut state: State<'_>) -> impl Future<Output = Result<bool>> {
        let (world, site, deed) = (&self.world, Location::caller(), format!("restores {state:?}"));
        async move {
            let found = self.check_list(&state).and_then(|()| if world.rank() == 0 { self.find() } else { Ok(None) });
            let Some((name, text)) = world.agree(deed.clone(), site, found).await? else { return Ok(false) };
            let (checkpoint, ledger) = (self.folder.join(name), self.settle(&state, site).await?);
            let place = |number| Place { world, site, checkpoint: &checkpoint, ledger: &ledger, number };
            let manifest = Manifest::parse(&checkpoint, &text)?;
            let entries = state.0.iter().enumerate().map(|(number, part)| {
                let (key, all) = (part.key(), &manifest.entries);
                let Some(Entry { contents, .. }) = all.iter().find(|entry| entry.key == key) else {
                    let others = Vec::from_iter(all.iter().map(|entry| entry.key.to_string())).join(", ");
                    return Err(error!(Mismatch, "{} has no {key}; it has {others}", checkpoint.display()));
                };
                part.check(place(number), contents).map(|()| contents)
            });
            let entries = entries.collect::<Result<Vec<_>>>();
            world.agree(deed.clone(), site, entries.as_ref().map(drop).map_err(Clone::clone)).await?;
            let entries = entries?;
            check(world, site, &checkpoint, &Vec::from_iter(entries.iter().flat_map(|entry| &entry.files))).await?;
            for (number, (part, contents)) in state.0.iter_mut().zip(entries).enumerate() {
                let (key, restored) = (part.key(), part.restore(place(number), contents).await);
                let named = |error: Error| error.and(format_args!(" (restoring {key} from {})", checkpoint.display()));
                world.agree(deed.clone(), site, restored.map_err(named)).await?;
            }
            Ok(true)
        }
    }

    fn cannot(&self, verb: &str, cause: std::io::Error) -> Error {
        error!(File, "cannot {verb} checkpoints in {}: {cause}", self.folder.display())
    }

    /// The latest one's name and manifest.
    fn find(&self) -> Result<Option<(String, String)>> {
        let name = latest(&self.folder).map_err(|cause| self.cannot("read", cause))?;
        name.map(|name| Manifest::read(&self.folder.join(&name)).map(|text| (name, text))).transpose()
    }

    fn check_list(&self, state: &State<'_>) -> Result<()> {
        let keys = Vec::from_iter(state.0.iter().map(|part| part.key()));
        if let Some(twice) = (0..keys.len()).find(|&place| keys[..place].contains(&keys[place])) {
            return Err(error!(Invalid, "{} is listed twice for a checkpoint", keys[twice]));
        }
        match state.0.iter().position(|part| !part.is_of(&self.world)) {
            Some(stranger) => Err(error!(Invalid, "{} is of another `World` than its checkpoints", keys[stranger])),
            None => Ok(()),
        }
    }

    /// Lets the messages of any actors arrive, and lists those actors.
    async fn settle(&self, state: &State<'_>, site: Site) -> Result<Ledger> {
        let ledger = Ledger::from_iter(state.0.iter().filter_map(|part| part.listed()));
        if !ledger.is_empty() {
            self.world.book("waits for quiet, for a checkpoint of actors".into(), site).quiet().await?;
        }
        Ok(ledger)
    }

    /// Rank 0 gets the draft, and all its path.
    async fn begin(&self, deed: String, site: Site, checked: Result<()>) -> Result<(Option<Draft>, PathBuf)> {
        let create = || Draft::create(&self.folder).map_err(|cause| self.cannot("write", cause));
        let draft = checked.and_then(|()| (self.world.rank() == 0).then(create).transpose());
        let name = draft.as_ref().map(|draft| draft.as_ref().map(Draft::name).unwrap_or_default());
        let name = self.world.agree(deed, site, name.map_err(Clone::clone)).await?;
        Ok((draft?, self.folder.join(name)))
    }
}
