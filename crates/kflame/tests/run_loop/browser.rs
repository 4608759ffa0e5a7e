//! The web view in Chromium. The scripts in crates/views/browser do the looking.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use kflame_profile::{Frame, Metric, Profile, Unit};
use kflame_views::web::write_page;

use crate::common::printed;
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

pub fn a_page_follows_a_capture_to_its_last_hit() {
    let folder = Folder::new();
    let run = folder.start("-o run.folded -o run.html --serve");
    folder.wait_for("stderr", "/\n");
    let said = folder.read("stderr");
    let url = said.split_whitespace().find(|it| it.starts_with("http:"));
    let (url, pid) = (url.unwrap(), run.pid().as_raw_nonzero().to_string());
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");
    let total = browse(&folder, "live.js", &[url, &pid]);
    assert_eq!(run.code(), 0);
    assert_eq!(folder.read("run.folded"), format!("outer;inner {total}"));
}

/// Each hit takes a tenth of a second. Stacks that begin with `deep` are cut.
fn profile(stacks: &[(&[&str], u64)]) -> Profile {
    let time = Metric::new("time", Unit::Nanoseconds);
    let mut profile = Profile::new(vec![Metric::count("hits"), time]);
    profile.orientation = kflame_profile::Orientation::Callees;
    for &(names, hits) in stacks {
        let frame = |&name: &&str| Frame {
            module: (name == "read").then(|| "disk".into()),
            ..Frame::kernel(name)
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
    let both = Profile::compare(&before, &after, kflame_profile::Normalise::Total);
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
