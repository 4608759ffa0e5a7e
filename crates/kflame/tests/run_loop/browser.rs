//! The web view in Chromium. The scripts in crates/views/browser do the looking.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use kflame_formats::pprof;
use kflame_profile::{Frame, Metric, Normalise, Orientation, Profile, SourceLine, Unit};
use kflame_views::source::Annotation;
use kflame_views::web::write_page;

use crate::common::{KFLAME, kflame, printed};
use crate::harness::Folder;

const VIEWS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../views");

/// `cargo xtask test` installs Chromium along with this.
pub fn is_installed() -> bool {
    Path::new(VIEWS)
        .join("node_modules/playwright-core")
        .exists()
}

fn browse(folder: &Folder, script: &str, args: &[&str]) -> String {
    let mut node = Command::new("node");
    node.arg(format!("{VIEWS}/browser/{script}")).args(args);
    printed(node.current_dir(folder.path("")))
}

fn run_in(folder: &Folder, args: &str) -> String {
    printed(kflame(args).current_dir(folder.path("")))
}

fn save_pprof(folder: &Folder, name: &str, profile: &Profile) {
    pprof::write(profile, File::create(folder.path(name)).unwrap()).unwrap();
}

fn open_pprof(folder: &Folder, name: &str) -> Profile {
    let bytes = fs::read(folder.path(name)).unwrap();
    kflame_formats::read(&bytes[..]).unwrap().profile
}

pub fn a_page_follows_a_capture_to_its_last_hit() {
    let folder = Folder::new();
    let run = folder.start("-o run.folded -o run.html --serve");
    folder.wait_for("stderr", "/\n");
    let said = folder.read("stderr");
    let url = said.split_whitespace().find(|it| it.starts_with("http:"));
    let (url, pid) = (url.unwrap(), run.pid().as_raw_nonzero().to_string());
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");
    let totals = browse(&folder, "live.js", &[url, &pid]);
    let (in_window, total) = totals.split_once(' ').unwrap();
    assert_eq!(run.code(), 0);
    assert_eq!(folder.read("run.folded"), format!("outer;inner {total}"));
    let window = run_in(&folder, "view window.pb.gz");
    assert_eq!(window, format!("outer;inner {in_window}\n"));
}

/// Each hit takes a tenth of a second. Stacks that begin with `deep` are cut. `name:7` is at a
/// line of `src/name.c`.
fn profile(stacks: &[(&[&str], u64)]) -> Profile {
    let time = Metric::new("time", Unit::Nanoseconds);
    let mut profile = Profile::new(vec![Metric::count("hits"), time]);
    profile.orientation = Orientation::Callees;
    for &(names, hits) in stacks {
        let frame = |&name: &&str| {
            let place = name.split_once(':');
            let name = place.map_or(name, |it| it.0);
            Frame {
                module: (name == "read").then(|| "disk".into()),
                inlined: name == "peek",
                offset: (name == "poll").then_some(0x1c),
                source: place.map(|(_, line)| SourceLine {
                    file: format!("src/{name}.c"),
                    line: line.parse().unwrap(),
                }),
                ..Frame::kernel(name)
            }
        };
        let frames: Vec<_> = names.iter().map(|it| profile.intern(frame(it))).collect();
        let node = profile.stack(&frames, names[0] == "deep");
        profile.add(node, 0, hits);
        profile.add(node, 1, hits * 100_000_000);
    }
    profile
}

