//! The `accounts` example, as a service on the loopback interface, with SQLite and with a PostgreSQL server.

#[path = "../../examples/accounts/bank.rs"]
mod bank;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use ranktor::{Entities, MemoryStore};
use serde_json::{Value, json};

use crate::common::postgres::Server;
use crate::common::process::{finish, limited};
use crate::common::supervised::{Supervised, ranktor_run, signal};
use crate::common::{alone, assert_says, on};
use crate::program::{COMMAND, Desk, Layout, examples, layouts};

const PATIENCE: Duration = Duration::from_secs(60);
const KEYS: [&str; 6] = ["a", "A", "o%27hara%3B%20--", "%C3%BC%2F%E8%AA%9E", "nul%00one", "nul%00two"];

struct Service {
    process: Child,
    log: mpsc::Receiver<String>,
    address: String,
}

impl Service {
    fn start(desk: &Desk, layout: Layout, store: &str) -> Self {
        let mut command = desk.command(layout, &format!("accounts --serve 127.0.0.1:0 --store {store}"));
        let mut process = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let (sender, log) = mpsc::channel();
        std::thread::spawn(move || lines.for_each(|line| drop(sender.send(line))));
        let mut service = Self { process, log, address: String::new() };
        service.address = service.await_line("listening at http://");
        service
    }

    /// Returns the word after this text, in the next line of the log that has it.
    fn await_line(&self, start: &str) -> String {
        let mut others = Vec::new();
        for line in &self.log {
            match line.split_once(start) {
                Some((_, rest)) => return rest.split_whitespace().next().unwrap_or_default().into(),
                None => others.push(line),
            }
        }
        panic!("the service has ended: {others:?}")
    }

    fn ask(&self, path: &str, body: Option<&str>) -> (u16, String) {
        ask(&self.address, path, body).unwrap()
    }

