//! Passes a job's standard output on, for a launcher that has to write it to a pipe.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;

pub struct Output {
    is_writing: Arc<AtomicBool>,
    copier: JoinHandle<io::Result<()>>,
}

impl Output {
    pub fn read(source: impl Read + Send + 'static) -> Self {
        let is_writing = Arc::new(AtomicBool::new(false));
        let shared = is_writing.clone();
        Self { is_writing, copier: std::thread::spawn(move || copy(source, &shared)) }
    }

    pub fn has_ended(&self) -> bool {
        self.copier.is_finished()
    }

    /// Whether text is on its way to the reader of standard output, who may be slow.
    pub fn is_writing(&self) -> bool {
        self.is_writing.load(Relaxed) && !self.has_ended()
    }
}

fn copy(source: impl Read, is_writing: &AtomicBool) -> io::Result<()> {
    let mut source = BufReader::new(source);
    let mut target = io::stdout();
    while !source.fill_buf()?.is_empty() {
        is_writing.store(true, Relaxed);
        target.write_all(source.buffer())?;
        target.flush()?;
        is_writing.store(false, Relaxed);
        source.consume(source.buffer().len());
    }
    Ok(())
}
