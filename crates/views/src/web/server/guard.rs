//! Who may read: those who have the token, and call this machine by one of its own names.

use std::fs::File;
use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;

use subtle::ConstantTimeEq;

use super::http::{Refusal, Request};

const TOKEN_LENGTHS: std::ops::RangeInclusive<usize> = 16..=256;

pub struct Token {
    text: String,
    is_from_file: bool,
}

impl Token {
    pub fn random() -> io::Result<Self> {
        let (text, is_from_file) = (secret()?, false);
        Ok(Self { text, is_from_file })
    }

    /// No error quotes the file.
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)?.take(4096).read_to_end(&mut bytes)?;
        let bytes = bytes.trim_ascii();
        let fits_url = |byte: &u8| byte.is_ascii_alphanumeric() || b"-._~+=".contains(byte);
        if !TOKEN_LENGTHS.contains(&bytes.len()) || !bytes.iter().all(fits_url) {
            let (least, most) = TOKEN_LENGTHS.into_inner();
            return Err(io::Error::other(format!(
                "a token is one line of {least} to {most} letters, digits or -._~+="
            )));
        }
        let (text, is_from_file) = (String::from_utf8_lossy(bytes).into(), true);
        Ok(Self { text, is_from_file })
    }

    fn is(&self, text: &str) -> bool {
        text.as_bytes().ct_eq(self.text.as_bytes()).into()
    }
}

pub struct Guard {
    token: Token,
    /// `None` on loopback, which nobody reaches by that name.
    host_name: Option<String>,
}

impl Guard {
    pub fn new(bound_to: IpAddr, token: Token) -> Self {
        let system = rustix::system::uname();
        let host_name = system.nodename().to_string_lossy().into_owned();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        let is_usable = !host_name.is_empty() && host_name.bytes().all(is_plain);
        Self {
            token,
            host_name: (is_usable && !bound_to.is_loopback()).then_some(host_name),
        }
    }

    pub fn url(&self, address: SocketAddr) -> String {
        let host = match address.ip().is_unspecified() {
            true => {
                let name = self.host_name.as_deref().unwrap_or("localhost");
                format!("{name}:{}", address.port())
            }
            false => address.to_string(),
        };
        match self.token.is_from_file {
            true => format!("http://{host}/TOKEN/"),
            false => format!("http://{host}/{}/", self.token.text),
        }
    }

    /// Gives the part of the path after the token.
    pub fn admit<'a>(&self, request: &'a Request) -> Result<&'a str, Refusal> {
        // Scrapers use whatever name DNS has for the machine. A web site that has pointed its own
        // name here does not know the token, and a browser never adds this header by itself.
        let is_bearer = request.bearer.as_ref().is_some_and(|it| self.token.is(it));
        if !is_bearer && !self.is_ours(&request.host) {
            return Err(Refusal::Host);
        }
        let path = request.path.strip_prefix('/').ok_or(Refusal::Malformed)?;
        let (token, rest) = path.split_once('/').unwrap_or((path, ""));
        match self.token.is(token) {
            true => Ok(rest),
            false if is_bearer => Ok(path),
            false => Err(Refusal::Token),
        }
    }

    /// Any other name may be a web site's, pointed here to get round the browser's same-origin
    /// rule. An address cannot be. The port is free, since `ssh -L` changes it.
    fn is_ours(&self, host: &str) -> bool {
        let name = match host.rsplit_once(':') {
            Some((name, port)) if port.parse::<u16>().is_ok() => name,
            _ => host,
        };
        let in_brackets = name.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
        let mut names = self.host_name.as_deref().into_iter().chain(["localhost"]);
        name.parse::<Ipv4Addr>().is_ok()
            || in_brackets.is_some_and(|it| it.parse::<Ipv6Addr>().is_ok())
            || names.any(|ours| ours.eq_ignore_ascii_case(name))
    }
}

/// 128 random bits, in hex.
pub fn secret() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_name_counts_only_beyond_loopback() {
        let everywhere = Guard::new(Ipv4Addr::UNSPECIFIED.into(), Token::random().unwrap());
        let name = everywhere.host_name.clone().unwrap();
        assert!(everywhere.is_ours(&format!("{}:80", name.to_uppercase())));
        assert!(!everywhere.is_ours(&format!("{name}.example")));
        let url = everywhere.url((Ipv4Addr::UNSPECIFIED, 80).into());
        assert!(url.starts_with(&format!("http://{name}:80/")));

        let loopback = Guard::new(Ipv4Addr::LOCALHOST.into(), Token::random().unwrap());
        assert_eq!(loopback.is_ours(&name), name == "localhost");
        assert_ne!(loopback.token.text, everywhere.token.text);
    }
}
