//! A small HTTP server that can be closed without losing a request: one thread and one GET for each connection.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// The most connections served at once. Further clients wait in the listen backlog.
const CONNECTIONS: usize = 256;
const LONGEST_QUEUE: usize = 1 << 16;
const LONGEST_HEAD: usize = 16 << 10;
/// How long a client may take to send its request.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(2);

pub struct Answer {
    pub status: u16,
    pub body: Value,
}

impl Answer {
    pub fn error(status: u16, cause: impl ToString) -> Self {
        Self { status, body: json!({ "error": cause.to_string() }) }
    }
}

pub struct Server {
    listener: TcpListener,
    pub address: SocketAddr,
    open: Arc<()>,
}

impl Server {
    pub fn bind(address: &str) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        Ok(Self { address: listener.local_addr()?, listener, open: Arc::new(()) })
    }

    /// Returns a guard whose drop closes the server.
    pub fn closer(&self) -> impl Sized + use<> {
        self.open.clone()
    }

    /// Serves until the server is closed, and then answers the clients that have already connected. Returns the number
    /// of requests answered.
    pub fn serve(self, answer: impl Fn(&str) -> Answer + Sync) -> io::Result<u64> {
        let answer = &answer;
        let busy = &AtomicUsize::new(0);
        let answered = &AtomicU64::new(0);
        std::thread::scope(move |threads| {
            let start = |stream: TcpStream| {
                busy.fetch_add(1, Ordering::Relaxed);
                threads.spawn(move || {
                    answered.fetch_add(converse(stream, answer).is_ok().into(), Ordering::Relaxed);
                    busy.fetch_sub(1, Ordering::Relaxed);
                });
            };
            while Arc::strong_count(&self.open) > 1 {
                match (busy.load(Ordering::Relaxed) < CONNECTIONS).then(|| self.listener.accept()) {
                    Some(Ok((stream, _))) => start(stream),
                    _ => std::thread::sleep(POLL),
                }
            }
            // The operating system has already accepted these connections. All are taken before any is answered, or a
            // client that reconnects at once could keep the server from closing.
            let is_more =
                |next: &io::Result<_>| !next.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock);
            let waiting: Vec<_> = self.listener.incoming().take_while(is_more).take(LONGEST_QUEUE).flatten().collect();
            drop(self.listener);
            waiting.into_iter().for_each(start);
        });
        Ok(answered.load(Ordering::Relaxed))
    }
}

fn converse(mut stream: TcpStream, answer: impl Fn(&str) -> Answer) -> io::Result<()> {
    stream.set_nonblocking(false)?;
    let Answer { status, body } = read_target(&stream)?.map_or_else(|refusal| refusal, |target| answer(&target));
    let body = format!("{body}\n");
    let head =
        format!("Content-Type: application/json\r\nContent-Length: {}\r\nAllow: GET\r\nConnection: close", body.len());
    stream.write_all(format!("HTTP/1.1 {status} \r\n{head}\r\n\r\n{body}").as_bytes())?;
    // Closing with bytes unread would reset the connection, and the client might lose its answer.
    if stream.shutdown(Shutdown::Write).is_ok() {
        let deadline = Instant::now() + PATIENCE / 10;
        while read_by(&stream, deadline, &mut [0; 4096]).is_ok() {}
    }
    Ok(())
}

fn read_by(mut stream: &TcpStream, deadline: Instant, bytes: &mut [u8]) -> io::Result<usize> {
    let left = deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::WouldBlock)?;
    stream.set_read_timeout(Some(left))?;
    Some(stream.read(bytes)?).filter(|&length| length > 0).ok_or(ErrorKind::UnexpectedEof.into())
}

/// Returns the path and the query of a GET, or the error response to any other request.
fn read_target(stream: &TcpStream) -> io::Result<Result<String, Answer>> {
    let mut head = vec![0; LONGEST_HEAD];
    let mut length = 0;
    let deadline = Instant::now() + PATIENCE;
    while length < LONGEST_HEAD {
        length += match read_by(stream, deadline, &mut head[length..]) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                return Ok(Err(Answer::error(408, format!("no whole request came in {PATIENCE:?}"))));
            }
            read => read?,
        };
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&head[..length]) {
            Ok(httparse::Status::Partial) => {}
            Ok(_) if request.method == Some("GET") => return Ok(Ok(request.path.unwrap_or_default().into())),
            Ok(_) => return Ok(Err(Answer::error(405, "only GET is served"))),
            Err(cause) => return Ok(Err(Answer::error(400, cause))),
        }
    }
    Ok(Err(Answer::error(431, format!("a request may take {LONGEST_HEAD} bytes"))))
}
