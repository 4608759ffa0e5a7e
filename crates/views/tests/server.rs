//! The web server, as clients on loopback see it.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use kflame_profile::{Frame, Metric, Profile};
use kflame_views::web::{Run, Server};
use serde_json::Value;

struct Site {
    run: Run,
    server: Server,
    token: String,
    profile: Profile,
}

impl Site {
    fn new() -> Self {
        let run = Run::default();
        let server = Server::bind((Ipv4Addr::LOCALHOST, 0).into(), run.clone()).unwrap();
        let mut site = Self {
            run,
            token: server.url().split('/').nth(3).unwrap().into(),
            server,
            profile: Profile::new(vec![Metric::count("hits")]),
        };
        site.hit("first_function");
        site
    }

    fn hit(&mut self, function: &str) {
        let frame = self.profile.intern(Frame::kernel(function));
        let node = self.profile.stack(&[frame], false);
        self.profile.add(node, 0, 1);
        self.profile.duration += Duration::from_secs(1);
        self.run.publish(Arc::new(self.profile.clone()));
    }

    fn send(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.server.address()).unwrap();
        let request = request.replace("TOKEN", &self.token);
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    fn ask(&self, method_and_path: &str, host: &str) -> TcpStream {
        self.send(&format!(
            "{method_and_path} HTTP/1.1\r\nHost: {host}\r\n\r\n"
        ))
    }

    fn get(&self, path: &str) -> TcpStream {
        self.ask(&format!("GET {path}"), "localhost")
    }
}

/// The status and the body.
fn answer(mut stream: TcpStream) -> (u16, Vec<u8>) {
    let mut bytes = Vec::new();
    // A request that was not read to its end resets the connection after the answer.
    let _ = stream.read_to_end(&mut bytes);
    let end = bytes.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
    let status = str::from_utf8(&bytes[9..12]).unwrap().parse().unwrap();
    (status, bytes.split_off(end + 4))
}

fn header(stream: TcpStream) -> Value {
    let (_, body) = answer(stream);
    let (length, rest) = body.split_first_chunk().unwrap();
    serde_json::from_slice(&rest[..u32::from_le_bytes(*length) as usize]).unwrap()
}

#[test]
fn only_this_runs_whole_token_opens_anything() {
    let (site, other) = (Site::new(), Site::new());
    assert_eq!(site.token.len(), 32);
    for token in ["", &site.token[..31], "TOKEN0", &other.token] {
        for rest in ["", "/", "/since/0/0/0"] {
            assert_eq!(answer(site.get(&format!("/{token}{rest}"))).0, 403);
        }
    }
    assert_eq!(answer(site.get("/TOKEN/")).0, 200);
    assert_eq!(answer(site.get("/TOKEN/../Cargo.toml")).0, 404);
}

#[test]
fn a_foreign_host_name_is_refused_even_with_the_token() {
    let site = Site::new();
    let status = |host| answer(site.ask("GET /TOKEN/", host)).0;
    let ours = ["localhost:1", "LOCALHOST", "127.0.0.1:8080", "[::1]:80"];
    assert_eq!(ours.map(status), [200; 4]);
    let foreign = ["a.test", "localhost.test", "127.0.0.1.test:80", ""];
    assert_eq!(foreign.map(status), [403; 4]);
    assert_eq!(answer(site.send("GET /TOKEN/ HTTP/1.0\r\n\r\n")).0, 400);
    assert_eq!(status("localhost\r\nHost: a.test"), 400);
}

#[test]
fn it_is_read_only() {
    let site = Site::new();
    let ask = |method| answer(site.ask(&format!("{method} /TOKEN/"), "localhost"));
    let writes = ["POST", "PUT", "DELETE", "PATCH"];
    assert_eq!(writes.map(|method| ask(method).0), [405; 4]);
    assert_eq!(ask("HEAD"), (200, Vec::new()));
}

#[test]
fn odd_and_idle_clients_keep_no_page_out() {
    let site = Site::new();
    let _idle: Vec<_> = (0..100).map(|_| site.send("GET /")).collect();
    assert_eq!(answer(site.send("\x16\x03\x01\0\r\n\r\n")).0, 400);
    assert_eq!(answer(site.get(&"/long".repeat(8000))).0, 431);
    assert_eq!(answer(site.get("/TOKEN/since/-1/x")).0, 404);
    let beyond = format!("/TOKEN/since/0/{0}/{0}", usize::MAX);
    assert_eq!(answer(site.get(&beyond)).0, 200);

    let mut slow = site.send("GET /TOKEN/ HTTP/1.1\r\nHo");
    assert_eq!(answer(site.get("/TOKEN/")).0, 200);
    slow.write_all(b"st: localhost\r\n\r\n").unwrap();
    assert_eq!(answer(slow).0, 200);
}

#[test]
fn a_waiting_page_is_told_only_what_is_new() {
    let mut site = Site::new();
    let waiting = site.get("/TOKEN/since/1/3/1");
    site.hit("second_function");
    let news = header(waiting);
    assert_eq!(news["frames"].as_array().unwrap().len(), 1);
    assert_eq!(news["frames"][0][3], "second_function");
    assert!(news["slices"][0]["sent"].is_null() && news["slices"][1]["sent"].is_array());
}

#[test]
fn a_long_run_has_a_bounded_history_that_loses_nothing() {
    let mut site = Site::new();
    (1..2000).for_each(|_| site.hit("first_function"));
    let all = header(site.get("/TOKEN/since/0/0/0"));
    let slices = all["slices"].as_array().unwrap();
    let totals = slices.iter().map(|it| it["totals"][0].as_u64().unwrap());
    assert_eq!((slices.len(), totals.sum::<u64>()), (240, 2000));
}
