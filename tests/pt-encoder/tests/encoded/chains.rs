//! How many instructions each thread ran under each chain of calls.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;

use kflame_branch::decode::{Sink, replay};
use kflame_branch::flow::{Event, Task};
use kflame_branch::functions::Functions;
use kflame_branch::machine::{Call, Machine, Observer, Symbols, ThreadId};
use kflame_branch::recording::Recording;
use kflame_perfdata::Options;

pub type Chains = BTreeMap<(u32, String), u64>;

struct Counter<'a> {
    functions: Functions<'a>,
    tid: u32,
    chains: Chains,
}

impl Observer for Counter<'_> {
    fn symbols(&mut self) -> &mut dyn Symbols {
        &mut self.functions
    }

    fn thread(&mut self, _: ThreadId, task: Task, _: &[Call]) {
        self.tid = task.tid;
    }

    fn run(&mut self, stack: &[Call], _: u64, _: u64, instructions: u32) {
        let name = |call: &Call| &*self.functions.frame(call.function).name;
        let chain = Vec::from_iter(stack.iter().map(name)).join(";");
        *self.chains.entry((self.tid, chain)).or_default() += u64::from(instructions);
    }
}

struct Follower<'a>(Machine, Counter<'a>);

impl Sink for Follower<'_> {
    fn take(&mut self, events: &[Event]) -> ControlFlow<()> {
        self.0.take(events, &mut self.1);
        ControlFlow::Continue(())
    }
}

pub fn of(path: &Path) -> Chains {
    let (recording, names) = Recording::open(path, &Options::default()).unwrap();
    let counter = Counter {
        functions: Functions::new(&recording, names),
        tid: 0,
        chains: Chains::new(),
    };
    let mut follower = Follower(Machine::new(true), counter);
    replay(&recording, &mut follower).unwrap();
    follower.1.chains
}
