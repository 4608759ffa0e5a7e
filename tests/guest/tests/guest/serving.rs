//! `--serve`, on a real capture.

use std::io::{Read, Write};
use std::net::TcpStream;

use kflame_guest_tests::driver::{self, CHAIN, Driver};
use kflame_guest_tests::guest_only;
use kflame_guest_tests::kflame::Watcher;
use kflame_guest_tests::process::TIMEOUT;
use kflame_guest_tests::stacks::Stacks;
use serde_json::Value;

fn get(url: &str) -> Vec<u8> {
    let (address, path) = url["http://".len()..].split_once('/').unwrap();
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    write!(stream, "GET /{path} HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    let text = String::from_utf8_lossy(&response);
    assert!(text.starts_with("HTTP/1.1 200 "), "{text}");
    response[text.find("\r\n\r\n").unwrap() + 4..].to_vec()
}

/// Takes `length` bytes, and reads them as pairs of varints.
fn take_pairs(bytes: &mut &[u8], length: &Value) -> Vec<[usize; 2]> {
    let taken = bytes.split_off(..length.as_u64().unwrap() as usize);
    let varint = |it: &[u8]| (it.iter()).rfold(0, |high, low| high << 7 | usize::from(low & 0x7f));
    let numbers = taken.unwrap().split_inclusive(|&byte| byte < 0x80);
    Vec::from_iter(numbers.map(varint)).as_chunks().0.to_vec()
}

/// What a new page is told, by the layout in crates/views/src/web/message.rs.
fn served_stacks(url: &str) -> Stacks {
    let message = get(&format!("{url}since/0/0/0"));
    let (length, rest) = message.split_first_chunk().unwrap();
    let (header, mut rest) = rest.split_at(u32::from_le_bytes(*length) as usize);
    let header: Value = serde_json::from_slice(header).unwrap();

    // The first two nodes are the roots.
    let mut nodes = vec![Vec::new(); 2];
    for [back, frame] in take_pairs(&mut rest, &header["nodeBytes"]) {
        let label = header["frames"][frame][3].as_str().unwrap();
        nodes.push([&nodes[nodes.len() - back][..], &[label]].concat());
    }
    let mut gains = Vec::new();
    for slice in header["slices"].as_array().unwrap() {
        let mut node = 0;
        for [step, gain] in take_pairs(&mut rest, &slice["sent"][0]) {
            node += step;
            gains.push((nodes[node].join(";"), gain as u64));
        }
    }
    gains.into_iter().collect()
}

#[test]
fn a_page_is_served_the_exact_counts_while_the_capture_runs() {
    guest_only!();
    let driver = Driver::load();
    let mut watcher = Watcher::start("kft_leaf -n 5 --interval 100ms --serve");
    watcher.process.wait_until("it has printed its URL", |it| {
        it.read("stderr").is_some_and(|said| said.contains("/\n"))
    });
    let said = watcher.process.read("stderr").unwrap();
    let url = said.split_whitespace().find(|it| it.starts_with("http:"));
    let url = url.unwrap();
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");
    assert!(String::from_utf8(get(url)).unwrap().contains("<script"));

    let served = [(7, 7), (300, 307)].map(|(calls, total)| {
        driver.run(&format!("chain {calls}"));
        // Pages get each state before files do.
        watcher.wait_for_total(total);
        (served_stacks(url), driver::stacks(&[(CHAIN, total)]))
    });
    let report = watcher.stop();
    for (found, expected) in &served {
        report.assert_same(found, expected);
    }
}
