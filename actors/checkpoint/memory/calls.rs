//! Saving into memory, and restoring from there. All async methods are collectives.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bytesize::ByteSize;

use super::directory::{self, Request, Role};
use super::inventory::Inventory;
use super::partners::partners;
use super::store::{Copies, Generation, Store};
use crate::actors::checkpoint::call::Call;
use crate::actors::checkpoint::files::{Checkpoint, FileExtents, Segments};
use crate::actors::checkpoint::manifest::{self, Manifest};
use crate::actors::checkpoint::state::State;
use crate::actors::io::Segment;
use crate::base::{Result, ensure, error, lock};
use crate::bridge::CommunicatorId;
use crate::rank::World;
use crate::remote::Combine;

/// The checkpoints of one name, as a handle and its clones see them.
#[derive(derive_more::Debug)]
#[debug("{name:?} in memory")]
pub(in crate::actors::checkpoint) struct Memory {
    name: String,
    store: Arc<Mutex<Store>>,
    partner: OnceCell<usize>,
}

impl Memory {
    pub fn new(world: &World, name: &str) -> Self {
        Self { name: name.into(), store: Store::of(world, name), partner: OnceCell::new() }
    }
}

#[derive(PartialEq, Eq)]
pub(in crate::actors::checkpoint) enum Restored {
    Yes,
    NeverSaved,
    /// Both copies of some share are lost.
    Lost,
}

/// Why shares are copied to partners.
#[derive(PartialEq, Eq)]
enum Cause {
    Save,
    Restore,
}

fn bytes_of(share: &Segments) -> u64 {
    share.values().flatten().map(Segment::len).sum::<usize>() as u64
}

pub(in crate::actors::checkpoint) struct InMemory<'a> {
    pub call: &'a Call<'a>,
    pub memory: &'a Memory,
}

