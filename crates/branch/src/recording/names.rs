//! Names the addresses of a trace.

use kflame_perfdata::naming::Namer;
use kflame_perfdata::records::Header;
use kflame_perfdata::sideband::{ImageId, Machine};
use kflame_perfdata::{Error, Options};
use kflame_profile::Frame;

use super::{Recording, mode_of};
use crate::flow::Space;

/// The part of a recording that belongs to one thread.
pub struct Names {
    /// As it was at the end.
    pub(super) machine: Machine,
    namer: Namer,
}

impl Names {
    pub(super) fn new(header: &Header, options: &Options) -> Result<Self, Error> {
        let options = Options {
            offsets: true,
            ..options.clone()
        };
        Ok(Self {
            machine: Machine::new(&header.features),
            namer: Namer::new(&options)?,
        })
    }

    /// The frame has its offset. This searches symbol tables, so callers remember what it gives.
    pub fn frame(
        &mut self,
        recording: &Recording,
        space: Space,
        address: u64,
    ) -> Result<Frame, Error> {
        let (features, mode) = (&recording.header.features, mode_of(address));
        let mapping = recording.mapping(space, address);
        (self.namer).frame(&self.machine, features, mode, mapping.as_ref(), address)
    }

    pub(super) fn kernel_address(
        &mut self,
        header: &Header,
        name: &str,
    ) -> Result<Option<u64>, Error> {
        (self.namer).kernel_address(&self.machine, &header.features, name)
    }

    /// Its path and its build id, for telling the user what to fetch.
    pub fn describe(&self, image: ImageId) -> String {
        let path = self.machine.image(image).path().display();
        match self.machine.build_id(image) {
            Some(id) => format!("{path} (build id {id})"),
            None => format!("{path} (no build id)"),
        }
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    pub fn objects_without_symbols(&self) -> u64 {
        self.namer.objects_without_symbols()
    }

    /// The warnings about all that was named.
    pub fn finish(self) -> Result<Vec<String>, Error> {
        self.namer.finish(&self.machine)
    }
}
