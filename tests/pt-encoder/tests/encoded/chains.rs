//! How many instructions each thread ran under each chain of calls.

use std::collections::BTreeMap;
use std::path::Path;

use kflame_branch::follow::{Follower, Now, Run, follow};
use kflame_branch::machine::Call;
use kflame_branch::recording::Recording;
use kflame_perfdata::Options;

pub type Chains = BTreeMap<(u32, String), u64>;

struct Counter(Chains);

impl Follower for Counter {
    fn run(&mut self, now: &mut Now, stack: &[Call], run: Run) {
        let name = |call: &Call| &*now.functions.frame(call.function).name;
        let chain = Vec::from_iter(stack.iter().map(name)).join(";");
        *self.0.entry((now.task.tid, chain)).or_default() += u64::from(run.instructions);
    }
}

pub fn of(path: &Path) -> Chains {
    let (recording, names) = Recording::open(path, &Options::default()).unwrap();
    let (mut now, mut counter) = (Now::new(&recording, names), Counter(Chains::new()));
    follow(&mut now, true, &mut counter, &mut |_| {}).unwrap();
    counter.0
}