    /// The signal goes to the child of `timeout`, which is the program or `mpirun`.
    fn signal(&self, name: &str) {
        assert!(
            Command::new("pkill")
                .args([&format!("-{name}"), "-P", &self.process.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
    }

    fn stop(mut self, signal: &str) {
        self.signal(signal);
        let status = self.process.wait().unwrap();
        assert!(status.success(), "{status}\n{}", Vec::from_iter(&self.log).join("\n"));
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            self.signal("TERM");
        }
    }
}

fn request(path: &str, body: Option<&str>) -> String {
    let method = if body.is_some() { "POST" } else { "GET" };
    let body = body.unwrap_or("");
    format!(
        "{method} {path} HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn answer(mut stream: TcpStream) -> Option<(u16, String)> {
    let mut text = String::new();
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    stream.read_to_string(&mut text).ok()?;
    Some((text.get(9..12)?.parse().ok()?, text.split_once("\r\n\r\n")?.1.into()))
}

fn ask(address: &str, path: &str, body: Option<&str>) -> Option<(u16, String)> {
    let mut stream = TcpStream::connect(address).ok()?;
    stream.write_all(request(path, body).as_bytes()).ok()?;
    answer(stream)
}

fn wait_until(what: &str, is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < PATIENCE, "{what} has not come");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Counts the deposits of 1 that were sent to each key, and those that were acknowledged.
#[derive(Default)]
struct Ledger([[AtomicU64; 2]; KEYS.len()]);

impl Ledger {
    /// Sends deposits to all keys at once, while `events` runs.
    fn during(&self, address: &str, events: impl FnOnce()) {
        let is_over = &AtomicBool::new(false);
        std::thread::scope(|scope| {
            let _ends = scopeguard::guard((), |()| is_over.store(true, SeqCst));
            for (key, [sent, acknowledged]) in KEYS.iter().zip(&self.0).cycle().take(2 * KEYS.len()) {
                scope.spawn(move || {
                    while !is_over.load(SeqCst) {
                        sent.fetch_add(1, SeqCst);
                        match ask(address, &format!("/accounts/{key}"), Some(r#"{"amount": 1}"#)) {
                            Some((200, _)) => drop(acknowledged.fetch_add(1, SeqCst)),
                            _ => std::thread::sleep(Duration::from_millis(50)),
                        }
                    }
                });
            }
            events();
        });
    }

    fn await_deposits(&self) {
        let before = self.0.each_ref().map(|[_, acknowledged]| acknowledged.load(SeqCst));
        wait_until("a run of deposits", || {
            self.0.iter().zip(before).all(|([_, now], before)| now.load(SeqCst) > before + 20)
        });
    }

    fn check(&self, address: &str) {
        for (key, counts) in KEYS.iter().zip(&self.0) {
            let [sent, acknowledged] = counts.each_ref().map(|count| count.load(SeqCst));
            let (_, body) = ask(address, &format!("/accounts/{key}"), None).unwrap();
            let balance = serde_json::from_str::<Value>(&body).unwrap()["balance"].as_u64().unwrap();
            assert!((acknowledged..=sent).contains(&balance), "{key}: {balance} is not in {acknowledged}..={sent}");
        }
    }
}

fn kill_and_restart(ledger: &Ledger, store: &str) {
    let desk = Desk::new();
    for ranks in [3, 1] {
        let service = Service::start(&desk, Layout::Threads(ranks), store);
        ledger.during(&service.address, || {
            ledger.await_deposits();
            service.signal("KILL");
        });
        { service }.process.wait().unwrap();
    }
    for layout in layouts(&[2]) {
        let service = Service::start(&desk, layout, store);
        ledger.check(&service.address);
        service.stop("USR1");
    }
}

#[test]
fn sqlite_loses_no_acknowledged_deposit_when_the_job_is_killed() {
    let _turn = alone();
    kill_and_restart(&Ledger::default(), "accounts.db");
}

#[test]
fn postgres_loses_no_acknowledged_deposit_when_it_or_the_job_is_killed() {
    let _turn = alone();
    let server = Server::new();
    let ledger = Ledger::default();
    let desk = Desk::new();
    let service = Service::start(&desk, layouts(&[3]).pop().unwrap(), &server.url());
    ledger.during(&service.address, || {
        for _ in 0..2 {
            ledger.await_deposits();
            server.crash();
            wait_until("the end of health", || service.ask("/healthz", None).0 == 503);
            let (status, body) = service.ask("/accounts/new", Some(r#"{"amount": 1}"#));
            assert!(status == 503 && body.contains("the server at") && !body.contains("secret"), "{status} {body}");
            server.start();
            wait_until("health", || service.ask("/healthz", None).0 == 200);
        }
        ledger.await_deposits();
    });
    ledger.check(&service.address);
    service.stop("USR1");
    kill_and_restart(&ledger, &server.url());
}

#[test]
fn a_bad_request_is_told_why_and_those_under_way_are_answered_after_a_signal() {
    let _turn = alone();
    let desk = Desk::new();
    let mut service = Service::start(&desk, Layout::Threads(2), "accounts.db");
    let long_key = format!("/accounts/{}", "k".repeat(1025));
    for (path, body, status, word) in [
        ("/accounts/a", r#"{"amount": 5}"#, 200, "5"),
        ("/accounts/a", r#"{"amount": -6}"#, 409, "overdraw"),
        ("/accounts/a", r#"{"amount": 9223372036854775807}"#, 409, "exceed"),
        ("/accounts/a", r#"{"amount": 1.5}"#, 422, "1.5"),
        ("/accounts/a", r#"{"amount": "#, 400, "EOF"),
        ("/accounts/%ff", r#"{"amount": 1}"#, 400, "UTF-8"),
        (&long_key, r#"{"amount": 1}"#, 400, "1024"),
    ] {
        let (got, text) = service.ask(path, Some(body));
        assert!(got == status && text.contains(word), "{body}: {got} {text}");
    }
    let (_, metrics) = service.ask("/metrics", None);
    assert_says(&metrics, &["ranktor_messages_handled_total", "ranktor_rank_up{rank=\"1\"} 1"]);
    desk.put("metrics", metrics);
    let checked = finish(limited("sh").args(["-c", r#"promtool check metrics <"$0""#]).arg(desk.path("metrics")));
    assert_eq!(checked.status, 0, "{checked}");

    let text = request("/accounts/a", Some(r#"{"amount": 2}"#));
    let (first, last) = text.as_bytes().split_at(text.len() - 3);
    let mut stream = TcpStream::connect(&service.address).unwrap();
    stream.write_all(first).unwrap();
    assert_eq!(service.ask("/healthz", None).0, 200);
    service.signal("TERM");
    service.await_line("draining");
    stream.write_all(last).unwrap();
    assert_eq!(answer(stream), Some((200, json!({ "balance": 7 }).to_string())));
    assert!(service.process.wait().unwrap().success());
}

#[test]
fn bad_values_are_named() {
    let desk = Desk::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    desk.put("notes.txt", "This is not a database, and it stays as it is.");
    desk.refuses(&format!("accounts --serve {taken} --store a.db"), &["cannot listen", &taken]);
    desk.refuses("accounts --store missing/a.db", &["missing/a.db"]);
    desk.refuses("accounts --store notes.txt", &["notes.txt", "not a database"]);
    desk.refuses(
        &format!("accounts --store postgres:///x?host={}", desk.path("none").display()),
        &["PostgreSQL", "none"],
    );
    assert_says(&std::fs::read_to_string(desk.path("notes.txt")).unwrap(), &["stays as it is"]);
}

#[test]
fn transfers_neither_make_nor_lose_money() {
    on(&[1, 3, 6]).seeds(40).passes(async |world| {
        let builder = Entities::builder("accounts", |_| bank::Account::default()).idle_after(Duration::from_millis(4));
        let [gained, paid] = bank::transfer(&world, &builder.store(MemoryStore::new()).build(&world)?).await?;
        assert_eq!(gained, paid);
        Ok(())
    });
}

#[test]
fn the_built_in_problem_runs_again_on_a_store_that_has_balances() {
    let desk = Desk::new();
    for layout in [Layout::Threads(3), Layout::Sim(5)] {
        let report = desk.json(layout, "accounts --store accounts.db");
        assert!(report["gained"] == report["paid"] && report["paid"] != 0, "{report}");
    }
}

#[test]
#[ignore = "needs ULFM"]
fn the_survivors_keep_serving_and_no_acknowledged_deposit_is_lost() {
    let desk = Desk::new();
    let _turn = alone();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut command = ranktor_run(COMMAND, "-n 4 --restarts 0", examples().join("accounts"));
    let mut job =
        Supervised::start(command.args(["--serve", &address, "--store", "bank.db"]).current_dir(desk.path("")));
    job.await_line("listening at");
    let ledger = Ledger::default();
    ledger.during(&address, || {
        for victim in [2, 0, 1] {
            ledger.await_deposits();
            signal(job.ranks()[victim], "KILL");
            job.await_line("listening at");
        }
        ledger.await_deposits();
    });
    ledger.check(&address);
    signal(job.id(), "TERM");
    assert_says(&job.finish(), &["status 0", "goes on with 1 of its 4 ranks", "the service has stopped"]);
}
