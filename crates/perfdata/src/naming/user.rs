//! Finds the very files that were mapped, or none.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use kflame_objects::{Alias, DEBUG_FOLDER, Object, Symbol, open_regular};
use rustc_hash::FxHashMap;

use super::host;
use super::identity::open_recorded;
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
        let vdsos_in = |root: Option<&Path>| match root.filter(|_| image.kind == ImageKind::Vdso) {
            Some(root) => host::installed_vdsos(root, features),
            None => Vec::new(),
        };
        let given = given.or_else(|| {
            vdsos_in(symfs.as_deref())
                .into_iter()
                .find(|it| it.exists())
        });
        let Some(id) = machine.build_id(image_id) else {
            let file = match given {
                Some(given) => open_regular(&given, |_| true).ok(),
                None => path.and_then(|path| open_recorded(path, image, features)),
            };
            let whole = file.and_then(|it| self.read(&it));
            return Found { whole, debug: None };
        };

        let installed = vdsos_in(Some(Path::new("/")));
        let paths = given.into_iter().chain(installed).chain(host::copies(id));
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
        let files = paths
            .iter()
            .filter_map(|it| open_regular(it, |_| true).ok());
        let mut objects = files.filter_map(|it| self.read(&it));
        objects.find(|object| id.matches(object.build_id()))
    }

    fn own_vdso(
        &self,
        machine: &Machine,
        features: &Features,
        image: ImageId,
    ) -> Option<Rc<Object>> {
        let ours = read_object(&host::vdso()?, &self.debug_folder())?;
        is_recorded_vdso(machine, features, image, ours.build_id()).then_some(ours)
    }

    fn debug_folder(&self) -> PathBuf {
        let root = self.symfs.as_deref().unwrap_or(Path::new("/"));
        host::under(root, Path::new(DEBUG_FOLDER))
    }

    fn read(&mut self, file: &File) -> Option<Rc<Object>> {
        let (metadata, debug_folder) = (file.metadata().ok()?, self.debug_folder());
        let read = || read_object(file, &debug_folder);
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
    machine: &Machine,
    features: &Features,
    image: ImageId,
    ours: Option<&[u8]>,
) -> bool {
    // With `--buildid-mmap`, which new perfs default to, only files and the kernel have ids.
    match (machine.build_id(image), machine.kernel_build_id()) {
        (Some(id), _) => id.matches(ours),
        (None, Some(kernel)) => host::runs_kernel(kernel),
        (None, None) => host::made(features) == Some(true),
    }
}
