//! What ranktor says to the person who runs a program.

use std::fmt::Display;
use std::io::Write;

use tracing::subscriber::NoSubscriber;

/// Prints a line to standard error in one write, so that a launcher cannot interleave it with other output.
pub(crate) fn print_diagnostic(text: impl Display) {
    let _nowhere_else_to_say_it = std::io::stderr().write_all(format!("ranktor: {text}\n").as_bytes());
}

/// Passes a warning to the program's `tracing` subscriber, or prints it if there is none.
pub(crate) fn warn(text: impl Display) {
    match tracing::dispatcher::get_default(|dispatch| dispatch.is::<NoSubscriber>()) {
        true => print_diagnostic(format_args!("warning: {text}")),
        false => tracing::warn!(target: "ranktor", "{text}"),
    }
}
