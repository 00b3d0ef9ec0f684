//! A PostgreSQL server of Debian's, on a socket in a folder of its own.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::process::{finish, limited};

pub struct Server(TempDir);

/// The server refuses to run as root.
fn as_owner(program: &Path) -> Command {
    if finish(limited("id").arg("-u")).stdout.trim() != "0" {
        return limited(program);
    }
    let mut command = limited("setpriv");
    command.args(["--reuid=postgres", "--regid=postgres", "--clear-groups"]).arg(program);
    command
}

fn program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").expect("Debian's postgresql is installed");
    let programs = versions.map(|version| version.unwrap().path().join("bin").join(name));
    programs.filter(|program| program.exists()).max().expect("Debian's postgresql is installed")
}

impl Server {
    /// The server acknowledges commits before they are on disk, unless a client asks for more.
    pub fn new() -> Self {
        let server = Self(tempfile::tempdir().unwrap());
        assert_eq!(finish(limited("chmod").arg("777").arg(server.0.path())).status, 0);
        server.run("initdb", &["--no-sync", "--auth=trust", "--username=ranktor"]);
        server.start();
        server
    }

    fn run(&self, name: &str, arguments: &[&str]) {
        let job = finish(as_owner(&program(name)).current_dir(self.0.path()).args(["-D", "data"]).args(arguments));
        assert_eq!(job.status, 0, "{job}\n{:?}", std::fs::read_to_string(self.0.path().join("log")));
    }

    pub fn start(&self) {
        let options = format!("-c listen_addresses= -c synchronous_commit=off -k {}", self.0.path().display());
        self.run("pg_ctl", &["start", "--wait", "-l", "log", "-o", &options]);
    }

    /// Ends all the server's processes at once, so that it has to recover as it next starts.
    pub fn crash(&self) {
        self.run("pg_ctl", &["stop", "--wait", "--mode=immediate"]);
    }

    pub fn url(&self) -> String {
        format!("postgres://ranktor:secret@/postgres?host={}", self.0.path().display())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.0.path().join("data/postmaster.pid").exists() {
            self.crash();
        }
    }
}
