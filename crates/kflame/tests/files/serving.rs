//! `view --serve`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::Folder;

#[test]
fn a_file_is_served_with_its_names_for_folded_text() {
    struct Serving(Child);
    impl Drop for Serving {
        fn drop(&mut self) {
            let _ = self.0.kill();
            let _ = self.0.wait();
        }
    }

    let folder = Folder::with(&[("a", "main;a\\x3bb 7\n")]);
    let mut command = folder.command("view a --serve 127.0.0.1:0");
    command.stdin(Stdio::null()).stdout(Stdio::null());
    let mut serving = Serving(command.spawn().unwrap());
    let mut lines = BufReader::new(serving.0.stderr.as_mut().unwrap()).lines();
    let url = lines.find_map(|line| Some(line.ok()?.split_once("http://")?.1.to_owned()));
    let (address, token) = url.as_ref().unwrap().split_once('/').unwrap();
    let get = |path: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        let request = format!("GET /{token}{path} HTTP/1.1\r\nHost: {address}\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).unwrap();
        answer
    };
    let text = |path| String::from_utf8_lossy(&get(path)).into_owned();
    assert!(text("").contains("<html"));
    let message = text("since/0/0/0");
    for part in [r#""totals":[7]"#, r#""a;b""#, r#""a\\x3bb""#] {
        assert!(message.contains(part), "{part} in {message}");
    }
    for query in ["", "?seconds=3600"] {
        let answer = get(&format!("debug/pprof/profile{query}"));
        let start = answer.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
        folder.write("scraped", &answer[start + 4..]);
        assert_eq!(folder.stdout("view scraped"), "main;a\\x3bb 7\n");
    }
}

#[test]
fn a_bad_token_file_or_source_tree_is_refused() {
    let spaced = "a secret that has spaces";
    let folder = Folder::with(&[("a", "f 1\n"), ("short", "secret"), ("spaced", spaced)]);
    for file in ["short", "spaced", "absent", "/dev/zero"] {
        let ran = folder.run(&format!("view a --serve --token-file {file}"));
        assert!(
            ran.code == 1 && ran.stderr.contains("cannot take a token"),
            "{ran:?}"
        );
        assert!(!ran.stderr.contains("secret"), "{ran:?}");
    }
    folder.assert_refused("view a --token-file short", 2, "--serve");
    folder.assert_refused("view a --source-tree absent", 2, "no such folder");
}
