//! Finds each sample's node of the call tree, naming an address only once.

use std::hash::BuildHasher;

use kflame_profile::{Frame, FrameId, FrameKind, NO_STACK, NodeId, Profile};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Error;
use crate::naming::Namer;
use crate::records::{Header, Mode, Sample, call_chain};
use crate::sideband::{ImageId, ImageKind, Machine, Mapping};

/// Addresses differ far more than names, so this memo starts afresh when it is full.
const MOST_PLACES: usize = 1 << 19;
const STEP_SLOTS: usize = 1 << 15;

/// All that decides which child of a node an address leads to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Step {
    parent: NodeId,
    mode: Mode,
    address: u64,
    /// Of the mappings that the address is among.
    version: u64,
}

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
    /// Each slot has the last step with its hash.
    steps: Vec<Option<(Step, NodeId)>>,
    frames: FxHashMap<Place, FrameId>,
    tasks: FxHashMap<Box<str>, NodeId>,
    chain: Vec<(Mode, u64)>,
    /// The kernel frames that were met while its symbols were being read. They have no names yet.
    unnamed: FxHashMap<FrameId, (Option<Mapping>, u64)>,
}

impl Stacks {
    pub fn new(namer: Namer) -> Self {
        Self {
            namer,
            steps: vec![None; STEP_SLOTS],
            frames: FxHashMap::default(),
            tasks: FxHashMap::default(),
            chain: Vec::new(),
            unnamed: FxHashMap::default(),
        }
    }

    pub fn node(
        &mut self,
        profile: &mut Profile,
        machine: &Machine,
        header: &Header,
        sample: &Sample,
    ) -> Result<NodeId, Error> {
        if !self.unnamed.is_empty() && !self.namer.is_busy(machine) {
            self.name_all(profile, machine, header)?;
        }
        let event = &header.events.attributes()[sample.event];
        let [kernel, user] = machine.version(sample.pid);
        let mut node = match machine.task_name(sample.tid) {
            Some(name) => self.task(profile, name),
            None => self.task(profile, &format!(":{}", sample.tid as i32)),
        };
        call_chain(sample, event, &mut self.chain);
        if self.chain.is_empty() {
            node = add_label(profile, node, NO_STACK.into());
        }
        while let Some((mode, address)) = self.chain.pop() {
            let step = Step {
                parent: node,
                mode,
                address,
                version: if mode == Mode::User { user } else { kernel },
            };
            let slot = FxBuildHasher.hash_one(step) as usize % STEP_SLOTS;
            node = match self.steps[slot] {
                Some((known, child)) if known == step => child,
                _ => {
                    let frame = self.frame(profile, machine, header, sample.pid, step)?;
                    let child = profile.child(node, frame);
                    self.steps[slot] = Some((step, child));
                    child
                }
            };
        }
        Ok(node)
    }

    /// Makes the tree anew with every frame named, since that can bring two nodes together.
    pub fn name_all(
        &mut self,
        profile: &mut Profile,
        machine: &Machine,
        header: &Header,
    ) -> Result<(), Error> {
        if self.unnamed.is_empty() {
            return Ok(());
        }
        let mut frames = profile.frames().to_vec();
        for (id, (mapping, address)) in self.unnamed.drain() {
            let (features, mapping) = (&header.features, mapping.as_ref());
            frames[id.index()] =
                (self.namer).frame(machine, features, Mode::Kernel, mapping, address)?;
        }
        let mut named = Profile::new(profile.metrics().to_vec());
        let frames: Vec<FrameId> = frames.into_iter().map(|it| named.intern(it)).collect();
        let mut nodes = Vec::new();
        for old in profile.nodes() {
            let edge = profile.parent_and_frame(old);
            let new = edge.map_or(old, |(parent, frame)| {
                named.child(nodes[parent.index()], frames[frame.index()])
            });
            for (metric, &value) in profile.values(old).iter().enumerate() {
                named.add(new, metric, value);
            }
            nodes.push(new);
        }
        named.accounting = std::mem::take(&mut profile.accounting);
        *profile = named;
        self.steps.fill(None);
        self.frames.clear();
        self.tasks.clear();
        Ok(())
    }

    fn task(&mut self, profile: &mut Profile, name: &str) -> NodeId {
        if let Some(&node) = self.tasks.get(name) {
            return node;
        }
        let node = add_label(profile, NodeId::ROOT, name.into());
        self.tasks.insert(name.into(), node);
        node
    }

    fn frame(
        &mut self,
        profile: &mut Profile,
        machine: &Machine,
        header: &Header,
        pid: u32,
        Step { mode, address, .. }: Step,
    ) -> Result<FrameId, Error> {
        let mapping = machine.mapping_at(mode, pid, address);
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
        if let Some(&frame) = self.frames.get(&place) {
            return Ok(frame);
        }
        if mode == Mode::Kernel && self.namer.is_busy(machine) {
            let frame = profile.intern(Frame {
                namesake: self.unnamed.len() as u64,
                ..Frame::kernel("")
            });
            self.unnamed.insert(frame, (mapping.copied(), address));
            return Ok(self.remember(place, frame));
        }
        let frame = (self.namer).frame(machine, &header.features, mode, mapping, address)?;
        Ok(self.remember(place, profile.intern(frame)))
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
