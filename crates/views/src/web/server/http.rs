//! As much of HTTP as a page and a scraper need.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

/// Browsers send the cookies of every other program on localhost too.
const LONGEST_HEAD: usize = 32 << 10;
const MOST_HEADERS: usize = 64;
const TIME_TO_ASK: Duration = Duration::from_secs(5);
const LONGEST_STALL: Duration = Duration::from_secs(10);

pub struct Request {
    pub is_head: bool,
    pub host: String,
    pub path: String,
    pub bearer: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Refusal {
    Malformed,
    Token,
    Host,
    NotFound,
    Method,
    TooSlow,
    TooLarge,
    Seconds,
    Busy,
    NoWindow,
}

pub struct Response {
    status: &'static str,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Request {
    pub fn read(mut stream: &TcpStream) -> Result<Self, Refusal> {
        let deadline = Instant::now() + TIME_TO_ASK;
        let (mut head, mut filled) = (vec![0; LONGEST_HEAD], 0);
        while filled < head.len() {
            // A time-out of zero is an error, as it should be here.
            let left = deadline.saturating_duration_since(Instant::now());
            let limited = stream.set_read_timeout(Some(left));
            match limited.and_then(|()| stream.read(&mut head[filled..])) {
                Ok(0) => return Err(Refusal::Malformed),
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(_) => return Err(Refusal::TooSlow),
            }
            if let Some(request) = Self::parse(&head[..filled])? {
                return Ok(request);
            }
        }
        Err(Refusal::TooLarge)
    }

    fn parse(head: &[u8]) -> Result<Option<Self>, Refusal> {
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(head) {
            Ok(httparse::Status::Complete(_)) => {}
            Ok(httparse::Status::Partial) => return Ok(None),
            Err(httparse::Error::TooManyHeaders) => return Err(Refusal::TooLarge),
            Err(_) => return Err(Refusal::Malformed),
        }
        let is_head = match request.method {
            Some("GET") => false,
            Some("HEAD") => true,
            _ => return Err(Refusal::Method),
        };
        let mut hosts = (request.headers.iter()).filter(|it| it.name.eq_ignore_ascii_case("host"));
        let (Some(host), None) = (hosts.next(), hosts.next()) else {
            return Err(Refusal::Malformed);
        };
        let bearer = request.headers.iter().find_map(|header| {
            let (scheme, token) = str::from_utf8(header.value).ok()?.split_once(' ')?;
            let is_ours = header.name.eq_ignore_ascii_case("authorization")
                && scheme.eq_ignore_ascii_case("bearer");
            is_ours.then(|| token.trim().into())
        });
        Ok(Some(Self {
            is_head,
            bearer,
            host: String::from_utf8_lossy(host.value).into_owned(),
            path: request.path.unwrap_or_default().into(),
        }))
    }
}

impl Response {
    pub fn page(html: String) -> Self {
        Self {
            content_type: "text/html; charset=utf-8",
            ..Self::data(html.into())
        }
    }

    pub fn data(body: Vec<u8>) -> Self {
        Self {
            status: "200 OK",
            content_type: "application/octet-stream",
            body,
        }
    }

    pub fn write(&self, mut stream: &TcpStream, nonce: &str, with_body: bool) -> io::Result<()> {
        // With `X-Go-Pprof`, `go tool pprof` shows the reason for a refusal.
        let head = format!(
            "HTTP/1.1 {}\r\n\
             Content-Type: {}\r\n\
             Content-Length: {}\r\n\
             Connection: close\r\n\
             Allow: GET, HEAD\r\n\
             X-Go-Pprof: 1\r\n\
             Cache-Control: no-store\r\n\
             Referrer-Policy: no-referrer\r\n\
             X-Content-Type-Options: nosniff\r\n\
             Cross-Origin-Resource-Policy: same-origin\r\n\
             Content-Security-Policy: default-src 'none'; script-src 'nonce-{nonce}'; \
             style-src 'unsafe-inline'; img-src data:; connect-src 'self'; base-uri 'none'; \
             form-action 'none'; frame-ancestors 'none'\r\n\r\n",
            self.status,
            self.content_type,
            self.body.len(),
        );
        stream.set_write_timeout(Some(LONGEST_STALL))?;
        stream.set_nodelay(true)?;
        stream.write_all(head.as_bytes())?;
        stream.write_all(if with_body { &self.body } else { &[] })
    }
}

impl From<Refusal> for Response {
    fn from(refusal: Refusal) -> Self {
        let (status, reason) = match refusal {
            Refusal::Malformed => ("400 Bad Request", "the request is not well formed"),
            Refusal::Token => (
                "403 Forbidden",
                "the token is missing or wrong; open the whole URL that this run printed, \
                 or send the token as `Authorization: Bearer TOKEN`",
            ),
            Refusal::Host => (
                "403 Forbidden",
                "this is not a name of the machine; use localhost or its IP address",
            ),
            Refusal::NotFound => ("404 Not Found", "there is no such page"),
            Refusal::Method => ("405 Method Not Allowed", "this server is read-only"),
            Refusal::TooSlow => ("408 Request Timeout", "the request took too long"),
            Refusal::Seconds => (
                "400 Bad Request",
                "seconds must be a whole number from 1 to 3600",
            ),
            Refusal::Busy => (
                "429 Too Many Requests",
                "8 profiles are being scraped already; try again later",
            ),
            Refusal::NoWindow => (
                "503 Service Unavailable",
                "the run is not counting, or began anew; try again later",
            ),
            Refusal::TooLarge => (
                "431 Request Header Fields Too Large",
                "the request's headers are too large",
            ),
        };
        Self {
            status,
            content_type: "text/plain; charset=utf-8",
            body: format!("kflame: {reason}\n").into(),
        }
    }
}
