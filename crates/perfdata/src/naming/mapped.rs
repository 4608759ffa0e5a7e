//! Finds the bytes of a file that was mapped, for those who read its code.

use std::io::Read;
use std::path::{Path, PathBuf};

use kflame_objects::{build_id_of, open_regular};

use super::host;
use super::identity::open_recorded;
use super::user::{is_recorded_vdso, paths_of};
use crate::Options;
use crate::records::Features;
use crate::sideband::{ImageId, ImageKind, Machine};

pub enum MappedFile {
    At(PathBuf),
    /// This machine's vDSO.
    Bytes(Vec<u8>),
}

/// The very file, by the rules by which symbols are trusted.
pub fn mapped_file(
    machine: &Machine,
    features: &Features,
    image_id: ImageId,
    options: &Options,
) -> Option<MappedFile> {
    let (image, id) = (machine.image(image_id), machine.build_id(image_id));
    let (path, given) = paths_of(image, options.symfs.as_deref());
    let found = match id {
        Some(id) => {
            let has_id = |path: &PathBuf| {
                open_regular(path, |_| true).is_ok_and(|it| id.matches(build_id_of(&it).as_deref()))
            };
            let paths = given.into_iter().chain(host::copies(id));
            paths.chain(path.map(Path::to_owned)).find(has_id)
        }
        None if given.is_some() => given.filter(|it| it.is_file()),
        None => path
            .filter(|path| open_recorded(path, image, features).is_some())
            .map(Path::to_owned),
    };
    let own_vdso = || {
        let mut ours = (image.kind == ImageKind::Vdso).then(host::vdso)??;
        let mut bytes = Vec::new();
        ours.read_to_end(&mut bytes).ok()?;
        let is_same = is_recorded_vdso(machine, features, image_id, build_id_of(&ours).as_deref());
        is_same.then_some(MappedFile::Bytes(bytes))
    };
    found.map(MappedFile::At).or_else(own_vdso)
}
