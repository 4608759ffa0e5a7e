//! What sysfs says about drivers and devices.

use std::{
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::Path,
};

use crate::{Error, ErrorKind};

pub(super) struct SysfsDriver {
    pub name: String,
    pub module: Option<String>,
}

pub(super) struct Device {
    pub name: String,
    pub class: Option<String>,
    /// The driver bound to it, or else to its nearest parent that has one.
    pub driver: Option<SysfsDriver>,
}

/// The drivers of every bus.
pub(super) fn drivers(root: &Path) -> Vec<SysfsDriver> {
    let entries = |path: &Path| fs::read_dir(path).into_iter().flatten().flatten();
    let mut folders: Vec<_> = entries(&root.join("sys/bus"))
        .flat_map(|bus| entries(&bus.path().join("drivers")))
        .map(|driver| driver.path())
        .collect();
    folders.sort();
    folders.iter().filter_map(|it| driver_at(it)).collect()
}

impl Device {
    /// Looks up a device node, or a device's or driver's folder in sysfs.
    pub fn at(root: &Path, path: &Path) -> Result<Self, Error> {
        let refusal = |cause: String| {
            let summary = format!("cannot find the driver of {}: {cause}", path.display());
            Error::new(ErrorKind::NotFound, summary)
                .hint("give a device such as /dev/tpm0, its folder in /sys, or a module's name")
        };
        let given = root.join(path.strip_prefix("/").unwrap_or(path));
        let file = given.metadata().map_err(|it| refusal(it.to_string()))?;
        let numbered = |kind: &str| {
            let (major, minor) = (libc::major(file.rdev()), libc::minor(file.rdev()));
            root.join(format!("sys/dev/{kind}/{major}:{minor}"))
        };
        let folder = match file.file_type() {
            kind if kind.is_char_device() => numbered("char"),
            kind if kind.is_block_device() => numbered("block"),
            _ if given.join("uevent").exists() => given,
            _ => return Err(refusal("it is not a device".into())),
        };
        let folder = fs::canonicalize(folder);
        let folder = folder.map_err(|_| refusal("sysfs does not list that device".into()))?;
        let driver = if folder.parent().is_some_and(|it| it.ends_with("drivers")) {
            driver_at(&folder)
        } else {
            let mut parents = folder.ancestors().take_while(|it| !it.ends_with("devices"));
            parents.find_map(|it| driver_at(&it.join("driver")))
        };
        let is_class = |it: &Path| it.parent().is_some_and(|it| it.ends_with("class"));
        let subsystem = fs::read_link(folder.join("subsystem")).ok();
        Ok(Self {
            name: last_name(&folder).unwrap_or_default(),
            class: subsystem.filter(|it| is_class(it)).and_then(last_name),
            driver,
        })
    }
}

fn driver_at(path: &Path) -> Option<SysfsDriver> {
    let folder = fs::canonicalize(path).ok()?;
    Some(SysfsDriver {
        module: fs::read_link(folder.join("module"))
            .ok()
            .and_then(last_name),
        name: last_name(folder)?,
    })
}

fn last_name(path: impl AsRef<Path>) -> Option<String> {
    Some(path.as_ref().file_name()?.to_str()?.to_owned())
}