pub fn saved_pages_can_be_explored_and_hostile_names_stay_text() {
    let folder = Folder::new();
    let save = |name, profile: &Profile| {
        write_page(profile, File::create(folder.path(name)).unwrap()).unwrap();
    };
    let before = profile(&[
        (&["main", "read"], 10),
        (&["main", "write"], 30),
        (&["deep"], 10),
    ]);
    let mut after = profile(&[
        (&["main", "read"], 20),
        (&["main", "read", "read"], 40),
        (&["main", "write"], 30),
        (&["deep"], 10),
    ]);
    let both = Profile::compare(&before, &after, Normalise::Total);
    save("diff.html", &both.unwrap());
    after.accounting.lost = 7;
    save("after.html", &after);
    let name = "</script><img src=x onerror=\"alert('&amp;')\">{data}\x1b[2J\0";
    let mut hostile = profile(&[(&[name], 1)]);
    hostile.title = name.into();
    save("hostile.html", &hostile);
    save("empty.html", &profile(&[]));

    browse(&folder, "saved.js", &[]);
    assert_eq!(
        fs::read_to_string(folder.path("downloaded.folded")).unwrap(),
        "deep 10\nmain;read [disk] 20\nmain;read [disk];read [disk] 40\nmain;write 30\n"
    );
}

/// `walk` has three boxes in all, and recurses. The whole is 100,000 hits.
fn walks() -> Profile {
    let mut profile = profile(&[
        (&["main", "open", "walk:30"], 10_000),
        (&["main", "open", "walk:32", "peek", "poll"], 20_000),
        (
            &["main", "stat", "walk:34", "walk:34", "walk:32", "read"],
            30_000,
        ),
        (&["deep", "walk"], 5_000),
        (&["main", "idle"], 34_994),
        (&["main", "rare_a"], 1),
        (&["main", "rare_b"], 3),
        (&["main", "rare_c"], 2),
    ]);
    profile.title = "walk / open, on 6.12".into();
    profile.accounting.lost = 7;
    profile
}

pub fn every_box_can_be_reached_and_a_place_is_kept() {
    let folder = Folder::new();
    save_pprof(&folder, "walks.pb.gz", &walks());
    run_in(&folder, "view walks.pb.gz -o walks.html");
    browse(&folder, "finding.js", &[]);

    // What kflame itself makes of each is the same, byte for byte.
    let [original, downloaded] = ["walks.pb.gz", "walk-open-on-6.12.pb.gz"].map(|name| {
        let mut bytes = Vec::new();
        pprof::write(&open_pprof(&folder, name), &mut bytes).unwrap();
        bytes
    });
    assert!(original == downloaded);
}

pub fn source_has_shares_everywhere_and_text_only_when_served() {
    let folder = Folder::new();
    let mut profile = walks();
    save_pprof(&folder, "walks.pb.gz", &profile);
    fs::create_dir_all(folder.path("tree/src")).unwrap();
    let text: String = (1..=99).map(|it| format!("\tstep(<b>{it});\n")).collect();
    fs::write(folder.path("tree/src/walk.c"), text).unwrap();
    run_in(&folder, "view walks.pb.gz --source-tree tree -o walks.html");

    let walk = profile.intern(Frame::kernel("walk"));
    let as_in_the_terminal = serde_json::to_string(&Annotation::new(&profile, walk, 0));
    browse(
        &folder,
        "source.js",
        &[KFLAME, &as_in_the_terminal.unwrap()],
    );
}

pub fn a_comparison_keeps_to_one_scale() {
    let folder = Folder::new();
    let before = profile(&[(&["main", "old"], 10), (&["main", "work"], 40)]);
    let after = profile(&[(&["main", "work"], 100)]);
    for (name, mut side) in [("a.pb.gz", before), ("b.pb.gz", after)] {
        side.metric_mut(0).name = "calls".into();
        save_pprof(&folder, name, &side);
    }
    run_in(&folder, "diff a.pb.gz b.pb.gz -o measured.html");
    run_in(
        &folder,
        "diff a.pb.gz b.pb.gz --normalise total -o scaled.html",
    );
    browse(&folder, "comparing.js", &[]);
    let downloaded = open_pprof(&folder, "scaled.pb.gz");
    assert_eq!(downloaded.pair(0).map(|it| it.scale), Some(2.0));
    assert_eq!([downloaded.total(0), downloaded.total(1)], [100, 50]);
}