impl InMemory<'_> {
    /// After a loss, the ranks of a split world would not be those that have its shares.
    pub fn check_world(&self) -> Result<()> {
        let is_whole = self.call.world.communicator().membership.communicator == CommunicatorId::JOB;
        ensure!(is_whole, Invalid, "checkpoints in memory belong to the whole job; use a `World` that is not split");
        Ok(())
    }

    /// Checks that this rank has room for what it holds and for `incoming` bytes more. A save also needs room for the
    /// next one, during which the rank has both.
    fn check_room(&self, generation: Generation, incoming: u64, cause: Cause) -> Result<()> {
        let limit = self.call.world.rank_state().handle.job.host_memory_limit();
        let checkpoints = &lock(&self.memory.store).checkpoints;
        let bytes = |copies: &Copies| copies.shares.values().map(bytes_of).sum::<u64>();
        let now = checkpoints.values().map(bytes).sum::<u64>() + incoming;
        let next = if cause == Cause::Save { 2 * (bytes(&checkpoints[&generation]) + incoming) } else { 0 };
        ensure!(
            now.max(next) <= limit,
            Memory,
            "rank {} needs {} for its shares of two checkpoints {:?} in memory, but its limit is {}; use more hosts, \
             or a folder alone",
            self.call.world.rank(),
            ByteSize(now.max(next)),
            self.memory.name,
            ByteSize(limit)
        );
        Ok(())
    }

    async fn partner(&self) -> Result<usize> {
        if let Some(&partner) = self.memory.partner.get() {
            return Ok(partner);
        }
        let world = self.call.world;
        let host = world.rank_state().handle.position_on_host().first.0;
        let hosts = self.call.reserve().reduce(Ok(vec![host]), Vec::combine).await?;
        let partners = hosts.map_or(Vec::new(), |hosts| partners(&hosts));
        let (_, partner) = self.call.reserve().exchange(Ok(partners.into_iter().enumerate())).await?[0];
        Ok(*self.memory.partner.get_or_init(|| partner))
    }

    pub async fn save(&self, state: &mut State<'_>) -> Result<()> {
        let Self { call, memory: Memory { name, store, .. } } = self;
        let generation = lock(store).next_generation(call.world.rank_state().handle.job.attempt.number);
        let begin =
            async |checked| call.agree(checked).await.map(|()| ((), Checkpoint::in_memory(name, Segments::new())));
        let ((), checkpoint, manifest) = call.write(state, begin).await?;
        let written = manifest.map_or(Ok(()), |manifest| checkpoint.write(manifest::NAME, manifest.text().as_bytes()));
        call.agree(written).await?;
        let share = checkpoint.into_segments();
        let rank = call.world.rank();
        let copies = Copies { size: call.world.size(), shares: BTreeMap::from([(rank, share)]) };
        lock(store).checkpoints.insert(generation, copies);
        let copied = self.copy_to_partner(generation, vec![rank], Cause::Save).await;
        copied.inspect_err(|_| drop(lock(store).checkpoints.remove(&generation)))
    }

    /// Gives this rank's partner a copy of the shares of these writers, and then drops all other checkpoints.
    async fn copy_to_partner(&self, generation: Generation, writers: Vec<usize>, cause: Cause) -> Result<()> {
        let store = &self.memory.store;
        let partner = self.partner().await?;
        let copy = |writer| (partner, (writer, lock(store).checkpoints[&generation].shares[&writer].clone()));
        let outgoing = Vec::from_iter(writers.into_iter().map(copy));
        let sizes = outgoing
            .iter()
            .filter(|_| partner != self.call.world.rank())
            .map(|(_, (_, share))| (partner, bytes_of(share)));
        let announced = self.call.reserve().exchange(Ok(sizes)).await?.into_iter().map(|(_, bytes)| bytes).sum();
        self.call.agree(self.check_room(generation, announced, cause)).await?;
        let incoming = self.call.reserve().exchange::<(usize, Segments)>(Ok(outgoing)).await?;
        if let Some(copies) = lock(store).checkpoints.get_mut(&generation) {
            copies.shares.extend(incoming.into_iter().map(|(_, share)| share));
        }
        self.call.agree(Ok(())).await?;
        lock(store).commit(generation);
        Ok(())
    }

    pub async fn restore(&self, state: &mut State<'_>) -> Result<Restored> {
        let Self { call, memory: Memory { name, store, .. } } = self;
        let own = Inventory::of(&lock(store), call.world.rank());
        let inventory = call.reserve().reduce(Ok(own), Inventory::join).await?;
        let (newest, served) = inventory.as_ref().and_then(Inventory::newest_whole).unzip();
        let (newest, committed) = call.agree(Ok((newest, inventory.and_then(|all| all.committed)))).await?;
        let Some(generation) = newest else {
            let store = &mut *lock(store);
            store.checkpoints.clear();
            store.committed = committed;
            return Ok(if committed.is_some() { Restored::Lost } else { Restored::NeverSaved });
        };
        let served = call.reserve().exchange(Ok(served.unwrap_or_default())).await?;
        let only_copies = served.iter().filter(|(_, share)| share.is_only_copy).map(|(_, share)| share.writer);
        self.copy_to_partner(generation, only_copies.collect(), Cause::Restore).await?;
        let served = Vec::from_iter(served.iter().map(|(_, share)| share.writer));
        let excerpt = call.distribute(served.contains(&0).then(|| self.manifest(generation)).transpose()).await?;
        let wanted = call.extents(state, &Checkpoint::in_memory(name, Segments::new()), &excerpt);
        let checkpoint = Checkpoint::in_memory(name, self.fetch(generation, &served, wanted).await?);
        call.verify(state, &checkpoint, &excerpt, async |_| Ok(())).await?;
        call.load(state, &checkpoint, &excerpt).await.map(|()| Restored::Yes)
    }

    /// Returns the manifest, which is in the share that rank 0 wrote. This rank must have that share.
    fn manifest(&self, generation: Generation) -> Result<Manifest> {
        let share = lock(&self.memory.store).checkpoints[&generation].shares[&0].clone();
        let mut text = vec![0; share[manifest::NAME].iter().map(Segment::len).sum()];
        let checkpoint = Checkpoint::in_memory(&self.memory.name, share);
        let file = manifest::File { name: manifest::NAME.into(), ..Default::default() };
        checkpoint.open(&file, 0)?.read_at(0, &mut text)?;
        Manifest::parse(&checkpoint, &String::from_utf8_lossy(&text))
    }

    /// Returns segments that have the wanted extents: those of this rank's own shares, and what it gets of the others.
    /// `served` has the writers of the shares that this rank serves.
    async fn fetch(&self, generation: Generation, served: &[usize], wanted: Vec<FileExtents>) -> Result<Segments> {
        let shares = lock(&self.memory.store).checkpoints[&generation].shares.clone();
        let ranks = self.call.world.size();
        let mut listings = Vec::new();
        for &writer in served {
            for (file, segments) in &shares[&writer] {
                let extents = segments.iter().flat_map(Segment::extents).copied();
                listings.extend(directory::listings(Role::Serves { writer }, file, extents, ranks));
            }
        }
        for (file, extents) in wanted {
            let role = Role::Wants { unless_of: shares.keys().copied().collect() };
            listings.extend(directory::listings(role, &file, extents, ranks));
        }
        let requests = directory::requests(&self.call.reserve().exchange(Ok(listings)).await?);
        let requests = self.call.reserve().exchange(Ok(requests)).await?.into_iter().map(|(_, request)| request);
        let answer = |(Request { asker, writer, file }, extents): (_, Vec<_>)| {
            let mut selected = Vec::new();
            for segment in &shares[&writer][&file] {
                let cannot = |cause| error!(Memory, "cannot copy {file} of {:?}: {cause}", self.memory);
                selected.extend(segment.select(&extents).map_err(cannot)?);
            }
            Ok((asker, (file, selected)))
        };
        let answers = directory::join(requests).into_iter().map(answer);
        let fetched = self.call.reserve().exchange(answers.collect::<Result<Vec<_>>>()).await?;
        let mut all = Segments::new();
        for (file, segments) in shares.into_values().flatten().chain(fetched.into_iter().map(|(_, answer)| answer)) {
            all.entry(file).or_default().extend(segments);
        }
        Ok(all)
    }
}
