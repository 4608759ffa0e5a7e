//! Modules that were compressed as they were installed.

use std::io::{BufRead, Read};

use flate2::bufread::GzDecoder;
use lzma_rust2::XzReader;
use ruzstd::decoding::StreamingDecoder;

/// Above the largest module of a distribution, with its DWARF.
const MOST_BYTES: u64 = 1 << 30;

/// The content of an xz, zstd or gzip file. `None`, with nothing consumed, for any other file. An
/// error is the cause, to follow "cannot use FILE: ".
pub fn unpacked(file: impl BufRead) -> Result<Option<Vec<u8>>, String> {
    unpacked_within(file, MOST_BYTES)
}

fn unpacked_within(mut file: impl BufRead, most: u64) -> Result<Option<Vec<u8>>, String> {
    let decoder: Box<dyn Read> = match file.fill_buf().map_err(damaged)? {
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(XzReader::new(file, false)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(StreamingDecoder::new(file).map_err(damaged)?),
        [0x1f, 0x8b, ..] => Box::new(GzDecoder::new(file)),
        _ => return Ok(None),
    };
    let mut plain = Vec::new();
    let length = decoder.take(most + 1).read_to_end(&mut plain);
    if length.map_err(damaged)? as u64 > most {
        return Err(format!(
            "it unpacks to more than {} MiB; unpack it by hand",
            most >> 20
        ));
    }
    Ok(Some(plain))
}

fn damaged(error: impl ToString) -> String {
    format!("it cannot be unpacked: {}", error.to_string())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;

    use super::*;

    fn packed(lines: u32) -> [Vec<u8>; 3] {
        ["xz -0 --check=crc32", "zstd", "gzip -1"].map(|tool| {
            let script = format!("yes 1234567 | head -{lines} | {tool}");
            let output = Command::new("sh").args(["-c", &script]).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            output.stdout
        })
    }

    #[test]
    fn the_limit_is_exact() {
        for file in packed(1 << 17) {
            let whole = unpacked_within(&file[..], 1 << 20).unwrap().unwrap();
            assert!(whole == b"1234567\n".repeat(1 << 17));
        }
        for file in packed((1 << 17) + 1) {
            let cause = unpacked_within(&file[..], 1 << 20).unwrap_err();
            assert!(cause.contains("more than 1 MiB"), "{cause}");
        }
    }

    #[test]
    fn damage_is_no_panic() {
        for whole in packed(500) {
            assert!(unpacked(&whole[..whole.len() / 2]).is_err());
            let result = TestRunner::default().run(&(0..whole.len(), any::<u8>()), |(at, byte)| {
                let mut file = whole.clone();
                file[at] = byte;
                let _ = unpacked_within(&file[..], 1 << 20);
                Ok(())
            });
            result.unwrap();
        }
    }
}
