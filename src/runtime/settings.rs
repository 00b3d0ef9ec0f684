//! Resolves the settings. The builder takes precedence over the environment, and the environment over the default.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use itertools::Itertools;

use super::builder::Choices;
use crate::base::{Result, ensure, error};
use crate::observe::Watchdog;
use crate::rank::{Cache, DeviceKind, Loss, Settings, SimSettings, Simd, TransportKind};

/// The maximum number of ranks that run as threads.
const THREAD_LIMIT: usize = 4096;
const SIMULATED_LIMIT: usize = 100_000;

const QUEUE_LIMIT: u64 = 1 << 30;
const STALL_WARNING: Duration = Duration::from_secs(30);
/// This leaves time for a last checkpoint, even one that waits long for its actors.
const STOP_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const DELAY: RangeInclusive<Duration> = Duration::from_micros(1)..=Duration::from_millis(1);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Reads an environment variable. An empty variable counts as unset.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?;
    Some(value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

impl SimSettings {
    fn resolve(chosen: &Choices, source: &Source) -> Result<Self> {
        let wanted = "ranks and times, such as 3@0ms..20ms,any@50ms";
        let losses = |text: &str| text.split(',').map(loss).collect();
        let losses = source.read(chosen.losses.clone(), "RANKTOR_LOSE", wanted, losses)?.unwrap_or_default();
        let delay =
            source.read(chosen.delay.clone(), "RANKTOR_DELAY", "times, such as 1us..1ms", times)?.unwrap_or(DELAY);
        let send_time = source.read(chosen.send_time, "RANKTOR_SEND_TIME", "a time, such as 500ns", time)?;
        let sending = send_time.map(|time| time..=time);
        let ranges = std::iter::once(&delay).chain(&sending).chain(losses.iter().map(|loss| &loss.times));
        if let Some(range) = { ranges }.find(|range| range.is_empty() || *range.end() > 365 * DAY) {
            return Err(error!(Launch, "the simulator cannot draw from {range:?}; times must rise, to a year at most"));
        }
        Ok(Self {
            seed: source.read(chosen.seed, "RANKTOR_SEED", "a whole number", |text| text.parse().ok())?,
            time_limit: source.limit(chosen.time_limit, "RANKTOR_TIME_LIMIT", chosen.is_sweep.then_some(DAY))?,
            delay,
            send_time,
            losses,
        })
    }
}

impl Settings {
    pub(super) fn resolve(chosen: &Choices, environment: Environment) -> Result<Self> {
        let source = Source(environment);
        let ranks = source.read(chosen.ranks, "RANKTOR_RANKS", "a whole number", |text| text.parse().ok())?;
        let transports = [TransportKind::Threads, TransportKind::Mpi, TransportKind::Sim];
        let transport = source.choose(chosen.transport, "RANKTOR_TRANSPORT", &transports)?;
        let (way, most) = match transport {
            Some(TransportKind::Sim) => ("in the simulator", SIMULATED_LIMIT),
            _ => ("as threads", THREAD_LIMIT),
        };
        if let Some(ranks) = ranks.filter(|ranks| !(1..=most).contains(ranks)) {
            return Err(error!(Launch, "cannot start {ranks} ranks {way}; choose from 1 to {most}"));
        }
        let supported = Simd::supported();
        let simd = source.choose(chosen.simd, "RANKTOR_SIMD", &Simd::ALL)?.unwrap_or(supported[supported.len() - 1]);
        ensure!(simd.is_supported(), Launch, "this processor has no {simd}; it has {}", supported.iter().format(", "));
        let on_or_off = |set, name| source.read(set, name, "on or off", switch);
        let warning = (!chosen.is_sweep).then_some(STALL_WARNING);
        Ok(Self {
            ranks,
            transport,
            queue_limit: source.size(chosen.queue_limit, "RANKTOR_QUEUE_LIMIT")?.unwrap_or(QUEUE_LIMIT),
            memory_limit: source.size(chosen.memory_limit, "RANKTOR_MEMORY_LIMIT")?,
            simd,
            device: source.choose(chosen.device, "RANKTOR_DEVICE", &[DeviceKind::Host, DeviceKind::Cuda])?,
            gpu_direct: on_or_off(chosen.gpu_direct, "RANKTOR_GPU_DIRECT")?,
            shared_memory: on_or_off(chosen.shared_memory, "RANKTOR_SHARED_MEMORY")?.unwrap_or(true),
            cache: Cache::new(source.size(chosen.cache_size, "RANKTOR_CACHE_SIZE")?),
            communicator: chosen.communicator,
            trace: source.read(chosen.trace.clone(), "RANKTOR_TRACE", "a file's name, such as trace.json", file)?,
            stats: source.read(chosen.stats, "RANKTOR_STATS", "1 or 0", switch)?.unwrap_or(false),
            watchdog: Watchdog {
                warning: source.limit(chosen.stall_warning, "RANKTOR_STALL_WARNING", warning)?,
                timeout: source.limit(chosen.stall_timeout, "RANKTOR_STALL_TIMEOUT", None)?,
                stop_timeout: source.limit(chosen.stop_timeout, "RANKTOR_STOP_TIMEOUT", Some(STOP_TIMEOUT))?,
            },
            survives: chosen.survives,
            is_restarted: on_or_off(None, "RANKTOR_RESTARTED")?.unwrap_or(false),
            is_child: false,
            is_sweep: chosen.is_sweep,
            sim: SimSettings::resolve(chosen, &source)?,
        })
    }
}

fn switch(text: &str) -> Option<bool> {
    match &*text.to_lowercase() {
        "1" | "on" | "yes" | "true" => Some(true),
        "0" | "off" | "no" | "false" => Some(false),
        _ => None,
    }
}

/// Parses a file name. A value such as `1` or `off` is refused, since it was meant as a switch.
fn file(text: &str) -> Option<PathBuf> {
    switch(text).is_none().then(|| text.into())
}

/// Parses a duration. A bare number is seconds. Case is ignored, or `5M` would mean months.
fn time(text: &str) -> Option<Duration> {
    match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text.to_lowercase().trim()).ok(),
    }
}

