//! The `primes` example, once and as a service on the loopback interface.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::common::{alone, assert_says};
use crate::program::{Desk, Layout, layouts};

#[test]
fn counts_are_right_wherever_the_chunks_meet() {
    let desk = Desk::new();
    for (below, chunks, primes) in
        [(0, 1, 0), (2, 5, 0), (3, 1, 1), (26, 100, 9), (122, 7, 30), (2_000_000, 3, 148_933)]
    {
        let report = desk.json(Layout::Threads(2), &format!("primes --below {below} --chunks {chunks}"));
        assert!(report["primes"] == primes && report["restarts"] == 0, "below {below}: {report}");
    }
}

#[test]
fn a_worker_that_panics_is_restarted_and_no_chunk_is_lost() {
    for layout in layouts(&[1, 3]).into_iter().chain([Layout::Sim(50)]) {
        let report = Desk::new().json(layout, "primes --below 1000000 --chunks 40 --panic-on 39");
        assert!(report["primes"] == 78_498 && report["restarts"] == 1, "{report}");
    }
}

#[test]
fn without_supervision_the_panic_ends_the_job() {
    for layout in layouts(&[3]) {
        let job = Desk::new().run(layout, "primes --below 100000 --panic-on 17 --supervise off");
        assert_eq!(job.status, 1, "{job}");
        assert_says(&job.stderr, &["rank ", "`Worker`, handling `CountPrimes`"]);
    }
}

#[test]
fn bad_values_are_named() {
    let desk = Desk::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    desk.refuses("primes --chunks 8 --panic-on 8", &["--panic-on 8", "0 to 7"]);
    desk.refuses("primes --below 10000000000000", &["10000000000000"]);
    desk.refuses(&format!("primes --serve {taken}"), &["cannot listen", &taken]);
}

struct Service {
    process: Child,
    log: Lines<BufReader<ChildStderr>>,
    address: String,
}

impl Service {
    fn start(layout: Layout) -> Self {
        let mut command = Desk::new().command(layout, "primes --serve 127.0.0.1:0 --panic-on 3 --json");
        command.current_dir(".").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let log = BufReader::new(process.stderr.take().unwrap()).lines();
        let mut service = Self { process, log, address: String::new() };
        service.address = service.await_line("listening at http://");
        service
    }

    /// Gives the rest of it.
    fn await_line(&mut self, start: &str) -> String {
        self.log.find_map(|line| line.unwrap().strip_prefix(start).map(String::from)).expect("the service has ended")
    }

    fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    }

    fn ask(&self, target: &str) -> TcpStream {
        self.send(&format!("GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n"))
    }

    /// The signal goes to the child of `timeout`, which is the program or `mpirun`.
    fn signal(&self, name: &str) {
        let own = self.process.id();
        let child = std::fs::read_to_string(format!("/proc/{own}/task/{own}/children")).unwrap();
        assert!(
            Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, child.trim()]).status().unwrap().success()
        );
    }

    fn report(mut self) -> Value {
        let report = serde_json::from_reader(self.process.stdout.take().unwrap()).unwrap();
        assert!(self.process.wait().unwrap().success());
        report
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            self.signal("TERM");
        }
    }
}

fn answer(mut stream: TcpStream) -> (u16, Value) {
    let mut text = String::new();
    stream.set_read_timeout(Some(Duration::from_secs(100))).unwrap();
    stream.read_to_string(&mut text).unwrap();
    (text[9..12].parse().unwrap(), serde_json::from_str(text.split_once("\r\n\r\n").unwrap().1).unwrap())
}

#[test]
fn the_service_answers_every_accepted_request_before_it_ends() {
    let _turn = alone();
    for layout in layouts(&[3]) {
        let mut service = Service::start(layout);
        assert_eq!(answer(service.ask("/count?below=1000")), (200, json!({ "below": 1000, "primes": 168 })));
        let status = json!({ "workers": 3, "restarts": 1, "counts_running": 0, "counts_finished": 1 });
        assert_eq!(answer(service.ask("/status")), (200, status));

        let mut slow_to_ask = service.send("GET /count?below=100 HT");
        let under_way: Vec<_> = (0..20).map(|_| service.ask("/count?below=1000000")).collect();
        // mpirun follows SIGTERM with SIGKILL, and passes SIGUSR1 on as it is.
        service.signal(if matches!(layout, Layout::Threads(_)) { "TERM" } else { "USR1" });
        service.await_line("draining");
        slow_to_ask.write_all(b"TP/1.0\r\n\r\n").unwrap();
        assert_eq!(answer(slow_to_ask).1["primes"], 25);
        under_way.into_iter().for_each(|stream| assert_eq!(answer(stream).1["primes"], 78_498));
        let report = service.report();
        assert!(report["requests"] == 23 && report["restarts"] == 1, "{report}");
    }
}

#[test]
fn a_bad_request_is_told_why_and_the_service_goes_on() {
    let _turn = alone();
    let service = Service::start(Layout::Threads(2));
    let endless = format!("GET /{} HTTP/1.1\r\n\r\n", "x".repeat(20_000));
    for (stream, status, word) in [
        (service.ask("/count"), 400, "`below`"),
        (service.ask("/count?below=1&below=2"), 400, "once"),
        (service.ask("/count?below=-\"1"), 400, "-\\\"1"),
        (service.ask("/count?below=1000000000001"), 400, "up to 1000000000000"),
        (service.ask("/counts"), 404, "/counts"),
        (service.send("POST /count HTTP/1.1\r\nContent-Length: 1\r\n\r\nx"), 405, "GET"),
        (service.send("\0\u{ff}\r\n\r\n"), 400, "invalid"),
        (service.send(&endless), 431, "16384"),
    ] {
        let (got, body) = answer(stream);
        assert!(got == status && body["error"].as_str().unwrap().contains(word), "{got} {body}");
    }
    drop(service.ask("/count?below=1000"));
    assert_eq!(answer(service.ask("/count?x=1&below=10")).1["primes"], 4);
    service.signal("INT");
    assert_eq!(service.report()["restarts"], 1);
}
