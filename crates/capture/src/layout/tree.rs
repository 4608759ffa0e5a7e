//! Every learned layout, as one tree for each hook, and kept in step with the programs' table.

use rustc_hash::FxHashMap;

use super::measure::Move;
use super::plan::Place;
use super::table::{EdgeHash, Table, TableFull};
use crate::bpf::types::{check, limit, turn, turn_op};

/// In place of a word, leads from a `Move::End` to the stacks that are longer.
const GOES_ON: u64 = 1;

#[derive(Default)]
struct Node {
    /// `None` for a leaf.
    way: Option<Move>,
    /// Of the stack that ends here, for a leaf or `Move::End`.
    counter: u32,
    /// What the move may find, and the node that follows each. The first continues the node's run,
    /// and the others are the edges of its fork.
    words: Vec<u64>,
    children: Vec<usize>,
    hash: EdgeHash,
    /// Where a walk is before the node's step, and after it.
    before: Place,
    after: Place,
    /// Offsets in the table. Only a root, or the end of an edge, has a `run`.
    run: u32,
    check: u32,
    fork: u32,
}

/// What points at a run.
#[derive(Clone, Copy)]
enum Entrance {
    Hook(u32),
    Edge { node: usize, child: usize },
}

/// A run that can still grow at its start.
struct OpenRun {
    /// The last comes first, each with its node.
    checks: Vec<(usize, check)>,
    turn: u32,
}

/// Which of a node's edges lead to copies when it is written again.
#[derive(Clone, Copy, PartialEq)]
enum Edges {
    Changed,
    All,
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
        let mut entrance = Entrance::Hook(hook);
        // If the anchor has moved, nothing measured from it holds.
        let same_start =
            |&root: &usize| self.nodes[root].way.as_ref() == path.first().map(|it| &it.0);
        let Some(mut node) = self.roots.get(&hook).copied().filter(same_start) else {
            let chain = self.new_chain(path, counter);
            self.roots.insert(hook, chain);
            return self.rewrite(entrance, Edges::All);
        };

