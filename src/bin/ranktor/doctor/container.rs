//! Detects container limits that harm a job, and says which setting lifts each.

use bytesize::ByteSize;
use ranktor::{BoxError, TransportKind, World};

/// The space in `/dev/shm` that each rank of a host needs. Open MPI 5 takes 16 MiB.
const SHARED_MEMORY: u64 = 24 << 20;

/// With one of these settings, Open MPI 4 or 5 copies large messages without `process_vm_readv`.
const WITHOUT_COPIES: [(&str, &[&str]); 2] =
    [("OMPI_MCA_btl_vader_single_copy_mechanism", &["none", "emulated"]), ("OMPI_MCA_smsc", &["^cma"])];

/// A byte that another rank tries to read from this process.
static PROBE_BYTE: u8 = 1;

fn small_shared_memory(ranks: usize) -> Option<String> {
    if !cfg!(target_os = "linux") {
        return None;
    }
    let stats = nix::sys::statvfs::statvfs("/dev/shm").ok()?;
    let free = stats.blocks_available() as u64 * stats.fragment_size() as u64;
    let wanted = SHARED_MEMORY * ranks as u64;
    (free < wanted).then(|| {
        format!(
            "/dev/shm has {} free, and {ranks} MPI ranks want {}; set `--shm-size 1g` in Docker, `shm_size` in Compose, \
             or in Kubernetes mount an `emptyDir` with `medium: Memory` there",
            ByteSize(free),
            ByteSize(wanted)
        )
    })
}

#[cfg(target_os = "linux")]
fn forbidden_copies(process: u32, address: usize) -> Option<String> {
    use nix::errno::Errno;
    use nix::sys::uio::{RemoteIoVec, process_vm_readv};

    let process = nix::unistd::Pid::from_raw(process as i32);
    let from = [RemoteIoVec { base: address, len: 1 }];
    let cause = process_vm_readv(process, &mut [std::io::IoSliceMut::new(&mut [0])], &from).err()?;
    [Errno::EPERM, Errno::ENOSYS, Errno::EACCES].contains(&cause).then(|| {
        format!(
            "one rank may not read another's memory (process_vm_readv: {}), which MPI does for large messages; allow \
             that with `--cap-add SYS_PTRACE` or in the seccomp profile, or set {}=none ({}=^cma for Open MPI 5)",
            cause.desc(),
            WITHOUT_COPIES[0].0,
            WITHOUT_COPIES[1].0
        )
    })
}

#[cfg(not(target_os = "linux"))]
fn forbidden_copies(_: u32, _: usize) -> Option<String> {
    None
}

/// Returns the findings of all hosts, and the number of hosts. The call is collective.
pub async fn findings(world: &World) -> Result<(Vec<String>, usize), BoxError> {
    let host = world.host();
    let all = world.all_gather((host.name.clone(), std::process::id(), &raw const PROBE_BYTE as usize)).await?;
    let here = Vec::from_iter((0..world.size()).filter(|&rank| all[rank].0 == host.name));
    let mut found = Vec::new();
    let is_reporter = here[0] == world.rank();
    if is_reporter && world.transport() != TransportKind::Sim {
        found.extend(host.quota.filter(|&quota| quota < host.ranks).map(|quota| {
            format!(
                "its CPU quota covers {quota} of its {0} ranks, so they will be throttled; set `--cpus {0}` in \
                 Docker, `cpus` in Compose or `limits.cpu` in Kubernetes, or start fewer ranks",
                host.ranks
            )
        }));
    }
    if is_reporter && host.ranks > 1 && world.transport() != TransportKind::Sim {
        found.extend(small_shared_memory(host.ranks));
        let is_set =
            |&(name, values): &(&str, &[&str])| std::env::var(name).is_ok_and(|value| values.contains(&&*value));
        let (_, process, address) = all[here[here.len() - 1]];
        found.extend(forbidden_copies(process, address).filter(|_| !WITHOUT_COPIES.iter().any(is_set)));
    }
    let own = is_reporter.then(|| Vec::from_iter(found.iter().map(|text| format!("host {}: {text}", host.name))));
    let hosts = Vec::from_iter(world.all_gather(own).await?.into_iter().flatten());
    Ok((hosts.concat(), hosts.len()))
}
