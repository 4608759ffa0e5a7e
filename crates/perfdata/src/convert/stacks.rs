//! Finds each sample's node of the call tree, naming an address only once.

use std::borrow::Cow;
use std::hash::BuildHasher;

use kflame_profile::{Frame, FrameId, FrameKind, NO_STACK, NodeId, Profile};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Error;
use crate::naming::Namer;
use crate::records::{Header, Link, Mode};
use crate::sideband::{ImageId, ImageKind, Machine, Mapping};

/// Addresses differ far more than names, so this memo starts afresh when it is full.
const MOST_PLACES: usize = 1 << 19;
const STEP_SLOTS: usize = 1 << 15;

/// All that decides which child of a node an address leads to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Step {
    parent: NodeId,
    link: Link,
    /// Of the mappings that the address is among.
    version: u64,
}

/// An address with what lay there at one moment.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Placed {
    pub link: Link,
    mapping: Option<Mapping>,
}

impl Placed {
    pub fn new(machine: &Machine, pid: u32, link: Link) -> Self {
        let mapping = machine.mapping_of(pid, link).copied();
        Self { link, mapping }
    }
}

/// A sample's stack, in two parts that are both innermost first.
pub(super) struct Stack<'a> {
    pub task: &'a str,
    pub pid: u32,
    /// These lie among the mappings of the present.
    pub outer: &'a [Link],
    pub inner: &'a [Placed],
}

pub(super) fn task_name(machine: &Machine, tid: u32) -> Cow<'_, str> {
    (machine.task_name(tid)).map_or_else(|| format!(":{}", tid as i32).into(), Cow::from)
}

/// All that decides a frame.
#[derive(PartialEq, Eq, Hash)]
enum Place {
    Kernel {
        mapped: Option<(ImageId, u64)>,
        link: Link,
    },
    /// With the offset into the file, and whether that is a return address.
    User(ImageId, u64, bool),
    Nowhere(Mode),
}

pub(super) struct Stacks {
    pub namer: Namer,
    /// Each slot has the last step with its hash.
    steps: Vec<Option<(Step, NodeId)>>,
    frames: FxHashMap<Place, FrameId>,
    tasks: FxHashMap<Box<str>, NodeId>,
    /// The kernel frames that were met while its symbols were being read. They have no names yet.
    unnamed: FxHashMap<FrameId, Placed>,
}

impl Stacks {
    pub fn new(namer: Namer) -> Self {
        Self {
            namer,
            steps: vec![None; STEP_SLOTS],
            frames: FxHashMap::default(),
            tasks: FxHashMap::default(),
            unnamed: FxHashMap::default(),
        }
    }

    pub fn node(
        &mut self,
        profile: &mut Profile,
        machine: &Machine,
        header: &Header,
        stack: Stack,
    ) -> Result<NodeId, Error> {
        if !self.unnamed.is_empty() && !self.namer.is_busy(machine) {
            self.name_all(profile, machine, header)?;
        }
        let [kernel, user] = machine.version(stack.pid);
        let mut node = self.task(profile, stack.task);
        if stack.outer.is_empty() && stack.inner.is_empty() {
            node = add_label(profile, node, NO_STACK.into());
        }
        for &(mut link) in stack.outer.iter().rev() {
            let mut version = kernel;
            if link.mode == Mode::User {
                // Only in the kernel does the callee matter, so more steps are alike without it.
                (version, link.callee) = (user, link.callee.and(Some(0)));
            }
            let step = Step {
                parent: node,
                link,
                version,
            };
            let slot = FxBuildHasher.hash_one(step) as usize % STEP_SLOTS;
            node = match self.steps[slot] {
                Some((known, child)) if known == step => child,
                _ => {
                    let placed = Placed::new(machine, stack.pid, link);
                    let frame = self.frame(profile, machine, header, placed)?;
                    let child = profile.child(node, frame);
                    self.steps[slot] = Some((step, child));
                    child
                }
            };
        }
        for &placed in stack.inner.iter().rev() {
            let frame = self.frame(profile, machine, header, placed)?;
            node = profile.child(node, frame);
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
        for (id, Placed { link, mapping }) in self.unnamed.drain() {
            let (features, mapping) = (&header.features, mapping.as_ref());
            frames[id.index()] = (self.namer).link_frame(machine, features, mapping, link)?;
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
        placed: Placed,
    ) -> Result<FrameId, Error> {
        let (link, mapping) = (placed.link, placed.mapping.as_ref());
        let Link { mode, address, .. } = link;
        let place = match (mode, mapping) {
            (Mode::Kernel, _) => Place::Kernel {
                mapped: mapping.map(|it| (it.image, it.start)),
                link,
            },
            (_, Some(it)) if machine.image(it.image).kind == ImageKind::Anonymous => {
                Place::User(it.image, 0, false)
            }
            (_, Some(it)) => {
                let offset = it.offset.wrapping_add(address - it.start);
                Place::User(it.image, offset, link.callee.is_some())
            }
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
            self.unnamed.insert(frame, placed);
            return Ok(self.remember(place, frame));
        }
        let frame = (self.namer).link_frame(machine, &header.features, mapping, link)?;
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
