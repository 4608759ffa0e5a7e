//! Inlined frames in real programs and modules, judged by binutils' addr2line.

mod tools;

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kflame_objects::inlines::{DebugFiles, Expander, Innermost, Origin};
use kflame_profile::{Frame, Metric, Owner, Profile};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use tempfile::TempDir;

use self::tools::shell;

const MAIN: &str = "#define INLINE static inline __attribute__((always_inline))
volatile int port;
__attribute__((noipa)) void leaf(void) { port = 1; }
INLINE void shared(void) {
    port = 2;
    leaf();
}
INLINE void helper(void) {
    port = 3;
    shared();
}
void work(void)
{
    helper();
    port = 4;
}
__attribute__((section(\".init.text\"))) void other(void)
{
    shared();
    port = 5;
}
static __attribute__((noipa, used)) void twin(void) { port = 6; }
void start_kernel(void) { port = 7; }
";
const SECOND: &str = "extern volatile int port;\n\n\
                      static __attribute__((noipa, used)) void twin(void) { port = 8; }\n";
const ID: [u8; 4] = [0xab, 1, 2, 3];

#[derive(Default)]
struct Fake {
    replaced: Arc<AtomicBool>,
    twins: Vec<u64>,
}

impl Origin for Fake {
    fn name(&self) -> &str {
        "the kernel"
    }
    fn release(&self) -> &str {
        "6.0"
    }
    fn build_id(&mut self, _: Option<&str>) -> Option<Vec<u8>> {
        Some(ID.into())
    }
    fn was_replaced(&self, _: &str) -> bool {
        self.replaced.load(Ordering::Relaxed)
    }
    fn namesakes(&self, _: &Frame) -> Vec<u64> {
        self.twins.clone()
    }
}

/// A folder that holds `vmlinux` and the module `my_mod`.
fn build(flags: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("init")).unwrap();
    fs::write(folder.path().join("init/main.c"), MAIN).unwrap();
    fs::write(folder.path().join("second.c"), SECOND).unwrap();
    let script = format!(
        "cc -O2 -g -fno-pie {flags} -c $PWD/init/main.c second.c
         ld --build-id=0xab010203 -e work main.o second.o -o vmlinux
         ld --build-id=0xab010203 -r main.o second.o -o my-mod.ko"
    );
    shell(folder.path(), &script);
    folder
}

fn expander(folder: &Path, origin: Fake, innermost: Innermost) -> Expander {
    let mut files = DebugFiles::new(Box::new(origin), folder);
    files.use_vmlinux(&folder.join("vmlinux")).unwrap();
    Expander::new(files, innermost, false)
}

fn at(name: &str, offset: u64, module: Option<&str>) -> Frame {
    Frame {
        offset: Some(offset),
        module: module.map(Into::into),
        ..Frame::kernel(name)
    }
}

fn empty() -> Profile {
    Profile::new(vec![Metric::count("hits")])
}

fn add(raw: &mut Profile, stack: &[Frame]) {
    let ids: Vec<_> = stack.iter().map(|it| raw.intern(it.clone())).collect();
    let node = raw.stack(&ids, false);
    raw.add(node, 0, 1);
}

/// Each stack as `name file:line;name file:line`, with its count.
fn stacks(shown: &Profile) -> Vec<(String, u64)> {
    let text = |frame: &Frame| match &frame.source {
        Some(source) => format!("{} {}:{}", frame.name, source.file, source.line),
        None => frame.name.clone(),
    };
    let stack = |(node, count)| {
        let mut ids = Vec::new();
        shown.path(node, &mut ids);
        let frames: Vec<_> = ids.iter().map(|&it| text(shown.frame(it))).collect();
        (frames.join(";"), count)
    };
    shown.stacks(0).map(stack).collect()
}

fn expanded(mut expander: Expander, stack: &[Frame]) -> String {
    let (mut raw, mut shown) = (empty(), empty());
    add(&mut raw, stack);
    expander.update(&raw, &mut shown);
    assert_eq!(expander.take_warnings(), [""; 0]);
    stacks(&shown).remove(0).0
}

/// What addr2line says of each byte of a function, outermost first.
fn reference(folder: &Path, file: &str, function: &str) -> Vec<String> {
    let line = shell(folder, &format!("objdump -t {file} | grep ' {function}$'"));
    let words: Vec<_> = line.split_whitespace().collect();
    let number = |word| u64::from_str_radix(word, 16).unwrap();
    let (start, section, size) = (number(words[0]), words[3], number(words[4]));
    let within = match file.ends_with(".ko") {
        true => format!("-j {section}"),
        false => String::new(),
    };
    let addresses: String = (start..start + size).map(|it| format!(" {it:x}")).collect();
    let script = format!("addr2line -aif -e {file} {within} {addresses} | sed \"s|^$PWD/||\"");
    let stack = |answer: &str| {
        let lines: Vec<_> = answer.lines().skip(1).collect();
        let levels: Vec<_> = lines.chunks(2).rev().map(|it| it.join(" ")).collect();
        levels.join(";")
    };
    let answers = shell(folder, &script);
    answers.split("0x").skip(1).map(stack).collect()
}

#[test]
fn every_byte_is_explained_as_addr2line_explains_it() {
    let squeeze = "objcopy --compress-debug-sections=zlib vmlinux
                   objcopy --only-keep-debug --compress-debug-sections=zlib my-mod.ko";
    for (flags, afterwards) in [("-gdwarf-4", ""), ("-gdwarf-5", ""), ("", squeeze)] {
        let folder = build(flags);
        let folder = folder.path();
        let mut cases = Vec::new();
        for (file, module) in [("vmlinux", None), ("my-mod.ko", Some("my_mod"))] {
            for function in ["work", "other"] {
                cases.push((function, module, reference(folder, file, function)));
            }
        }
        shell(folder, afterwards);
        for (function, module, expected) in cases {
            assert!(
                expected
                    .iter()
                    .any(|it| it.contains(";shared init/main.c:6"))
            );
            for (offset, expected) in (0..).zip(expected) {
                for (innermost, past) in [(Innermost::Sampled, 0), (Innermost::Calling, 1)] {
                    let expander = expander(folder, Fake::default(), innermost);
                    let found = expanded(expander, &[at(function, offset + past, module)]);
                    assert_eq!(found, expected, "{flags} {function}+{offset} {module:?}");
                }
            }
        }
    }
}

/// The return address of `work`'s call, which is also the first byte of its next line.
fn after_the_call(folder: &Path) -> u64 {
    let bytes = reference(folder, "vmlinux", "work");
    bytes.iter().rposition(|it| it.ends_with(":6")).unwrap() as u64 + 1
}

const CALLING: &str = "work init/main.c:14;helper init/main.c:10;shared init/main.c:6";

#[test]
fn only_an_interrupted_frame_is_looked_up_where_it_stands() {
    let folder = build("");
    let work = at("work", after_the_call(folder.path()), None);
    let under = |callee: &str| {
        let expander = expander(folder.path(), Fake::default(), Innermost::Sampled);
        expanded(expander, &[work.clone(), Frame::kernel(callee)])
    };
    assert_eq!(under("leaf"), format!("{CALLING};leaf init/main.c:3"));
    assert_eq!(under("asm_exc_nmi"), "work init/main.c:15;asm_exc_nmi");
}

#[test]
fn doubtful_frames_are_left_alone() {
    let folder = build("");
    let find = |twins: &[u64], frame: Frame| {
        let origin = Fake {
            twins: twins.into(),
            ..Fake::default()
        };
        let expander = expander(folder.path(), origin, Innermost::Sampled);
        expanded(expander, &[frame])
    };
    let twin = |namesake, module| Frame {
        namesake,
        ..at("twin", 0, module)
    };
    for module in [None, Some("my_mod")] {
        let both = [0x5001, 0x6001];
        assert_eq!(find(&both, twin(0x5001, module)), "twin init/main.c:22");
        assert_eq!(find(&both, twin(0x6001, module)), "twin second.c:3");
        assert_eq!(find(&both, twin(0, module)), "twin");
        assert_eq!(find(&[0x5001], twin(0x5001, module)), "twin");
        assert_eq!(find(&[], at("leaf", 0x40, module)), "leaf");
    }
    let linked = shell(folder.path(), "nm -n vmlinux | grep twin | tail -1");
    let moved = u64::from_str_radix(&linked[..16], 16).unwrap() + 0x20_0000;
    assert_eq!(find(&[], twin(moved, None)), "twin second.c:3");
    assert_eq!(find(&[], at("work", 1, Some("absent"))), "work");
}

#[test]
fn the_shown_profile_grows_in_place_and_knows_the_driver() {
    let folder = build("");
    let work = at("work", after_the_call(folder.path()), None);
    let mut expander = expander(folder.path(), Fake::default(), Innermost::Calling);
    let (mut raw, mut shown) = (empty(), empty());
    raw.driver.insert("work".into());
    add(&mut raw, std::slice::from_ref(&work));
    expander.update(&raw, &mut shown);
    let first = shown.stacks(0).next().unwrap().0;

    let other = reference(folder.path(), "vmlinux", "other");
    let call = other.iter().position(|it| it.ends_with(":6")).unwrap();
    add(&mut raw, &[at("other", call as u64 + 1, None)]);
    add(&mut raw, &[work]);
    raw.accounting.hits = 3;
    expander.update(&raw, &mut shown);
    expander.update(&raw, &mut shown);
    assert_eq!(shown.values(first), [2]);
    assert_eq!((shown.total(0), shown.accounting.hits), (3, 3));
    for frame in shown.frames() {
        let name = frame.name.as_str();
        let is_own = matches!(name, "work" | "helper");
        assert_eq!(shown.owner(frame) == Owner::Driver, is_own, "{name}");
        assert_eq!(frame.inlined, matches!(name, "helper" | "shared"));
        assert_eq!(frame.offset, None);
    }
}

#[test]
fn the_file_of_another_build_is_never_used() {
    let folder = build("");
    let folder = folder.path();
    let work = [at("work", after_the_call(folder), Some("my_mod"))];
    let origin = Fake::default();
    let replaced = Arc::clone(&origin.replaced);
    let mut live = expander(folder, origin, Innermost::Calling);
    let (mut raw, mut shown) = (empty(), empty());
    for is_replaced in [false, true] {
        replaced.store(is_replaced, Ordering::Relaxed);
        add(&mut raw, &work);
        live.update(&raw, &mut shown);
    }
    assert_eq!(stacks(&shown), [(CALLING.into(), 1), ("work".into(), 1)]);
    assert_eq!(live.take_warnings().len(), 1);

    let installed = || {
        let mut files = DebugFiles::new(Box::new(Fake::default()), folder);
        let refusals = files.use_installed_vmlinux().unwrap_err();
        assert!(refusals[0].ends_with("is ffff, and the kernel's is ab010203"));
        expanded(Expander::new(files, Innermost::Calling, false), &work)
    };
    let script = "mkdir -p boot usr/lib/debug/lib/modules/6.0/a lib/modules/6.0
                  ld --build-id=0xffff -e work main.o -o boot/vmlinux-6.0
                  ld --build-id=0xffff -r main.o -o usr/lib/debug/lib/modules/6.0/a/my_mod.ko";
    shell(folder, script);
    assert_eq!(installed(), "work");
    shell(folder, "mv my-mod.ko lib/modules/6.0");
    assert_eq!(installed(), CALLING);
}

#[test]
fn overwriting_the_vmlinux_harms_no_run() {
    let folder = build("");
    let folder = folder.path();
    let work = [at("work", after_the_call(folder), None)];
    let mut live = expander(folder, Fake::default(), Innermost::Calling);
    let (mut raw, mut shown) = (empty(), empty());
    add(&mut raw, &work);
    live.update(&raw, &mut shown);
    fs::write(folder.join("vmlinux"), "").unwrap();
    // Nothing has read this function's lines yet.
    add(&mut raw, &[at("start_kernel", 1, None)]);
    live.update(&raw, &mut shown);
    let later = "start_kernel init/main.c:23";
    assert_eq!(stacks(&shown), [(CALLING.into(), 1), (later.into(), 1)]);
}

#[test]
fn a_stripped_vmlinux_is_a_warning() {
    let folder = build("");
    shell(folder.path(), "strip --strip-debug vmlinux");
    let mut expander = expander(folder.path(), Fake::default(), Innermost::Calling);
    assert!(expander.take_warnings()[0].contains("vmlinux: it has no DWARF"));
    assert_eq!(expanded(expander, &[at("work", 9, None)]), "work");
}

#[test]
fn damaged_files_lose_no_count() {
    let folder = build("");
    let folder = folder.path();
    let whole = ["vmlinux", "my-mod.ko"].map(|it| (it, fs::read(folder.join(it)).unwrap()));
    let mut raw = empty();
    add(
        &mut raw,
        &[at("work", 9, None), at("work", 9, Some("my_mod"))],
    );
    let mut runner = TestRunner::default();
    let warnings = std::cell::Cell::new(0);
    let damage = prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..40);
    let result = runner.run(&damage, |damage| {
        for (name, mut bytes) in whole.clone() {
            damage
                .iter()
                .for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
            fs::write(folder.join(name), bytes).unwrap();
        }
        let mut files = DebugFiles::new(Box::new(Fake::default()), folder);
        let _ = files.use_vmlinux(&folder.join("vmlinux"));
        let (mut expander, mut shown) = (Expander::new(files, Innermost::Calling, false), empty());
        expander.update(&raw, &mut shown);
        warnings.set(warnings.get() + expander.take_warnings().len());
        prop_assert_eq!(shown.total(0), 1);
        Ok(())
    });
    result.unwrap();
    assert!(warnings.get() > 0);
}

#[test]
fn values_that_fall_after_a_module_was_replaced_still_add_up() {
    let folder = build("");
    let work = at("work", after_the_call(folder.path()), Some("my_mod"));
    let values = prop::collection::vec(0..9_u64, 2..8);
    let result = TestRunner::default().run(&values, |values| {
        let origin = Fake::default();
        let replaced = Arc::clone(&origin.replaced);
        let mut live = expander(folder.path(), origin, Innermost::Calling);
        live.keep_sites();
        let (mut raw, mut shown) = (empty(), empty());
        let frame = raw.intern(work.clone());
        let node = raw.stack(&[frame], false);
        for (step, &value) in values.iter().enumerate() {
            replaced.store(step >= values.len() / 2, Ordering::Relaxed);
            raw.set(node, 0, value);
            let earlier = shown.clone();
            live.update(&raw, &mut shown);
            prop_assert_eq!((shown.total(0), shown.by_site().total(0)), (value, value));
            if value >= earlier.total(0) {
                let window = shown.since(&earlier);
                prop_assert_eq!(window.by_site().total(0), value - earlier.total(0));
            }
        }
        Ok(())
    });
    result.unwrap();
}
