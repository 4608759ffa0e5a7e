//! The tree of layouts, and its copy in the memory that the programs walk.
//!
//! The programs read while this writes. So a node is written whole in fresh memory and then
//! published with one store, and memory is reused only in a later generation.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, Release};

use rustc_hash::FxHashMap;

use super::lesson::WORD;
use super::measure::Move;
use crate::bpf::types::{self, edge, limit, step, step_op, step_word};
use crate::bpf::{Mapping, Plain};

const MULTIPLIERS_TRIED: u32 = 200;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct TableFull;

#[derive(Clone, Copy, Default)]
struct EdgeHash {
    multiplier: u32,
    mask: u32,
}

struct Node {
    /// `None` for a leaf.
    way: Option<Move>,
    /// Words and their nodes. The first is inline, and the others are hashed.
    children: Vec<(u64, usize)>,
    hash: EdgeHash,
    offset: usize,
}

/// What points at a node.
#[derive(Clone, Copy)]
enum Parent {
    Hook(u32),
    Edge { node: usize, child: usize },
}

pub(super) struct Table {
    pub(super) steps: Mapping,
    pub(super) roots: Mapping,
    nodes: Vec<Node>,
    hooks: FxHashMap<u32, usize>,
    used_bytes: usize,
    generation: u32,
}

impl EdgeHash {
    fn place(self, word: u64) -> usize {
        ((word as u32).wrapping_mul(self.multiplier) >> 16 & self.mask) as usize
    }

    fn edge_offset(self, word: u64) -> usize {
        size_of::<step>() + self.place(word) * size_of::<edge>()
    }

    fn separates(self, children: &[(u64, usize)]) -> bool {
        let mut taken = vec![false; self.mask as usize + 1];
        let mut places = children.iter().map(|&(word, _)| self.place(word));
        places.all(|place| !std::mem::replace(&mut taken[place], true))
    }

    fn perfect_for(children: &[(u64, usize)]) -> Option<Self> {
        let smallest = children.len().next_power_of_two() as u32;
        let sizes = std::iter::successors(Some(smallest), |size| Some(size * 2));
        sizes
            .take_while(|&size| size <= limit::MAX_EDGES.0)
            .flat_map(|size| {
                (1..=MULTIPLIERS_TRIED).map(move |attempt| Self {
                    multiplier: attempt.wrapping_mul(0x9E37_79B9) | 1,
                    mask: size - 1,
                })
            })
            .find(|hash| hash.separates(children))
    }
}

impl Table {
    pub fn new(steps: Mapping, roots: Mapping) -> Self {
        Self {
            steps,
            roots,
            nodes: Vec::new(),
            hooks: FxHashMap::default(),
            used_bytes: 0,
            generation: 0,
        }
    }

    /// The programs must already be in the new generation.
    pub fn clear(&mut self, generation: u32) {
        self.nodes.clear();
        self.hooks.clear();
        self.used_bytes = 0;
        self.generation = generation;
    }

    pub fn insert(
        &mut self,
        hook: u32,
        path: &[(Move, u64)],
        counter: u32,
    ) -> Result<(), TableFull> {
        let mut parent = Parent::Hook(hook);
        let root = self.hooks.get(&hook).copied();
        // If the anchor has moved, nothing measured from it holds.
        let first_move = path.first().map(|(way, _)| way);
        let Some(mut node) = root.filter(|&root| self.nodes[root].way.as_ref() == first_move)
        else {
            let chain = self.new_chain(path, counter)?;
            self.publish(parent, chain);
            return Ok(());
        };

        let mut rest = path;
        while let Some(((way, word), after)) = rest.split_first() {
            let (word, after) = match (&self.nodes[node].way, way) {
                (None, _) => return Ok(()),
                (Some(Move::End(known)), Move::End(new)) if known != new => return Ok(()),
                (Some(Move::End(_)), Move::End(_)) => (*word, after),
                (Some(Move::End(_)), _) => (step_word::STACK_GOES_ON.0.into(), rest),
                (Some(_), Move::End(_)) => {
                    node = self.new_node(way, step_word::STACK_GOES_ON.0.into(), node)?;
                    self.publish(parent, node);
                    (*word, after)
                }
                (Some(_), _) => {
                    self.refine(parent, node, way)?;
                    (*word, after)
                }
            };
            let children = &self.nodes[node].children;
            let Some(child) = children.iter().position(|&(known, _)| known == word) else {
                let chain = self.new_chain(after, counter)?;
                return self.add_child(parent, node, word, chain);
            };
            (parent, node, rest) = (Parent::Edge { node, child }, children[child].1, after);
        }
        Ok(())
    }

    /// Keeps the links that every lesson has shown, or else the newest lesson's way.
    fn refine(&mut self, parent: Parent, node: usize, seen: &Move) -> Result<(), TableFull> {
        let known = self.nodes[node].way.take();
        let mut refined = seen.clone();
        if let (Some(Move::Link { links: old, .. }), Move::Link { links, .. }) =
            (&known, &mut refined)
            && old.iter().any(|link| links.contains(link))
        {
            *links = old
                .iter()
                .copied()
                .filter(|it| links.contains(it))
                .collect();
        }
        let changed = known.as_ref().map(encode) != Some(encode(&refined));
        self.nodes[node].way = Some(refined);
        if changed {
            self.write(node)?;
            self.publish(parent, node);
        }
        Ok(())
    }

