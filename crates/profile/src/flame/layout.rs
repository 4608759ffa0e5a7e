//! Where the boxes lie. The work follows what is wide enough to see, not the size of the tree.

use super::{BoxId, Flame};

/// A box with its place. Its width is its total.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub id: BoxId,
    /// 0 for the box that the layout starts from.
    pub depth: usize,
    /// In the metric's unit, from the left edge of that box.
    pub start: u64,
}

impl Flame {
    /// The children whose totals are at least `narrowest` and not 0, in the order of their labels.
    pub fn children(&self, id: BoxId, narrowest: u64) -> Vec<BoxId> {
        let is_wide = |&child: &BoxId| self.total(child) >= narrowest.max(1);
        let mut children: Vec<_> = self.all_children(id).filter(is_wide).collect();
        children.sort_unstable_by_key(|&child| (self.label(child), child.0));
        children
    }

    /// `top` and the boxes beyond it that are at least `narrowest` wide, each before its children.
    /// What is too narrow leaves a gap at the right of its parent, as the parent's own value does.
    pub fn layout(&self, top: BoxId, narrowest: u64) -> Vec<Block> {
        let (mut blocks, mut to_place) = (Vec::new(), Vec::new());
        to_place.push(Block {
            id: top,
            depth: 0,
            start: 0,
        });
        while let Some(block) = to_place.pop() {
            let (mut start, depth, first) = (block.start, block.depth + 1, to_place.len());
            for id in self.children(block.id, narrowest) {
                to_place.push(Block { id, depth, start });
                start = start.saturating_add(self.total(id));
            }
            to_place[first..].reverse();
            blocks.push(block);
        }
        blocks
    }
}
