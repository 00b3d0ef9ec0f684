//! Settings: what the builder says, else what the environment says, else the default.

use std::fmt::{self, Display};

use bytesize::ByteSize;

use super::{Builder, Simd};
use crate::error::{Result, error};

/// The most ranks that can be threads.
const THREAD_LIMIT: usize = 4096;

const QUEUE_LIMIT: u64 = 1 << 30;

/// What carries the messages between ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TransportKind {
    /// Ranks are threads of this process.
    Threads,
    /// Ranks are the processes of an MPI job. This needs the `mpi` feature.
    Mpi,
}

/// The value of `RANKTOR_TRANSPORT` that chooses it.
impl Display for TransportKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Threads => "threads",
            Self::Mpi => "mpi",
        })
    }
}

/// Reads a variable; an empty one is as good as none.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?;
    Some(value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub ranks: Option<usize>,
    pub transport: Option<TransportKind>,
    pub queue_limit: u64,
    pub memory_limit: Option<u64>,
    pub simd: Simd,
}

impl Settings {
    pub(super) fn resolve(builder: &Builder, environment: Environment) -> Result<Self> {
        let source = Source(environment);
        let bytes = |text: &str| text.parse::<ByteSize>().ok().map(|size| size.0);
        let size = "a size such as 500MB or 2GiB";
        let ranks = source.read(builder.ranks, "RANKTOR_RANKS", "a whole number", |text| text.parse().ok())?;
        if let Some(ranks) = ranks.filter(|ranks| !(1..=THREAD_LIMIT).contains(ranks)) {
            return Err(error!(Launch, "cannot start {ranks} ranks as threads; choose from 1 to {THREAD_LIMIT}"));
        }
        let supported = Simd::supported();
        let simd = source.choose(builder.simd, "RANKTOR_SIMD", &Simd::ALL)?.unwrap_or(supported[supported.len() - 1]);
        if !simd.is_supported() {
            return Err(error!(Launch, "this processor has no {simd}; it has {}", list(&supported)));
        }
        source.choose(None, "RANKTOR_DEVICE", &["host"])?;
        let transports = [TransportKind::Threads, TransportKind::Mpi];
        Ok(Self {
            ranks,
            transport: source.choose(builder.transport, "RANKTOR_TRANSPORT", &transports)?,
            queue_limit: source.read(builder.queue_limit, "RANKTOR_QUEUE_LIMIT", size, bytes)?.unwrap_or(QUEUE_LIMIT),
            memory_limit: source.read(builder.memory_limit, "RANKTOR_MEMORY_LIMIT", size, bytes)?,
            simd,
        })
    }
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

    fn choose<T: Copy + Display>(&self, set: Option<T>, name: &str, choices: &[T]) -> Result<Option<T>> {
        let find = |text: &str| choices.iter().copied().find(|choice| choice.to_string().eq_ignore_ascii_case(text));
        self.read(set, name, &format!("auto, {}", list(choices)), find)
    }
}

fn list(items: &[impl Display]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Runtime;

    fn resolve(builder: Builder, name: &str, value: &str) -> Result<Settings> {
        Settings::resolve(&builder, &|asked| (asked == name).then(|| value.to_owned()))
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
    }

    #[test]
    fn a_bad_value_is_named() {
        for (name, value) in [
            ("RANKTOR_RANKS", "many"),
            ("RANKTOR_RANKS", "0"),
            ("RANKTOR_RANKS", "100000"),
            ("RANKTOR_TRANSPORT", "pigeon"),
            ("RANKTOR_QUEUE_LIMIT", "-1"),
            ("RANKTOR_DEVICE", "cuda"),
            ("RANKTOR_SIMD", if cfg!(target_arch = "aarch64") { "avx2" } else { "neon" }),
        ] {
            let error = resolve(Runtime::builder(), name, value).unwrap_err();
            assert!(error.to_string().contains(value), "{error}");
        }
    }
}
