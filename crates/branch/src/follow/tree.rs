//! The calls made beneath one frame, whose own caller may turn up later.

use rustc_hash::FxHashMap;

use crate::machine::FunctionId;

pub(super) type NodeIndex = u32;

pub(super) struct Node {
    pub parent: Option<NodeIndex>,
    pub function: FunctionId,
    pub instructions: u64,
    pub calls: u64,
    pub time: u64,
    /// Those of its instructions that ran since the last timestamp.
    pub untimed: u64,
    /// The child that was last asked for, which saves a loop most look-ups.
    recent: Option<(FunctionId, NodeIndex)>,
}

#[derive(Default)]
pub(super) struct Tree {
    pub nodes: Vec<Node>,
    /// The nodes that have untimed instructions.
    pub untimed: Vec<NodeIndex>,
    root: Option<NodeIndex>,
    children: FxHashMap<(NodeIndex, FunctionId), NodeIndex>,
}

impl Tree {
    /// Puts all that it holds beneath a new root.
    pub fn add_root(&mut self, function: FunctionId) -> NodeIndex {
        let root = self.add(None, function);
        if let Some(index) = self.root.replace(root) {
            let old = &mut self.nodes[index as usize];
            old.parent = Some(root);
            self.children.insert((root, old.function), index);
        }
        root
    }

    #[inline]
    pub fn child(&mut self, parent: NodeIndex, function: FunctionId) -> NodeIndex {
        if let Some((recent, child)) = self.nodes[parent as usize].recent
            && recent == function
        {
            return child;
        }
        let known = self.children.get(&(parent, function)).copied();
        let child = known.unwrap_or_else(|| {
            let child = self.add(Some(parent), function);
            self.children.insert((parent, function), child);
            child
        });
        self.nodes[parent as usize].recent = Some((function, child));
        child
    }

    #[inline]
    pub fn count(&mut self, index: NodeIndex, instructions: u64) {
        let node = &mut self.nodes[index as usize];
        if node.untimed == 0 && instructions > 0 {
            self.untimed.push(index);
        }
        node.instructions += instructions;
        node.untimed += instructions;
    }

    /// Visits parents before their children, with what the visit of the parent gave.
    pub fn visit<T: Copy>(&self, top: T, mut visit: impl FnMut(T, &Node) -> T) {
        let mut given: Vec<Option<T>> = vec![None; self.nodes.len()];
        // Roots were added from the inside out, and every other node after its parent.
        let roots = self.nodes.iter().enumerate().rev();
        let roots = roots.filter(|(index, it)| it.parent.is_none_or(|it| it as usize > *index));
        for (index, node) in roots.chain(self.nodes.iter().enumerate()) {
            if given[index].is_none() {
                let above = node.parent.and_then(|it| given[it as usize]);
                given[index] = Some(visit(above.unwrap_or(top), node));
            }
        }
    }

    pub fn graft(&mut self, at: NodeIndex, other: &Self) {
        other.visit(at, |parent, theirs| {
            let index = self.child(parent, theirs.function);
            self.count(index, theirs.untimed);
            let ours = &mut self.nodes[index as usize];
            ours.instructions += theirs.instructions - theirs.untimed;
            ours.calls += theirs.calls;
            ours.time = ours.time.saturating_add(theirs.time);
            index
        });
    }

    fn add(&mut self, parent: Option<NodeIndex>, function: FunctionId) -> NodeIndex {
        self.nodes.push(Node {
            parent,
            function,
            instructions: 0,
            calls: 0,
            time: 0,
            untimed: 0,
            recent: None,
        });
        self.nodes.len() as NodeIndex - 1
    }
}
