//! The address of `--serve`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// Only an address that is spelt out leaves loopback. Without a port, a free one is taken.
pub fn parse(text: &str) -> Result<SocketAddr, String> {
    let port = text.strip_prefix("localhost").unwrap_or(text);
    let port = match port.strip_prefix(':').unwrap_or(port) {
        "" => Ok(0),
        digits => digits.parse(),
    };
    let host = text.trim_start_matches('[').trim_end_matches(']');
    (port.ok().map(|port| SocketAddr::new(LOOPBACK, port)))
        .or_else(|| text.parse().ok())
        .or_else(|| Some(SocketAddr::new(host.parse().ok()?, 0)))
        .ok_or_else(|| {
            "it is no port or address, such as 8080 or 0.0.0.0:8080\n  \
             if it was not meant for --serve, put --serve after it"
                .into()
        })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_spelt_out_address_leaves_loopback() {
        for (text, expected) in [
            ("8080", "127.0.0.1:8080"),
            (":8080", "127.0.0.1:8080"),
            ("localhost", "127.0.0.1:0"),
            ("localhost:81", "127.0.0.1:81"),
            ("0.0.0.0:81", "0.0.0.0:81"),
            ("[::1]:81", "[::1]:81"),
            ("::1", "[::1]:0"),
        ] {
            assert_eq!(super::parse(text).unwrap().to_string(), expected);
        }
        for text in ["run.pb.gz", "65536", "example.org:80"] {
            assert!(super::parse(text).is_err(), "{text}");
        }
    }
}
