//! Work that other threads, and destructors, leave for the rank's own thread.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::base::lock;

pub(crate) type Command<T> = Box<dyn FnOnce(&mut T) + Send>;

pub(crate) struct CommandQueue<T> {
    /// `None` once the rank has ended.
    commands: Mutex<Option<Vec<Command<T>>>>,
    has_any: AtomicBool,
}

impl<T> CommandQueue<T> {
    pub fn new() -> Self {
        Self { commands: Mutex::new(Some(Vec::new())), has_any: AtomicBool::new(false) }
    }

    pub fn push(&self, command: Command<T>) {
        if let Some(commands) = lock(&self.commands).as_mut() {
            commands.push(command);
            self.has_any.store(true, Ordering::SeqCst);
        }
    }

    #[inline]
    pub fn has_any(&self) -> bool {
        self.has_any.load(Ordering::SeqCst)
    }

    pub fn take(&self) -> Vec<Command<T>> {
        let mut commands = lock(&self.commands);
        self.has_any.store(false, Ordering::SeqCst);
        commands.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Drops the commands that have not run, and all later ones.
    pub fn close(&self) {
        let pending = lock(&self.commands).take();
        drop(pending);
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.commands).is_none()
    }
}
