//! ParaView's `.pvd` file, which lists the frames of a time series. The frames of `run.pvd` lie beside it, and are
//! named `run-000000.vti` and so on, or `run-000000.vtp` for particles.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::reader::cannot;
use crate::base::{AtomicFile, BoxError, Result, Site};
use crate::rank::World;

/// A larger list is refused. This is room for about a million frames.
const MOST_BYTES: u64 = 100 << 20;

struct TimeSeries {
    path: PathBuf,
    /// The extension of the frames.
    extension: &'static str,
    /// The time of each frame, in rising order.
    times: Vec<f64>,
}

fn frame_name(series: &Path, number: usize, extension: &str) -> String {
    format!("{}-{number:06}.{extension}", series.file_stem().unwrap_or_default().to_string_lossy())
}

/// Has all ranks `write` the next frame of a series, and then lists it. `ready` says whether this rank can write.
pub(super) async fn add_frame(
    (world, site): (&World, Site),
    (path, extension): (&Path, &'static str),
    time: f64,
    ready: Result<()>,
    write: impl AsyncFnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let action = format!("adds the time {time:?} to {path:?}");
    world.agree(action.clone(), site, ready).await?;
    let series = (world.rank() == 0).then(|| TimeSeries::resume(path, extension, time)).transpose();
    let number = series.as_ref().map(|series| series.as_ref().map_or(0, |series| series.times.len()));
    let number = world.agree(action.clone(), site, number.map_err(Clone::clone)).await?;
    write(&path.with_file_name(frame_name(path, number, extension))).await?;
    world.agree(action, site, series?.map_or(Ok(()), |series| series.append(time))).await
}

impl TimeSeries {
    /// Opens a series to go on at this time, or starts one. Frames from that time on are taken off the list, since a
    /// run that has restarted from a checkpoint writes them again.
    fn resume(path: &Path, extension: &'static str, time: f64) -> Result<Self> {
        let advice = "it is not a series that ranktor has written, so remove it or choose another name";
        let mut times = match std::fs::metadata(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(cause) => return Err(cannot("write", path, cause)),
            Ok(file) if file.len() > MOST_BYTES => return Err(cannot("write", path, "it is larger than 100 MiB")),
            Ok(_) => {
                read_times(path, extension).map_err(|cause| cannot("write", path, format!("{cause}; {advice}")))?
            }
        };
        let listed = times.len();
        times.retain(|&earlier| earlier < time);
        let series = Self { path: path.into(), extension, times };
        // The next frame replaces the file of a listed one, which must not be shown at its old time.
        if series.times.len() < listed {
            series.write()?;
        }
        Ok(series)
    }

    /// Lists the next frame, once its file is whole.
    fn append(mut self, time: f64) -> Result<()> {
        self.times.push(time);
        self.write()
    }

    fn write(&self) -> Result<()> {
        let mut text =
            String::from("<?xml version=\"1.0\"?>\n<VTKFile type=\"Collection\" version=\"1.0\">\n  <Collection>\n");
        for (number, time) in self.times.iter().enumerate() {
            let name = quick_xml::escape::escape(frame_name(&self.path, number, self.extension));
            text += &format!("    <DataSet timestep=\"{time:?}\" file=\"{name}\"/>\n");
        }
        text += "  </Collection>\n</VTKFile>\n";
        let written = AtomicFile::create(&self.path)
            .and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.commit()));
        written.map_err(|cause| cannot("write", &self.path, cause))
    }
}

fn read_times(path: &Path, extension: &str) -> Result<Vec<f64>, BoxError> {
    let text = std::fs::read_to_string(path)?;
    let mut reader = Reader::from_str(&text);
    let attribute = |element: &BytesStart, name| -> Result<String, BoxError> {
        Ok(element.try_get_attribute(name)?.ok_or(format!("a frame has no `{name}`"))?.unescape_value()?.into())
    };
    let mut times = Vec::new();
    let mut is_whole = text.trim().is_empty();
    loop {
        match reader.read_event()? {
            Event::Start(element) | Event::Empty(element) if element.name().as_ref() == b"DataSet" => {
                let file = attribute(&element, "file")?;
                let time: f64 = attribute(&element, "timestep")?.trim().parse()?;
                if file != frame_name(path, times.len(), extension) || !time.is_finite() || times.last() >= Some(&time)
                {
                    return Err(format!("its frame {} is {file:?} at the time {time}", times.len()).into());
                }
                times.push(time);
            }
            Event::End(element) if element.name().as_ref() == b"Collection" => is_whole = true,
            Event::Eof if is_whole => return Ok(times),
            Event::Eof => return Err("it has no whole `Collection`".into()),
            _ => {}
        }
    }
}
