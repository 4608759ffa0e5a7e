//! The copy of tracefs's format files in a recording. In pipe mode before perf 4.14, nothing else
//! names its tracepoints.

use super::{ByteOrder, Cursor};

/// The formats come first, and all of a kernel's take a few MiB.
pub(super) const MOST_BYTES: u64 = 64 << 20;

/// Gives `found` each tracepoint's id and `system:name`. `None` if the rest is damaged.
pub(super) fn read_names(bytes: &[u8], mut found: impl FnMut(u64, String)) -> Option<()> {
    let mut from = Cursor::new(bytes.strip_prefix(b"\x17\x08Dtracing")?, ByteOrder::Little);
    let _version = string(&mut from)?;
    if from.bytes(1)? != [0] {
        from.order = ByteOrder::Big;
    }
    let _long_and_page_sizes = from.bytes(5)?;
    for _ in ["header_page", "header_event"] {
        string(&mut from)?;
        file(&mut from)?;
    }
    read_system(&mut from, b"ftrace", &mut found)?;
    for _ in 0..from.u32()? {
        let system = string(&mut from)?;
        read_system(&mut from, system, &mut found)?;
    }
    Some(())
}

fn read_system(
    from: &mut Cursor,
    system: &[u8],
    found: &mut impl FnMut(u64, String),
) -> Option<()> {
    const LONGEST_NAME: usize = 255;
    let system = String::from_utf8_lossy(system.get(..LONGEST_NAME).unwrap_or(system));
    for _ in 0..from.u32()? {
        let format = String::from_utf8_lossy(file(from)?);
        let value = |key| format.lines().find_map(|line| line.strip_prefix(key));
        if let Some(name) = value("name: ").filter(|it| it.len() <= LONGEST_NAME)
            && let Some(id) = value("ID: ").and_then(|it| it.parse().ok())
        {
            found(id, format!("{system}:{name}"));
        }
    }
    Some(())
}

fn string<'a>(from: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let text = from.until_nul();
    from.bytes(text.len() as u64 + 1).map(|_| text)
}

fn file<'a>(from: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let size = from.u64()?;
    from.bytes(size)
}
