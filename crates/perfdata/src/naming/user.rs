//! Finds the very files that were mapped, or none.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use kflame_objects::{Alias, DEBUG_FOLDER, Object, Symbol, open_regular};
use rustc_hash::FxHashMap;

use super::host;
use crate::records::{BuildId, Features, feature};
use crate::sideband::{Image, ImageId, ImageKind, Machine, Mapping};

#[derive(Default)]
struct Found {
    whole: Option<Rc<Object>>,
    /// One that `whole` has not read by itself.
    debug: Option<Rc<Object>>,
}

pub(super) struct UserFiles {
    symfs: Option<PathBuf>,
    by_image: FxHashMap<ImageId, Found>,
    /// By device and inode, since many paths can lead to one file.
    objects: FxHashMap<(u64, u64), Option<Rc<Object>>>,
}

impl UserFiles {
    pub fn new(symfs: Option<PathBuf>) -> Self {
        Self {
            symfs,
            by_image: FxHashMap::default(),
            objects: FxHashMap::default(),
        }
    }

    pub fn symbol_at(
        &mut self,
        machine: &Machine,
        features: &Features,
        mapping: &Mapping,
        address: u64,
    ) -> Option<Symbol> {
        let is_vdso = machine.image(mapping.image).kind == ImageKind::Vdso;
        // A 32-bit process has a vDSO of its own, under the same name.
        let is_64_bit = || {
            features
                .text(feature::ARCH)
                .is_none_or(|it| it.contains("64"))
        };
        if is_vdso && mapping.start >> 32 == 0 && is_64_bit() {
            return None;
        }
        if !self.by_image.contains_key(&mapping.image) {
            let mut found = self.find(machine, features, mapping.image);
            if is_vdso && found.whole.is_none() {
                found.whole = self.own_vdso(machine, features, mapping.image);
            }
            self.by_image.insert(mapping.image, found);
        }
        let Found { whole, debug } = &self.by_image[&mapping.image];
        let within = address - mapping.start;
        let in_debug = debug.as_ref().and_then(|debug| {
            let start = debug.address_of_code_mapping(mapping.bytes)?;
            debug.symbol_at_address(start.checked_add(within)?)
        });
        in_debug.or_else(|| {
            whole
                .as_ref()?
                .symbol_at(mapping.offset.checked_add(within)?)
        })
    }

    fn find(&mut self, machine: &Machine, features: &Features, image_id: ImageId) -> Found {
        let image = machine.image(image_id);
        let symfs = self.symfs.clone();
        let (path, given) = paths_of(image, symfs.as_deref());
        let Some(id) = machine.build_id(image_id) else {
            let is_same = |file: &Metadata| is_recorded_file(image, features, file);
            let whole = match given {
                Some(given) => self.read(&given, |_| true),
                None => path.and_then(|path| self.read(path, is_same)),
            };
            return Found { whole, debug: None };
        };

        let paths = given.into_iter().chain(host::copies(id));
        let whole = self.first_with_id(id, paths.chain(path.map(Path::to_owned)).collect());
        let mut debug_files = host::debug_files(id, symfs.as_deref());
        if whole.is_some() {
            let already_read = self.debug_folder();
            debug_files.retain(|path| !path.starts_with(&already_read));
        }
        let debug = self.first_with_id(id, debug_files);
        Found { whole, debug }
    }

    fn first_with_id(&mut self, id: &BuildId, paths: Vec<PathBuf>) -> Option<Rc<Object>> {
        let mut objects = paths.iter().filter_map(|path| self.read(path, |_| true));
        objects.find(|object| id.matches(object.build_id()))
    }

    fn own_vdso(
        &self,
        machine: &Machine,
        features: &Features,
        image: ImageId,
    ) -> Option<Rc<Object>> {
        let ours = read_object(&host::vdso()?, &self.debug_folder())?;
        is_recorded_vdso(machine.build_id(image), features, ours.build_id()).then_some(ours)
    }

    fn debug_folder(&self) -> PathBuf {
        let root = self.symfs.as_deref().unwrap_or(Path::new("/"));
        host::under(root, Path::new(DEBUG_FOLDER))
    }

    fn read(&mut self, path: &Path, is_wanted: impl Fn(&Metadata) -> bool) -> Option<Rc<Object>> {
        let file = open_regular(path, is_wanted).ok()?;
        let (metadata, debug_folder) = (file.metadata().ok()?, self.debug_folder());
        let read = || read_object(&file, &debug_folder);
        let entry = self.objects.entry((metadata.dev(), metadata.ino()));
        entry.or_insert_with(read).clone()
    }
}

fn read_object(file: &File, debug_folder: &Path) -> Option<Rc<Object>> {
    let object = Object::read(file, debug_folder).ok()?;
    Some(Rc::new(object.preferring(Alias::AsPerf)))
}

/// A mapped file's own path, and that path under `--symfs`.
pub(super) fn paths_of<'a>(
    image: &'a Image,
    symfs: Option<&Path>,
) -> (Option<&'a Path>, Option<PathBuf>) {
    let path = Some(image.path()).filter(|it| image.kind == ImageKind::File && it.has_root());
    (
        path,
        symfs.zip(path).map(|(root, path)| host::under(root, path)),
    )
}

/// Whether this machine's vDSO, whose build id is `ours`, is the recorded one.
pub(super) fn is_recorded_vdso(
    recorded: Option<&BuildId>,
    features: &Features,
    ours: Option<&[u8]>,
) -> bool {
    match recorded {
        Some(id) => id.matches(ours),
        None => host::made(features) == Some(true),
    }
}

/// For recordings without build ids: those in pipe mode, and those that were cut off.
pub(super) fn is_recorded_file(image: &Image, features: &Features, file: &Metadata) -> bool {
    let device = (libc::major(file.dev()), libc::minor(file.dev()));
    // A rebuilt program often gets its old inode again.
    let times = file.modified().ok().zip(features.written);
    let inode = image
        .inode
        .filter(|_| times.is_none_or(|(changed, recorded)| changed <= recorded));
    inode.is_some_and(|inode| {
        // btrfs and overlays give `stat` another device than they give perf.
        inode.number == file.ino() && host::made(features).unwrap_or(inode.device == device)
    })
}
