//! Finds out which ranks share a host, and sets up their queues in shared memory.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bytemuck::Pod;

use super::communicator::MpiCommunicator;
use super::endpoint::is_cuda_aware;
use super::pieces::{PeerLocality, eager_pieces};
use super::shared_memory::SharedMemoryLinks;
use crate::base::{Rank, Result, fingerprint};
use crate::transport::host::{Host, HostPosition};
use crate::transport::queues::Queues;

/// How a rank reaches the others of its host.
#[derive(Default)]
pub(super) struct HostLinks {
    pub locality: PeerLocality,
    pub shared_memory: Option<SharedMemoryLinks>,
}

/// The ranks of one host, within a communicator.
struct HostRanks<'a> {
    communicator: &'a MpiCommunicator,
    /// `None` if the communicator has no other ranks.
    members: Option<&'a [Rank]>,
}

impl HostRanks<'_> {
    fn all_gather<T: Pod>(&self, own: T) -> Result<Vec<T>> {
        let all = self.communicator.all_gather(own)?;
        Ok(match self.members {
            Some(members) => members.iter().map(|rank| all[rank.0]).collect(),
            None => all,
        })
    }
}

/// The call is collective. After a loss all ranks pass the `known` ranks of their hosts, so that no communicator is
/// created. A launcher binds each rank to some cores, so the host's cores are the union of its ranks'.
pub(super) fn survey(
    job: &MpiCommunicator,
    known: Option<&[Rank]>,
    shares_memory: bool,
) -> Result<(Host, HostPosition, HostLinks)> {
    let (own, size) = job.position();
    let mut host = Host::detect();
    let split = known.is_none().then(|| job.split_by_host()).transpose()?;
    let local = HostRanks { communicator: split.as_ref().unwrap_or(job), members: known };
    let ranks = Vec::from_iter(local.all_gather(own.0)?.into_iter().map(Rank));
    let masks = local.all_gather(affinity())?;
    let view = view_of_gpus(own);
    let sharers = local.all_gather(view)?.into_iter().filter(|&theirs| theirs == view).count();
    let eager_pieces = local.all_gather(eager_pieces())?.into_iter().fold(u8::MAX, u8::min);
    let number = ranks.partition_point(|&rank| rank < own);
    let shared_memory = share_memory(&local, number, &ranks, shares_memory)?;
    split.into_iter().for_each(MpiCommunicator::free);

    let union = (0..masks[0].len()).map(|word| masks.iter().fold(0, |union, mask| union | mask[word]));
    let cores = union.map(|word| word.count_ones() as usize).sum::<usize>();
    host.cores = cores.max(host.cores).min(host.quota.unwrap_or(usize::MAX).max(1));
    host.ranks = ranks.len();
    let position = HostPosition { first: ranks[0], sharers, number };
    let locality = PeerLocality { has_all_ranks: ranks.len() == size, ranks, eager_pieces };
    Ok((host, position, HostLinks { locality, shared_memory }))
}

/// Sets up the queues in shared memory, collectively over the ranks of a host. The ranks get queues only if all of them
/// want them and can open them.
fn share_memory(host: &HostRanks, own: usize, ranks: &[Rank], is_wanted: bool) -> Result<Option<SharedMemoryLinks>> {
    let file = (own == 0 && ranks.len() > 1 && is_wanted).then(|| Queues::create(ranks.len()).ok()).flatten();
    let mut name = [0_u8; 64];
    let path = file.as_ref().map_or(&[][..], |file| file.path().as_os_str().as_bytes());
    name[..path.len()].copy_from_slice(path);
    let name = host.all_gather(name)?[0];
    let path = OsStr::from_bytes(name.split(|&byte| byte == 0).next().unwrap_or_default());
    let queues = is_wanted.then(|| Queues::open(path.as_ref(), own, ranks.len()).ok()).flatten();
    let holds_on_all = |holds: bool| host.all_gather(u8::from(holds)).map(|all| !all.contains(&0));
    let all_have_queues = holds_on_all(queues.is_some())?;
    let takes_regions = holds_on_all(!is_cuda_aware())?;
    // The file is unlinked here, and its memory is freed when the last rank unmaps it.
    Ok(queues.filter(|_| all_have_queues).map(|queues| SharedMemoryLinks::new(queues, ranks.to_vec(), takes_regions)))
}

/// Returns one bit for each core that this process may run on, or no bits if the system does not say.
fn affinity() -> [u64; 16] {
    #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
    let mut mask = [0; 16];
    #[cfg(target_os = "linux")]
    // SAFETY: the kernel writes at most the size given.
    unsafe {
        libc::sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr().cast())
    };
    mask
}

/// Returns a value that is equal for two processes of a host if they see the same GPUs. A launcher may show each rank
/// only its own.
fn view_of_gpus(rank: Rank) -> u64 {
    let variable = |name| std::env::var(name).ok();
    // With GPUs per task, Slurm may hide the other GPUs, so that every rank sees its own as number 0.
    let has_its_own = variable("SLURM_GPUS_PER_TASK").is_some()
        || variable("SLURM_TRES_PER_TASK").is_some_and(|resources| resources.contains("gpu"));
    fingerprint((variable("CUDA_VISIBLE_DEVICES"), has_its_own.then_some(rank)))
}