        let mut rest = path;
        while let Some(((way, word), after)) = rest.split_first() {
            let (word, after) = match (&self.nodes[node].way, way) {
                (None, _) | (Some(Move::End(_)), Move::End(_)) => return Ok(()),
                (Some(Move::End(_)), _) => (GOES_ON, rest),
                (Some(_), Move::End(_)) => {
                    let longer = std::mem::take(&mut self.nodes[node]);
                    self.nodes.push(longer);
                    self.nodes[node] = Node {
                        counter,
                        ..Node::leading_to(way, GOES_ON, self.nodes.len() - 1)
                    };
                    return self.rewrite(entrance, Edges::Changed);
                }
                (Some(known), _) if known == way => (*word, after),
                (Some(known), _) => {
                    let refined = refine(known, way);
                    let changed = !same_step(known, &refined);
                    self.nodes[node].way = Some(refined);
                    if changed {
                        self.rewrite(entrance, Edges::Changed)?;
                    }
                    (*word, after)
                }
            };
            let Some(child) = self.nodes[node].words.iter().position(|&it| it == word) else {
                let overruns = self.nodes[node]
                    .after
                    .overruns(after.iter().map(|it| &it.0));
                let chain = self.new_chain(after, counter);
                self.add_child(entrance, node, word, chain)?;
                // Windows stop at forks when they are planned anew, and this is one now.
                return match overruns {
                    true => self.rewrite(Entrance::Hook(hook), Edges::All),
                    false => Ok(()),
                };
            };
            if child > 0 {
                entrance = Entrance::Edge { node, child };
            }
            (node, rest) = (self.nodes[node].children[child], after);
        }
        Ok(())
    }

    fn add_child(
        &mut self,
        entrance: Entrance,
        node: usize,
        word: u64,
        child: usize,
    ) -> Result<(), TableFull> {
        let fork = &mut self.nodes[node];
        let hashed = [&fork.words[..], &[word]].concat().split_off(1);
        let fits = fork.fork != 0 && fork.hash.separates(&hashed);
        if !fits {
            // A frame with more callers than any hash can part leaves the rest to the unwinder.
            let Some(wider) = fork.hash.widened_for(&hashed) else {
                return Ok(());
            };
            fork.hash = wider;
        }
        fork.words.push(word);
        fork.children.push(child);
        if hashed.is_empty() {
            return self.rewrite(entrance, Edges::Changed);
        }
        if fits {
            let child = hashed.len();
            return self.rewrite(Entrance::Edge { node, child }, Edges::All);
        }
        let place = fork.after.clone();
        self.write(child, place, Edges::All)?;
        let fork = self.write_fork(node)?;
        self.table.set_turn(self.nodes[node].check, fork);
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
        inwards.fold(leaf, |child, (way, word)| {
            self.nodes.push(Node::leading_to(way, *word, child));
            self.nodes.len() - 1
        })
    }

    /// Writes all that lies behind the entrance to fresh memory, and then points it there.
    fn rewrite(&mut self, entrance: Entrance, copy: Edges) -> Result<(), TableFull> {
        match entrance {
            Entrance::Hook(hook) => {
                let run = self.write(self.roots[&hook], self.start.clone(), copy)?;
                self.table.set_root(hook, run);
            }
            Entrance::Edge { node, child } => {
                let fork = &self.nodes[node];
                let run = self.write(fork.children[child], fork.after.clone(), copy)?;
                let fork = &self.nodes[node];
                self.table
                    .set_edge(fork.fork, fork.hash, fork.words[child], run);
            }
        }
        Ok(())
    }

    fn write(&mut self, node: usize, before: Place, copy: Edges) -> Result<u32, TableFull> {
        let run = self.lay_out(node, before, copy)?;
        self.nodes[node].run = self.close(run)?;
        Ok(self.nodes[node].run)
    }

    /// Plans a node and all below it, and writes everything but the run that it starts.
    fn lay_out(&mut self, node: usize, before: Place, copy: Edges) -> Result<OpenRun, TableFull> {
        let counter = self.nodes[node].counter;
        self.nodes[node].before = before.clone();
        let Some(way) = &self.nodes[node].way else {
            return self.open(turn {
                op: turn_op::TURN_COUNT.0 as u16,
                counter,
                ..Default::default()
            });
        };
        let only_child = |&node: &usize| match self.nodes[node].children[..] {
            [child] => Some(child),
            _ => None,
        };
        let ahead = std::iter::successors(only_child(&node), only_child);
        let step = before.step(way, ahead.map_while(|it| self.nodes[it].way.as_ref()));
        self.nodes[node].after = step.after.clone();

        let children = self.nodes[node].children.len();
        for edge in 1..children {
            let child = self.nodes[node].children[edge];
            if copy == Edges::All || self.nodes[child].before != step.after {
                self.write(child, step.after.clone(), copy)?;
                self.nodes[node].fork = 0;
            }
        }
        if children > 1 && self.nodes[node].fork == 0 {
            self.write_fork(node)?;
        }
        let mut run = match self.nodes[node].children.first() {
            Some(&child) => self.lay_out(child, step.after, copy)?,
            None => OpenRun {
                checks: Vec::new(),
                turn: 0,
            },
        };
        if let Some(peek) = step.peek {
            if run.checks.len() == limit::MAX_RUN_CHECKS.0 as usize {
                run = self.open_before(run, turn::default())?;
            }
            let (word, turn) = (self.nodes[node].words[0], self.nodes[node].fork);
            run.checks.push((node, check { word, peek, turn }));
        }
        match step.turn {
            Some(turn) => self.open_before(run, turn { counter, ..turn }),
            None => Ok(run),
        }
    }

    fn write_fork(&mut self, index: usize) -> Result<u32, TableFull> {
        let node = &self.nodes[index];
        let fork = self.table.append_fork(node.after.last_word(), node.hash)?;
        for (&word, &child) in node.words.iter().zip(&node.children).skip(1) {
            self.table
                .set_edge(fork, node.hash, word, self.nodes[child].run);
        }
        self.nodes[index].fork = fork;
        Ok(fork)
    }

    fn open(&mut self, last: turn) -> Result<OpenRun, TableFull> {
        Ok(OpenRun {
            checks: Vec::new(),
            turn: self.table.append(&last)?,
        })
    }

    fn open_before(&mut self, next: OpenRun, last: turn) -> Result<OpenRun, TableFull> {
        let run = self.close(next)?;
        self.open(turn { run, ..last })
    }

    fn close(&mut self, run: OpenRun) -> Result<u32, TableFull> {
        let mut start = None;
        for (node, check) in run.checks.iter().rev() {
            self.nodes[*node].check = self.table.append(check)?;
            start.get_or_insert(self.nodes[*node].check);
        }
        let end = self.table.append(&check {
            turn: run.turn,
            ..Default::default()
        })?;
        Ok(start.unwrap_or(end))
    }
}

impl Node {
    fn leading_to(way: &Move, word: u64, child: usize) -> Self {
        Self {
            way: Some(way.clone()),
            words: vec![word],
            children: vec![child],
            ..Self::default()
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
