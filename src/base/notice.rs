//! What a job tells `ranktor run`, which cannot tell a loss from an error by a launcher's status alone.
//!
//! A notice is a line on standard error, since every launcher passes that on from every host. `ranktor run` asks for
//! notices through a variable, and removes them from the output.

use std::io::Write;

#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "mpi"), expect(dead_code))]
pub(crate) enum Notice {
    /// All ranks have joined a job that a signal would kill. Only rank 0 sends this notice and the next two.
    Started,
    /// All ranks have joined a job that a signal asks to stop.
    Listening,
    Ended,
    /// The job ends for an error of the program's own.
    Failed,
    /// A process has crashed, and the others may take that for a loss.
    Crashed,
    /// The job ends for a loss that it cannot survive.
    Lost,
}

impl Notice {
    pub fn is_wanted() -> bool {
        std::env::var_os("RANKTOR_NOTICES").is_some()
    }

    pub fn line(self) -> &'static str {
        match self {
            Self::Started => "\x1eranktor started\n",
            Self::Listening => "\x1eranktor listening\n",
            Self::Ended => "\x1eranktor ended\n",
            Self::Failed => "\x1eranktor failed\n",
            Self::Crashed => "\x1eranktor crashed\n",
            Self::Lost => "\x1eranktor lost\n",
        }
    }

    pub fn send(self) {
        if Self::is_wanted() {
            let _nowhere_else_to_say_it = std::io::stderr().write_all(self.line().as_bytes());
        }
    }
}
