//! Every learned layout, as one tree for each hook, and kept in step with the programs' table.

use rustc_hash::FxHashMap;

use super::measure::Move;
use super::plan::Place;
use super::table::{EdgeHash, Table, TableFull};
use crate::bpf::types::{step, step_op, step_word};

const GOES_ON: u64 = step_word::STACK_GOES_ON.0 as u64;

#[derive(Default)]
struct Node {
    /// `None` for a leaf.
    way: Option<Move>,
    /// Of the stack that ends here, for a leaf or `Move::End`.
    counter: u32,
    /// What the move may find, and the node that follows each. The table has the first inline.
    words: Vec<u64>,
    children: Vec<usize>,
    hash: EdgeHash,
    /// Where a walk is before the node's step, and after it.
    before: Place,
    after: Place,
    offset: usize,
}

/// What points at a node.
#[derive(Clone, Copy)]
enum Parent {
    Hook(u32),
    Edge { node: usize, child: usize },
}

pub(super) struct Tree {
    pub(super) table: Table,
    nodes: Vec<Node>,
    roots: FxHashMap<u32, usize>,
    start: Place,
}

impl Tree {
    pub fn new(table: Table, use_windows: bool) -> Self {
        Self {
            start: Place::at_anchor(use_windows),
            table,
            nodes: Vec::new(),
            roots: FxHashMap::default(),
        }
    }

    pub fn clear(&mut self, generation: u32) {
        self.table.clear(generation);
        self.nodes.clear();
        self.roots.clear();
    }

