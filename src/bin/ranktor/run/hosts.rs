//! The hosts of `--hosts`: which of them answer, and noticing that one is lost.
//!
//! A launcher may wait for a silent host for hours. So each host has an ssh session of its own, which ends when the
//! host stops answering.

use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use ranktor::BoxError;

use super::flags::RunFlags;
use super::job::detach;
use super::say;

/// The part of `--host-timeout` that is left for ending the job, in seconds.
const END_SECONDS: u32 = 5;

/// A launcher may notice a loss this much sooner than the host's own session.
const LAG: Duration = Duration::from_secs(1);

struct Host {
    name: String,
    address: String,
    /// The host's ranks in the job that runs.
    ranks: Range<usize>,
    session: Option<Session>,
}

struct Session(Child);

impl Drop for Session {
    fn drop(&mut self) {
        let _it_has_ended = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Hosts {
    all: Vec<Host>,
    slots: usize,
    timeout: u32,
}

impl Host {
    fn ssh(&self, options: &[&str], remote: &[&str]) -> Result<Session, BoxError> {
        let mut command = Command::new("ssh");
        command.args(["-oBatchMode=yes", "-oConnectTimeout=5", "-oServerAliveInterval=1"]).args(options);
        command
            .arg("--")
            .arg(&self.address)
            .args(remote)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(Session(detach(&mut command).spawn().map_err(|cause| format!("cannot start ssh: {cause}"))?))
    }
}

impl Hosts {
    pub fn new(flags: &RunFlags, wanted: Option<usize>) -> Result<Self, BoxError> {
        let mut all = Vec::new();
        for host in &flags.hosts {
            let (name, address) = host.split_once('=').unwrap_or((host, host));
            let address = address.trim();
            let is_plain = |symbol: char| symbol.is_ascii_alphanumeric() || "._-@".contains(symbol);
            if !address.starts_with(|symbol: char| symbol.is_ascii_alphanumeric()) || !address.chars().all(is_plain) {
                return Err(format!("--hosts has {host:?}, which is no host's name or IPv4 address").into());
            }
            all.push(Host { name: name.trim().into(), address: address.into(), ranks: 0..0, session: None });
        }
        let even = wanted.map_or(1, |ranks| ranks.div_ceil(all.len().max(1)));
        Ok(Self { all, slots: flags.slots.map_or(even, |slots| slots as usize), timeout: flags.host_timeout })
    }

    /// Finds out which hosts answer, and returns how many ranks to start. At the first start, all must answer.
    pub fn connect(&mut self, wanted: Option<usize>, is_restart: bool) -> Result<Option<usize>, BoxError> {
        if self.all.is_empty() {
            return Ok(wanted);
        }
        let silence = format!("-oServerAliveCountMax={}", self.timeout - END_SECONDS);
        let probes = self.all.iter().map(|host| host.ssh(&[&silence], &["true"])).collect::<Result<Vec<_>, _>>()?;
        let mut placed = 0;
        for (host, mut probe) in self.all.iter_mut().zip(probes) {
            let answers = probe.0.wait()?.success();
            if !answers && !is_restart {
                return Err(format!("{} does not answer; `ssh {} true` must work", host.name, host.address).into());
            }
            let end = if answers { wanted.unwrap_or(usize::MAX).min(placed + self.slots) } else { placed };
            host.ranks = std::mem::replace(&mut placed, end)..end;
            host.session = (!host.ranks.is_empty()).then(|| host.ssh(&["-N", &silence], &[])).transpose()?;
        }
        match wanted {
            _ if placed == 0 => Err("none of the hosts answers".into()),
            Some(wanted) if placed < wanted && !is_restart => {
                Err(format!("the hosts have {placed} slots, which are too few for {wanted} ranks").into())
            }
            _ => Ok(Some(placed)),
        }
    }

    /// Returns the address of each host that has ranks, and their number.
    pub fn slots(&self) -> Vec<(String, usize)> {
        self.all
            .iter()
            .filter(|host| !host.ranks.is_empty())
            .map(|host| (host.address.clone(), host.ranks.len()))
            .collect()
    }

    /// Names the hosts that were lost since the last call, and returns whether there are any.
    pub fn report_losses(&mut self) -> bool {
        let mut has_lost = false;
        for host in &mut self.all {
            if host.session.take_if(|session| !matches!(session.0.try_wait(), Ok(None))).is_some() {
                let [first, last] = [host.ranks.start, host.ranks.end - 1];
                let ranks = if first == last { format!("rank {first}") } else { format!("ranks {first} to {last}") };
                say(format_args!("{} ({ranks}) has ended or cannot be reached", host.name));
                has_lost = true;
            }
        }
        has_lost
    }

    /// Like [`Self::report_losses`], once the job has ended.
    pub fn report_late_losses(&mut self) -> bool {
        if !self.all.is_empty() {
            std::thread::sleep(LAG);
        }
        self.report_losses()
    }
}