/// Parses a range such as `1us..1ms`, or a single duration.
fn times(text: &str) -> Option<RangeInclusive<Duration>> {
    let (least, most) = text.split_once("..").unwrap_or((text, text));
    Some(time(least)?..=time(most.trim_start_matches('='))?)
}

/// Parses a loss such as `3@5ms..20ms` or `any@1s`.
fn loss(text: &str) -> Option<Loss> {
    let (rank, at) = text.split_once('@')?;
    let rank = if rank.trim().eq_ignore_ascii_case("any") { None } else { Some(rank.trim().parse().ok()?) };
    Some(Loss { rank, times: times(at)? })
}

struct Source<'a>(Environment<'a>);

impl Source<'_> {
    fn read<T>(
        &self,
        set: Option<T>,
        name: &str,
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        match (self.0)(name).filter(|text| set.is_none() && !text.eq_ignore_ascii_case("auto")) {
            Some(text) => parse(&text).map(Some).ok_or_else(|| error!(Launch, "{name} is {text:?}; it takes {wanted}")),
            None => Ok(set),
        }
    }

    fn size(&self, set: Option<u64>, name: &str) -> Result<Option<u64>> {
        self.read(set, name, "a size such as 500MB or 2GiB", |text| text.parse().ok().map(|ByteSize(bytes)| bytes))
    }

    /// Reads a time limit, which `off` or 0 disables.
    fn limit(&self, set: Option<Option<Duration>>, name: &str, default: Option<Duration>) -> Result<Option<Duration>> {
        let parse = |text: &str| time(text).map(Some).or((switch(text) == Some(false)).then_some(None));
        let limit = self.read(set, name, "a time such as 30s or 5min, or off", parse)?;
        Ok(limit.unwrap_or(default).filter(|time| !time.is_zero()))
    }

    fn choose<T: Copy + Display>(&self, set: Option<T>, name: &str, choices: &[T]) -> Result<Option<T>> {
        let find = |text: &str| choices.iter().copied().find(|choice| choice.to_string().eq_ignore_ascii_case(text));
        self.read(set, name, &format!("auto, {}", choices.iter().format(", ")), find)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Runtime, RuntimeBuilder};

    fn resolve(builder: RuntimeBuilder, name: &str, value: &str) -> Result<Settings> {
        Settings::resolve(&builder.chosen, &|asked| (asked == name).then(|| value.to_owned()))
    }

    #[test]
    fn the_builder_wins_over_the_environment() {
        assert_eq!(resolve(Runtime::builder(), "RANKTOR_RANKS", "3").unwrap().ranks, Some(3));
        assert_eq!(resolve(Runtime::builder().ranks(5), "RANKTOR_RANKS", "3").unwrap().ranks, Some(5));
    }

    #[test]
    fn values_are_read_as_people_write_them() {
        let settings = |name, value| resolve(Runtime::builder(), name, value).unwrap();
        assert_eq!(settings("RANKTOR_TRANSPORT", "MPI").transport, Some(TransportKind::Mpi));
        assert_eq!(settings("RANKTOR_TRANSPORT", "Auto").transport, None);
        assert_eq!(settings("RANKTOR_QUEUE_LIMIT", "1.5 gib").queue_limit, 3 << 29);
        assert_eq!(settings("RANKTOR_MEMORY_LIMIT", "2000").memory_limit, Some(2000));
        for text in ["90", "90s", "1min 30s", "1.5M", "90000 ms"] {
            let timeout = settings("RANKTOR_STALL_TIMEOUT", text).watchdog.timeout;
            assert_eq!(timeout, Some(Duration::from_secs(90)), "{text}");
        }
        for text in ["Off", "0"] {
            assert_eq!(settings("RANKTOR_STALL_WARNING", text).watchdog.warning, None);
        }
        assert!(settings("RANKTOR_STATS", "Yes").stats && !settings("RANKTOR_STATS", "0").stats);
        let ms = Duration::from_millis;
        assert_eq!(settings("RANKTOR_TIME_LIMIT", "3s").sim.time_limit, Some(ms(3000)));
        assert_eq!(settings("RANKTOR_SEND_TIME", "1ms").sim.send_time, Some(ms(1)));
        assert_eq!(settings("RANKTOR_CACHE_SIZE", "2 MiB").cache.for_tiles, 2 << 20);
        assert!(!settings("RANKTOR_SHARED_MEMORY", "Off").shared_memory);
        assert_eq!(settings("RANKTOR_DELAY", "2ms").sim.delay, ms(2)..=ms(2));
        let losses = [Loss { rank: Some(3), times: ms(0)..=ms(20) }, Loss { rank: None, times: ms(5)..=ms(5) }];
        assert_eq!(settings("RANKTOR_LOSE", "3 @ 0 ..= 20ms, Any@5ms").sim.losses, losses);
    }

    #[test]
    fn a_bad_value_is_named() {
        for (name, value) in [
            ("RANKTOR_RANKS", "many"),
            ("RANKTOR_RANKS", "0"),
            ("RANKTOR_RANKS", "100000"),
            ("RANKTOR_TRANSPORT", "pigeon"),
            ("RANKTOR_QUEUE_LIMIT", "-1"),
            ("RANKTOR_DEVICE", "abacus"),
            ("RANKTOR_SEED", "-1"),
            ("RANKTOR_STATS", "2"),
            ("RANKTOR_TRACE", "1"),
            ("RANKTOR_STALL_TIMEOUT", "-5"),
            ("RANKTOR_DELAY", "soon"),
            ("RANKTOR_DELAY", "2ms..=1ms"),
            ("RANKTOR_LOSE", "3"),
            ("RANKTOR_LOSE", "3@1ms;4@2ms"),
            ("RANKTOR_SIMD", if cfg!(target_arch = "aarch64") { "avx2" } else { "neon" }),
        ] {
            let error = resolve(Runtime::builder(), name, value).unwrap_err();
            assert!(error.to_string().contains(value), "{error}");
        }
    }
}