    pub fn insert(
        &mut self,
        hook: u32,
        path: &[(Move, u64)],
        counter: u32,
    ) -> Result<(), TableFull> {
        let mut parent = Parent::Hook(hook);
        // If the anchor has moved, nothing measured from it holds.
        let same_start =
            |&root: &usize| self.nodes[root].way.as_ref() == path.first().map(|it| &it.0);
        let Some(mut node) = self.roots.get(&hook).copied().filter(same_start) else {
            let chain = self.new_chain(path, counter);
            return self.rewrite(parent, chain, self.start.clone());
        };

        let mut rest = path;
        while let Some(((way, word), after)) = rest.split_first() {
            let place = self.nodes[node].before.clone();
            let (word, after) = match (&self.nodes[node].way, way) {
                (None, _) | (Some(Move::End(_)), Move::End(_)) => return Ok(()),
                (Some(Move::End(_)), _) => (GOES_ON, rest),
                (Some(_), Move::End(_)) => {
                    let end = self.new_node(way, GOES_ON, node);
                    self.nodes[end].counter = counter;
                    return self.rewrite(parent, end, place);
                }
                (Some(known), _) => {
                    let refined = refine(known, way);
                    let changed = !same_step(known, &refined);
                    self.nodes[node].way = Some(refined);
                    if changed {
                        self.rewrite(parent, node, place)?;
                    }
                    (*word, after)
                }
            };
            let Some(child) = self.nodes[node].words.iter().position(|&it| it == word) else {
                let overruns = self.nodes[node]
                    .after
                    .overruns(after.iter().map(|it| &it.0));
                let chain = self.new_chain(after, counter);
                self.add_child(parent, node, word, chain)?;
                // Windows stop at forks when they are planned anew, and this is one now.
                return match overruns {
                    true => self.rewrite(Parent::Hook(hook), self.roots[&hook], self.start.clone()),
                    false => Ok(()),
                };
            };
            parent = Parent::Edge { node, child };
            (node, rest) = (self.nodes[node].children[child], after);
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
        let fork = &mut self.nodes[node];
        let hashed = [&fork.words[..], &[word]].concat().split_off(1);
        let fits = !hashed.is_empty() && fork.hash.separates(&hashed);
        if !fits {
            // A frame with more callers than any hash can part leaves the rest to the unwinder.
            let Some(wider) = EdgeHash::perfect_for(&hashed) else {
                return Ok(());
            };
            fork.hash = wider;
        }
        fork.words.push(word);
        fork.children.push(child);
        let place = fork.after.clone();
        self.write(child, place)?;
        if fits {
            let edge = Parent::Edge {
                node,
                child: hashed.len(),
            };
            self.publish(edge, child);
        } else {
            let step = self.table.step_at(self.nodes[node].offset);
            self.write_step(node, step)?;
            self.publish(parent, node);
        }
        Ok(())
    }

    fn new_chain(&mut self, path: &[(Move, u64)], counter: u32) -> usize {
        let (way, path) = match path.split_last() {
            Some(((end @ Move::End(_), _), rest)) => (Some(end.clone()), rest),
            _ => (None, path),
        };
        self.nodes.push(Node {
            way,
            counter,
            ..Node::default()
        });
        let leaf = self.nodes.len() - 1;
        let inwards = path.iter().rev();
        inwards.fold(leaf, |child, (way, word)| self.new_node(way, *word, child))
    }

    fn new_node(&mut self, way: &Move, word: u64, child: usize) -> usize {
        self.nodes.push(Node {
            way: Some(way.clone()),
            words: vec![word],
            children: vec![child],
            ..Node::default()
        });
        self.nodes.len() - 1
    }

    fn rewrite(&mut self, parent: Parent, node: usize, place: Place) -> Result<(), TableFull> {
        self.write(node, place)?;
        self.publish(parent, node);
        Ok(())
    }

    /// Plans a node and all below it, and writes them to fresh memory.
    fn write(&mut self, node: usize, before: Place) -> Result<(), TableFull> {
        let Some(way) = &self.nodes[node].way else {
            let leaf = step {
                op: step_op::STEP_COUNT.0 as u16,
                ..Default::default()
            };
            return self.write_step(node, leaf);
        };
        let only_child = |&node: &usize| match self.nodes[node].children[..] {
            [child] => Some(child),
            _ => None,
        };
        let ahead = std::iter::successors(only_child(&node), only_child);
        let (step, after) = before.step(way, ahead.map_while(|it| self.nodes[it].way.as_ref()));
        for child in self.nodes[node].children.clone() {
            self.write(child, after.clone())?;
        }
        (self.nodes[node].before, self.nodes[node].after) = (before, after);
        self.write_step(node, step)
    }

    fn write_step(&mut self, index: usize, mut step: step) -> Result<(), TableFull> {
        let node = &self.nodes[index];
        step.counter = node.counter;
        if let Some((&word, &child)) = node.words.first().zip(node.children.first()) {
            (step.word, step.next) = (word, self.nodes[child].offset as u32);
        }
        let offset = self.table.append(step, node.hash)?;
        for (&word, &child) in node.words.iter().zip(&node.children).skip(1) {
            self.table
                .set_edge(offset, node.hash, word, self.nodes[child].offset);
        }
        self.nodes[index].offset = offset;
        Ok(())
    }

    fn publish(&mut self, parent: Parent, target: usize) {
        let offset = self.nodes[target].offset;
        match parent {
            Parent::Hook(hook) => {
                self.roots.insert(hook, target);
                self.table.set_root(hook, offset);
            }
            Parent::Edge { node, child } => {
                let node = &mut self.nodes[node];
                node.children[child] = target;
                match child {
                    0 => self.table.set_first_edge(node.offset, offset),
                    _ => self
                        .table
                        .set_edge(node.offset, node.hash, node.words[child], offset),
                }
            }
        }
    }
}

/// Keeps the links that every lesson has shown, or else the newest lesson's way.
fn refine(known: &Move, seen: &Move) -> Move {
    let mut refined = seen.clone();
    if let (Move::Link { links: old, .. }, Move::Link { links, .. }) = (known, &mut refined)
        && old.iter().any(|link| links.contains(link))
    {
        *links = old
            .iter()
            .copied()
            .filter(|it| links.contains(it))
            .collect();
    }
    refined
}

/// Only a move's likeliest link reaches the table.
fn same_step(one: &Move, other: &Move) -> bool {
    let likeliest = |way: &Move| {
        let mut way = way.clone();
        if let Move::Link { links, .. } = &mut way {
            links.truncate(1);
        }
        way
    };
    likeliest(one) == likeliest(other)
}
