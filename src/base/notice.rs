//! What a job tells `ranktor run`, which cannot tell a loss from an error by a launcher's status alone.
//!
//! A notice is a line on standard error, since every launcher passes that on from every host. `ranktor run` asks for
//! notices through a variable, and removes them from the output.

use std::io::Write;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Notice {
    /// All ranks have joined a job that a signal would kill.
    Started,
    /// All ranks have joined a job that a signal asks to stop.
    Listening,
    Ended,
    /// The job ends for an error of the program's own.
    Failed,
    /// The job ends for a loss that it cannot survive.
    #[cfg_attr(not(feature = "mpi"), expect(dead_code))]
    Lost,
}

impl Notice {
    pub fn send(self) {
        if std::env::var_os("RANKTOR_NOTICES").is_some() {
            let _nowhere_else_to_say_it = std::io::stderr().write_all(format!("\x1eranktor {self:?}\n").as_bytes());
        }
    }
}
