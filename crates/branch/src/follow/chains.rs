//! Call chains that outlive their frames, and still gain the callers that are found later.

use rustc_hash::FxHashMap;

use crate::machine::FunctionId;

/// Stands for a frame and all that lies outside it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Chain(u32);

struct Link {
    function: FunctionId,
    outer: Option<Chain>,
    follows_gap: bool,
}

#[derive(Default)]
pub(super) struct Chains {
    links: Vec<Link>,
    called: FxHashMap<(Chain, FunctionId), Chain>,
}

impl Chains {
    pub fn called(&mut self, caller: Chain, function: FunctionId) -> Chain {
        let known = self.called.get(&(caller, function)).copied();
        known.unwrap_or_else(|| {
            let chain = self.found(Some(caller), function, false);
            self.called.insert((caller, function), chain);
            chain
        })
    }

    /// It is shared with no other frame, so that it can be given a caller.
    pub fn found(
        &mut self,
        outer: Option<Chain>,
        function: FunctionId,
        follows_gap: bool,
    ) -> Chain {
        self.links.push(Link {
            function,
            outer,
            follows_gap,
        });
        Chain(self.links.len() as u32 - 1)
    }

    /// Gives the chain of the caller.
    pub fn add_caller(&mut self, found: Chain, caller: FunctionId) -> Chain {
        let link = &self.links[found.0 as usize];
        let chain = self.found(link.outer, caller, link.follows_gap);
        self.links[found.0 as usize].outer = Some(chain);
        chain
    }

    /// The frames that all the chains end in, innermost first, and whether more lay outside those.
    pub fn shared(&self, chains: &[Chain]) -> (Vec<FunctionId>, bool) {
        let links = |chain: Chain| {
            let link = |it: Chain| &self.links[it.0 as usize];
            std::iter::successors(Some(link(chain)), move |it| it.outer.map(link))
        };
        let first = chains.iter().take(1).flat_map(|&it| links(it));
        let mut shared = Vec::from_iter(first.map(|it| it.function));
        let mut is_cut = false;
        for &chain in chains {
            let pairs = links(chain).zip(&shared);
            let count = pairs.take_while(|(a, b)| a.function == **b).count();
            is_cut |= count < shared.len() || links(chain).nth(count).is_some();
            is_cut |= links(chain).last().is_some_and(|it| it.follows_gap);
            shared.truncate(count);
        }
        (shared, is_cut)
    }
}
