//! The web server, as clients on loopback see it.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use kflame_profile::{Frame, Metric, Profile};
use kflame_views::web::{Run, Server, Token};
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

    fn hit(&mut self, function: &str) -> Arc<Profile> {
        let frame = self.profile.intern(Frame::kernel(function));
        let node = self.profile.stack(&[frame], false);
        self.profile.add(node, 0, 1);
        self.profile.duration += Duration::from_secs(1);
        let published = Arc::new(self.profile.clone());
        self.run.publish(Arc::clone(&published));
        published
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

fn read_pprof(bytes: &[u8]) -> Profile {
    kflame_formats::read(bytes).unwrap().profile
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
fn a_bearer_of_the_token_may_use_any_host_name() {
    let site = Site::new();
    let status = |header: &str| {
        let host = format!("node7.example\r\n{header}");
        answer(site.ask("GET /debug/pprof/profile", &host)).0
    };
    let right = [
        "Authorization: Bearer TOKEN",
        "authorization: bearer  TOKEN",
    ];
    assert_eq!(right.map(status), [200; 2]);
    let wrong = [
        "Authorization: Bearer TOKEN0",
        "Authorization: Bearer ",
        "Authorization: Basic TOKEN",
        "Cookie: Bearer TOKEN",
    ];
    assert_eq!(wrong.map(status), [403; 4]);
    assert_eq!(answer(site.get("/debug/pprof/profile")).0, 403);
}

#[test]
fn a_token_from_a_file_is_not_in_the_url() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    writeln!(file, "0123456789abcdef").unwrap();
    let (address, token) = ((Ipv4Addr::LOCALHOST, 0).into(), Token::read(file.path()));
    let server = Server::with_token(address, Run::default(), token.unwrap()).unwrap();
    assert!(server.url().ends_with("/TOKEN/"));
    let site = Site {
        server,
        token: "0123456789abcdef".into(),
        ..Site::new()
    };
    assert_eq!(answer(site.get("/TOKEN/")).0, 200);
}

#[test]
fn windows_hold_what_happened_in_them_even_if_the_run_ends() {
    let mut site = Site::new();
    site.profile.add_metric(Metric::count("open"));
    let node = site.profile.stacks(0).next().unwrap().0;
    let (asker, asked) = mpsc::channel();
    site.run.refresh_by(move || _ = asker.send(()));
    let begin = |site: &mut Site, open| {
        let scraper = site.get("/TOKEN/debug/pprof/profile?gc=1&seconds=3600");
        asked.recv().unwrap();
        site.profile.set(node, 1, open);
        let start = site.hit("later");
        // The window has begun once the scrape holds its start, beside this test and the run.
        while Arc::strong_count(&start) < 3 {
            std::thread::sleep(Duration::from_millis(1));
        }
        scraper
    };
    let scrapers: Vec<_> = (0..7).map(|index| begin(&mut site, 20 - index)).collect();
    let quitter = begin(&mut site, 5);
    let one_more = |site: &Site| site.get("/TOKEN/debug/pprof/profile?seconds=1");
    assert_eq!(answer(one_more(&site)).0, 429);
    quitter.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(answer(quitter).0, 408);
    let last = begin(&mut site, 3);

    site.run.end(Arc::new(site.profile.clone()));
    for (scraper, hits) in scrapers
        .into_iter()
        .chain([last])
        .zip([8, 7, 6, 5, 4, 3, 2, 0])
    {
        let window = read_pprof(&answer(scraper).1);
        assert_eq!((window.total(0), window.duration.as_secs()), (hits, hits));
        assert_eq!(window.total(1), 3);
    }
    assert_eq!(answer(one_more(&site)).0, 503);
    for seconds in ["0", "-1", "1.5", "", "3601"] {
        let path = format!("/TOKEN/debug/pprof/profile?seconds={seconds}");
        assert_eq!(answer(site.get(&path)).0, 400);
    }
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
    (1..2000).for_each(|_| _ = site.hit("first_function"));
    let all = header(site.get("/TOKEN/since/0/0/0"));
    let slices = all["slices"].as_array().unwrap();
    let totals = slices.iter().map(|it| it["totals"][0].as_u64().unwrap());
    assert_eq!((slices.len(), totals.sum::<u64>()), (240, 2000));
}
