//! Merges the ranks' reports, one at a time, into the trace file and the summary table.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::recorder::{Recording, SPAN_LIMIT, SpanTotal};
use super::stats::Stats;
use super::traffic::Traffic;
use super::wait::list_ranks;
use crate::base::{AtomicFile, Error, Rank, Result, error, print_diagnostic, warn};

/// A rank's recording, in a form that can be sent to another process.
#[derive(Serialize, Deserialize)]
pub(crate) struct RankReport {
    rank: Rank,
    totals: Vec<SpanTotal>,
    traffic: Traffic,
    is_cut_short: bool,
    /// The events are already JSON text, so they are sent separately.
    #[serde(skip)]
    pub events: Vec<u8>,
}

impl From<Recording> for RankReport {
    fn from(mut recording: Recording) -> Self {
        let events = recording.events();
        let is_cut_short = recording.spans.len() == SPAN_LIMIT;
        Self { rank: recording.rank, totals: recording.totals, traffic: recording.traffic, is_cut_short, events }
    }
}

pub(crate) struct ReportWriter {
    trace: Option<(PathBuf, io::Result<BufWriter<AtomicFile>>)>,
    stats: Option<Stats>,
    cut_short: Vec<Rank>,
    is_first: bool,
}

fn cannot_write(path: &Path, cause: io::Error) -> Error {
    error!(File, "cannot write the trace {} (RANKTOR_TRACE): {cause}", path.display())
}

impl ReportWriter {
    /// Call this before the job starts, so that an unwritable trace file is noticed early.
    pub fn new(trace: Option<&Path>, stats: bool) -> Result<Self> {
        let create = |path: &Path| {
            let file = AtomicFile::create(path).map_err(|cause| cannot_write(path, cause))?;
            Ok::<_, crate::Error>((path.to_owned(), Ok(BufWriter::new(file))))
        };
        let trace = trace.map(create).transpose()?;
        let mut writer = Self { trace, stats: stats.then(Stats::default), cut_short: Vec::new(), is_first: true };
        writer.write(b"{\"traceEvents\": [\n");
        Ok(writer)
    }

    /// Keeps the first failure for `finish`, since other ranks may still be waiting to send their reports.
    fn write(&mut self, text: &[u8]) {
        if let Some((_, outcome)) = &mut self.trace
            && let Ok(file) = outcome
            && let Err(cause) = file.write_all(text)
        {
            *outcome = Err(cause);
        }
    }

    pub fn add(&mut self, report: RankReport) {
        if !std::mem::take(&mut self.is_first) {
            self.write(b",\n");
        }
        self.write(&report.events);
        self.cut_short.extend(report.is_cut_short.then_some(report.rank));
        if let Some(stats) = &mut self.stats {
            stats.add(report.rank, report.totals, report.traffic);
        }
    }

    pub fn finish(mut self) -> Result<()> {
        self.write(b"\n]}\n");
        self.stats.into_iter().for_each(print_diagnostic);
        if !self.cut_short.is_empty() {
            let ranks = list_ranks(&self.cut_short);
            warn(format_args!("the trace has only the first {SPAN_LIMIT} spans of {ranks}; trace a shorter run"));
        }
        let Some((path, file)) = self.trace else { return Ok(()) };
        file.and_then(|file| file.into_inner()?.commit()).map_err(|cause| cannot_write(&path, cause))
    }
}
