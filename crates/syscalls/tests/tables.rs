//! The tables, against the kernel's headers for each architecture.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};

use kflame_syscalls::{Abi, SOCKETCALL_SLOT, Selection, constants};

/// What arm64's asm/unistd.h asks of the generic table.
const ARM64: &str = "
    #define __ARCH_WANT_RENAMEAT
    #define __ARCH_WANT_NEW_STAT
    #define __ARCH_WANT_SET_GET_RLIMIT
    #define __ARCH_WANT_TIME32_SYSCALLS
    #define __ARCH_WANT_SYS_CLONE3
    #define __ARCH_WANT_MEMFD_SECRET
    #include <asm-generic/unistd.h>
";

fn cc(args: &[&str], source: &str) -> String {
    let mut cc = Command::new("cc")
        .args(args)
        .args(["-x", "c", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("run cc");
    cc.stdin
        .take()
        .unwrap()
        .write_all(source.as_bytes())
        .unwrap();
    let output = cc.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn numbers_are_those_of_the_headers() {
    for (abi, source) in [
        (Abi::X86_64, "#include <asm/unistd_64.h>"),
        (Abi::I386, "#include <asm/unistd_32.h>"),
        (Abi::Arm64, ARM64),
    ] {
        let text = cc(&["-E", "-dM"], source);
        let macros = text
            .lines()
            .filter_map(|line| line.strip_prefix("#define ")?.split_once(' '));
        let macros: BTreeMap<&str, &str> = macros.collect();
        let mut theirs = BTreeMap::new();
        for (name, value) in &macros {
            match name.strip_prefix("__NR_") {
                None | Some("syscalls" | "arch_specific_syscall") => {}
                Some(name) => {
                    let number: usize = macros.get(value).unwrap_or(value).parse().unwrap();
                    theirs.insert(number, name);
                }
            }
        }
        // Either side may be the newer. Since 424, a new call has one number everywhere.
        let is_settled =
            |number: usize| number <= 450 && !(abi == Abi::X86_64 && (335..424).contains(&number));
        theirs.retain(|&number, _| is_settled(number));
        let ours = abi.calls().filter(|&(number, _)| is_settled(number));
        assert!(theirs.len() > 300);
        assert_eq!(ours.collect::<BTreeMap<_, _>>(), theirs, "{abi:?}");
    }
}

#[test]
fn socketcalls_are_those_of_the_headers() {
    let mut source = String::from("#include <linux/net.h>\n");
    for number in 1..=20 {
        let name = Abi::I386
            .name(SOCKETCALL_SLOT + number)
            .unwrap()
            .to_uppercase();
        source += &format!("_Static_assert(SYS_{name} == {number}, \"{name}\");\n");
    }
    cc(&["-fsyntax-only"], &source);
}

#[test]
fn constants_are_those_of_the_headers() {
    let headers = "fcntl.h stdio.h unistd.h sched.h signal.h time.h sys/epoll.h sys/file.h \
        sys/ioctl.h sys/mman.h sys/mount.h sys/random.h sys/resource.h sys/stat.h sys/wait.h \
        netinet/in.h netinet/tcp.h netinet/udp.h linux/futex.h";
    let mut source: String = headers
        .split(' ')
        .map(|it| format!("#include <{it}>\n"))
        .collect();
    for constant in constants::sets(Abi::HOST[0])
        .iter()
        .flat_map(|set| &set.constants)
    {
        // A 64-bit C library defines it as 0.
        if constant.name != "O_LARGEFILE" {
            let (name, value) = (constant.name, constant.value);
            source += &format!("_Static_assert((unsigned){name} == {value}u, \"{name}\");\n");
        }
    }
    cc(&["-fsyntax-only", "-D_GNU_SOURCE"], &source);
}

#[test]
fn trace_events_have_the_names_inside_the_kernel() {
    for (abi, name, event) in [
        (Abi::X86_64, "fadvise64", Some("sys_enter_fadvise64")),
        (Abi::Arm64, "fadvise64", Some("sys_enter_fadvise64_64")),
        (
            Abi::Arm64,
            "personality",
            Some("sys_enter_arm64_personality"),
        ),
        (Abi::I386, "stat64", Some("sys_enter_newstat")),
        (Abi::I386, "fadvise64", None),
    ] {
        assert_eq!(abi.trace_event(name).as_deref(), event);
    }
}

#[test]
fn selects_by_name_and_glob() {
    let select = |patterns: &[&str]| {
        let patterns: Vec<String> = patterns.iter().map(|it| it.to_string()).collect();
        Selection::new(&[Abi::X86_64, Abi::I386], &patterns)
    };
    let some = select(&["open*", "mmap2"]).unwrap();
    let names = [Some("openat"), Some("mmap2"), Some("mmap"), None];
    assert_eq!(
        names.map(|it| some.contains(it)),
        [true, true, false, false]
    );
    assert!(select(&[]).unwrap().contains(None));
    let error = select(&["opnat"]).unwrap_err().to_string();
    assert!(error.contains("closest: openat"), "{error}");
    assert!(select(&[""]).is_err());
}
