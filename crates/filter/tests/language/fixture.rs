//! A made-up kernel, whose BTF comes from clang and pahole.

use std::{fs, path::Path, process::Command};

use kflame_filter::{Bound, Compiler, Error, Expression, Query, Values};
use kflame_kernel::{Function, Kernel, Site, Tracepoint};
use tempfile::TempDir;

pub const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/language");

const SENT: &str = "\
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;
\tfield:int len;\toffset:8;\tsize:4;\tsigned:1;
\tfield:__data_loc char[] name;\toffset:12;\tsize:4;\tsigned:0;
\tfield:__rel_loc u8[] bytes;\toffset:16;\tsize:4;\tsigned:0;
\tfield:char tag[TAG_LEN + 1];\toffset:20;\tsize:4;\tsigned:0;
\tfield:enum state state;\toffset:24;\tsize:4;\tsigned:1;
\tfield:unknown_t other;\toffset:28;\tsize:2;\tsigned:1;
";
const CLOSE: &str = "\
\tfield:int __syscall_nr;\toffset:8;\tsize:4;\tsigned:1;
\tfield:int fd;\toffset:16;\tsize:8;\tsigned:0;
";

pub struct Fixture {
    pub folder: TempDir,
    pub kernel: Kernel,
}

pub fn run(command: &mut Command) -> Vec<u8> {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

impl Fixture {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path();
        for (path, text) in [
            ("proc/sys/kernel/osrelease", "6.1.0"),
            ("sys/kernel/btf/vmlinux", ""),
            ("sys/kernel/tracing/available_events", ""),
            ("sys/kernel/tracing/events/net/sent/format", SENT),
            (
                "sys/kernel/tracing/events/syscalls/sys_enter_close/format",
                CLOSE,
            ),
        ] {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        }
        for (source, options) in [
            ("kernel.c", &["--btf_encode_detached=vmlinux"][..]),
            (
                "module.c",
                &["--btf_encode_detached=module", "--btf_base=vmlinux"],
            ),
        ] {
            let (source, object) = (Path::new(SOURCES).join(source), root.join("object.o"));
            run(Command::new("clang")
                .args(["-g", "-c", "-o"])
                .args([&object, &source]));
            run(Command::new("pahole")
                .args(options)
                .arg(object)
                .current_dir(root.join("sys/kernel/btf")));
        }
        let kernel = Kernel::open_at(root).unwrap();
        Self { folder, kernel }
    }

    /// An empty filter is none, and `*` shows the arguments.
    pub fn bind(&self, target: &str, filter: &str, show: &str) -> Result<Bound, Error> {
        Compiler::new(&self.kernel).bind(&query(filter, show)?, &site(target))
    }

    /// For a query that must be accepted.
    pub fn bound(&self, target: &str, filter: &str, show: &str) -> Bound {
        let bound = self.bind(target, filter, show);
        bound.unwrap_or_else(|error| panic!("{error}"))
    }
}

pub fn query(filter: &str, show: &str) -> Result<Query, Error> {
    Ok(Query {
        filter: (!filter.is_empty()).then(|| filter.parse()).transpose()?,
        values: match show {
            "" => Values::None,
            "*" => Values::Arguments,
            list => Values::These(Expression::list(list)?),
        },
        value_bytes: 256,
        ..Query::default()
    })
}

pub fn site(target: &str) -> Site {
    match target.strip_prefix("tp:") {
        Some(name) => Site::Tracepoint(Tracepoint {
            category: "net".into(),
            name: name.into(),
            id: None,
            module: None,
            by_glob: false,
        }),
        None => Site::Function(function(target)),
    }
}

pub fn function(name: &str) -> Function {
    let (name, namesake) = name
        .split_once('#')
        .map_or((name, None), |(name, n)| (name, n.parse().ok()));
    Function {
        name: name.into(),
        module: None,
        address: 0,
        namesake,
        offset: 0,
        unique_name: namesake.is_none(),
        by_glob: false,
    }
}
