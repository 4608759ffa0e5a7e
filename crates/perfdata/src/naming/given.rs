//! The symbol files that the user names. One that cannot serve is an error.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use kflame_objects::{Kallsyms, KernelImage, open_regular};

use super::cut::{drop_doubtful_module, drop_half_line};
use crate::Error;
use crate::records::BuildId;

/// About ten times that of a large kernel, in UTF-16.
const MOST_KALLSYMS_BYTES: u64 = 512 << 20;

fn refusal(flag: &'static str, path: &Path, cause: String) -> Error {
    let next_step = match flag {
        "--kallsyms" => "save it on the recorded machine with `sudo cat /proc/kallsyms > FILE`",
        "--vmlinux" => "give the recorded kernel's own vmlinux, neither compressed nor stripped",
        _ => "give a folder that holds the recorded machine's files under their own paths",
    };
    Error::Symbols {
        flag,
        path: path.into(),
        cause,
        next_step,
    }
}

pub(super) struct SavedKallsyms {
    pub symbols: Kallsyms,
    /// The last module, if it is left out because its list may be cut off.
    pub doubtful_module: Option<String>,
    /// It ends among the functions of the kernel proper.
    pub is_cut_off: bool,
}

/// Takes the blanks that a copy from a terminal leaves around lines.
pub(super) fn read_kallsyms(file: File) -> io::Result<SavedKallsyms> {
    let mut bytes = Vec::with_capacity(16 << 20);
    if file.take(MOST_KALLSYMS_BYTES).read_to_end(&mut bytes)? as u64 == MOST_KALLSYMS_BYTES {
        return Err(io::Error::other("it is larger than 512 MiB"));
    }
    let (raw, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mut text = String::with_capacity(raw.len() + 1);
    text.extend(raw.lines().flat_map(|line| [line.trim_ascii(), "\n"]));
    if !raw.trim_end_matches(' ').ends_with('\n') {
        drop_half_line(&mut text);
    }
    let doubtful_module = drop_doubtful_module(&mut text);
    let mut symbols = Kallsyms::parse(text);
    // Nothing says where the last function of a cut list ends, and its name may be cut too.
    let has = |name| symbols.address_of(name).is_some();
    let is_cut_off = !has("_etext") || has("_sinittext") && !has("_einittext");
    if let Some(ended) = is_cut_off.then(|| symbols.ended_at_last_symbol()).flatten() {
        symbols = ended;
    }
    Ok(SavedKallsyms {
        symbols,
        doubtful_module,
        is_cut_off,
    })
}

pub(super) fn kallsyms(path: &Path) -> Result<SavedKallsyms, Error> {
    let cause = match File::open(path).and_then(read_kallsyms) {
        Err(error) => error.to_string(),
        Ok(saved) if saved.symbols.is_empty() => "it lists no kernel function".into(),
        Ok(saved) if saved.symbols.hidden() => "its addresses are all zero".into(),
        Ok(saved) => return Ok(saved),
    };
    Err(refusal("--kallsyms", path, cause))
}

pub(super) fn vmlinux(path: &Path) -> Result<KernelImage, Error> {
    let cause = match open_regular(path, |_| true).and_then(|file| KernelImage::read(&file)) {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => "it is not an ELF file".into(),
        Err(error) => error.to_string(),
        Ok(image) if image.symbols.is_empty() => "it has no symbols".into(),
        Ok(image) => return Ok(image),
    };
    Err(refusal("--vmlinux", path, cause))
}

pub(super) fn check_vmlinux(path: &Path, image: &KernelImage, id: &BuildId) -> Result<(), Error> {
    let own = match image.build_id.as_deref() {
        own if id.matches(own) => return Ok(()),
        Some(own) => format!("its build id is {}", BuildId::new(own)),
        None => "it has no build id".into(),
    };
    let cause = format!("{own}, and the recorded kernel's is {id}");
    Err(refusal("--vmlinux", path, cause))
}

pub(super) fn check_symfs(path: &Path) -> Result<(), Error> {
    let cause = match path.metadata() {
        Ok(metadata) if metadata.is_dir() => return Ok(()),
        Ok(_) => "it is not a folder".into(),
        Err(error) => error.to_string(),
    };
    Err(refusal("--symfs", path, cause))
}
