//! Finds each sample's node of the call tree, naming an address only once.

use kflame_profile::{Frame, FrameId, FrameKind, NO_STACK, NodeId, Profile};
use rustc_hash::FxHashMap;

use super::chain;
use crate::Error;
use crate::naming::Namer;
use crate::records::{Header, Mode, Sample};
use crate::sideband::{ImageId, ImageKind, Machine};

/// Raw stacks differ far more than named ones, so both memos start afresh when they are full.
const MOST_CHAIN_BYTES: usize = 4 << 20;
const MOST_PLACES: usize = 1 << 19;

/// All that decides a frame.
#[derive(PartialEq, Eq, Hash)]
enum Place {
    Kernel {
        mapped: Option<(ImageId, u64)>,
        address: u64,
    },
    User(ImageId, u64),
    Nowhere(Mode),
}

pub(super) struct Stacks {
    pub namer: Namer,
    /// By all that decides a stack.
    nodes: FxHashMap<Box<[u8]>, NodeId>,
    chain_bytes: usize,
    frames: FxHashMap<Place, FrameId>,
    key: Vec<u8>,
    chain: Vec<(Mode, u64)>,
}

impl Stacks {
    pub fn new(namer: Namer) -> Self {
        Self {
            namer,
            nodes: FxHashMap::default(),
            chain_bytes: 0,
            frames: FxHashMap::default(),
            key: Vec::new(),
            chain: Vec::new(),
        }
    }

    pub fn node(
        &mut self,
        profile: &mut Profile,
        machine: &Machine,
        header: &Header,
        sample: &Sample,
    ) -> Result<NodeId, Error> {
        let event = &header.events.attributes()[sample.event];
        let task = machine.task_name(sample.tid);
        let [kernel, user] = machine.version(sample.pid);
        let sizes = (sample.call_chain.rest.len() << 8 | sample.mode as usize) as u64;
        let nameless = task.map_or(u64::from(sample.tid) + 1, |_| 0);
        self.key.clear();
        for word in [kernel, user, sample.ip.unwrap_or(0), sizes, nameless] {
            self.key.extend_from_slice(&word.to_ne_bytes());
        }
        self.key.extend_from_slice(sample.call_chain.rest);
        self.key
            .extend_from_slice(task.unwrap_or_default().as_bytes());
        if event.has_branch_call_stacks() {
            self.key.push(0);
            self.key.extend_from_slice(sample.branch_stack.rest);
        }
        if let Some(&node) = self.nodes.get(&self.key[..]) {
            return Ok(node);
        }

        let name = task.map_or_else(|| format!(":{}", sample.tid as i32), Into::into);
        let mut node = add_label(profile, NodeId::ROOT, name);
        chain::read(sample, event, &mut self.chain);
        if self.chain.is_empty() {
            node = add_label(profile, node, NO_STACK.into());
        }
        while let Some((mode, address)) = self.chain.pop() {
            let mapping = machine.mapping_at(mode, sample.pid, address);
            let place = match (mode, mapping) {
                (Mode::Kernel, _) => Place::Kernel {
                    mapped: mapping.map(|it| (it.image, it.start)),
                    address,
                },
                (_, Some(it)) if machine.image(it.image).kind == ImageKind::Anonymous => {
                    Place::User(it.image, 0)
                }
                (_, Some(it)) => Place::User(it.image, it.offset.wrapping_add(address - it.start)),
                (_, None) => Place::Nowhere(mode),
            };
            let frame = match self.frames.get(&place) {
                Some(&frame) => frame,
                None => {
                    let frame =
                        (self.namer).frame(machine, &header.features, mode, mapping, address);
                    self.remember(place, profile.intern(frame?))
                }
            };
            node = profile.child(node, frame);
        }

        self.chain_bytes += self.key.len();
        if self.chain_bytes > MOST_CHAIN_BYTES {
            self.nodes.clear();
            self.chain_bytes = 0;
        }
        self.nodes.insert(self.key[..].into(), node);
        Ok(node)
    }

    fn remember(&mut self, place: Place, frame: FrameId) -> FrameId {
        if self.frames.len() == MOST_PLACES {
            self.frames.clear();
        }
        self.frames.insert(place, frame);
        frame
    }
}

fn add_label(profile: &mut Profile, parent: NodeId, name: String) -> NodeId {
    let frame = profile.intern(Frame {
        kind: FrameKind::Label,
        ..Frame::kernel(name)
    });
    profile.child(parent, frame)
}