    fn add_child(
        &mut self,
        parent: Parent,
        node: usize,
        word: u64,
        child: usize,
    ) -> Result<(), TableFull> {
        let Node {
            children,
            hash,
            offset,
            ..
        } = &mut self.nodes[node];
        children.push((word, child));
        if hash.separates(&children[1..]) {
            let edge = *offset + hash.edge_offset(word);
            self.write_edge(edge, word, child);
        } else if let Some(wider) = EdgeHash::perfect_for(&children[1..]) {
            *hash = wider;
            self.write(node)?;
            self.publish(parent, node);
        } else {
            // A frame with this many callers leaves the rest to the unwinder.
            children.pop();
        }
        Ok(())
    }

    fn new_chain(&mut self, path: &[(Move, u64)], counter: u32) -> Result<usize, TableFull> {
        let leaf = step {
            op: step_op::STEP_COUNT.0,
            next: counter,
            ..Default::default()
        };
        let offset = self.append(&leaf, 0)?;
        self.nodes.push(Node {
            way: None,
            children: Vec::new(),
            hash: EdgeHash::default(),
            offset,
        });
        let leaf = self.nodes.len() - 1;
        let mut outwards_in = path.iter().rev();
        outwards_in.try_fold(leaf, |child, (way, word)| self.new_node(way, *word, child))
    }

    fn new_node(&mut self, way: &Move, word: u64, child: usize) -> Result<usize, TableFull> {
        self.nodes.push(Node {
            way: Some(way.clone()),
            children: vec![(word, child)],
            hash: EdgeHash::default(),
            offset: 0,
        });
        let node = self.nodes.len() - 1;
        self.write(node)?;
        Ok(node)
    }

    /// Writes an inner node to fresh memory, where nothing points yet.
    fn write(&mut self, node: usize) -> Result<(), TableFull> {
        let Node {
            way: Some(way),
            children,
            hash,
            ..
        } = &self.nodes[node]
        else {
            return Ok(());
        };
        let (hash, (op, link, distance), (word, first)) = (*hash, encode(way), children[0]);
        let header = step {
            word,
            next: self.nodes[first].offset as u32,
            distance,
            link,
            op,
            multiplier: hash.multiplier,
            edge_mask: hash.mask,
        };
        let offset = self.append(&header, hash.mask as usize + 1)?;
        for &(word, child) in &self.nodes[node].children[1..] {
            self.write_edge(offset + hash.edge_offset(word), word, child);
        }
        self.nodes[node].offset = offset;
        Ok(())
    }

    fn append(&mut self, header: &step, edges: usize) -> Result<usize, TableFull> {
        let start = self.used_bytes;
        let end = start + size_of::<step>() + edges * size_of::<edge>();
        if end > limit::LAYOUT_TABLE_BYTES.0 as usize {
            return Err(TableFull);
        }
        let (words, _) = header.as_bytes().as_chunks();
        let mut words = words.iter().copied().map(u64::from_ne_bytes);
        for offset in (start..end).step_by(WORD as usize) {
            let word = words.next().unwrap_or(0);
            self.steps.u64(offset).store(word, Relaxed);
        }
        self.used_bytes = end;
        Ok(start)
    }

    fn write_edge(&self, edge: usize, word: u64, child: usize) {
        let next = self.steps.u64(edge + offset_of!(edge, next));
        next.store(self.nodes[child].offset as u64, Release);
        let known = self.steps.u64(edge + offset_of!(edge, word));
        known.store(word, Release);
    }

    fn publish(&mut self, parent: Parent, target: usize) {
        let offset = self.nodes[target].offset as u32;
        match parent {
            Parent::Hook(hook) => {
                self.hooks.insert(hook, target);
                let root = types::layout_root {
                    step: offset,
                    generation: self.generation,
                };
                let word = u64::from(root.generation) << 32 | u64::from(root.step);
                let entry = self.roots.u64(hook as usize * size_of_val(&root));
                entry.store(word, Release);
            }
            Parent::Edge { node, child } => {
                self.nodes[node].children[child].1 = target;
                let node = &self.nodes[node];
                let (word, _) = node.children[child];
                if child == 0 {
                    let next = self.steps.u32(node.offset + offset_of!(step, next));
                    next.store(offset, Release);
                } else {
                    self.write_edge(node.offset + node.hash.edge_offset(word), word, target);
                }
            }
        }
    }
}

/// A step's `op`, `link` and `distance`.
fn encode(way: &Move) -> (u32, i32, i32) {
    match *way {
        Move::Fixed(distance) => (step_op::STEP_FIXED.0, 0, distance),
        Move::Link {
            ref links,
            distance,
            switches_stack,
        } => {
            let op = match (switches_stack, links[0].before_jump) {
                (true, false) => step_op::STEP_SWITCH,
                (false, false) => step_op::STEP_LINK,
                (_, true) => step_op::STEP_EARLIER_LINK,
            };
            (op.0, links[0].offset, distance)
        }
        Move::Register => (step_op::STEP_REGISTER.0, 0, WORD as i32),
        Move::End(position) => (step_op::STEP_END.0, position, 0),
    }
}
