//! The samples that have a BPF program on their stack, each from the outermost such frame inwards.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::bail;
use kflame_capture::{Chain, ChainSampler};
use kflame_kernel::{Symbol, Symbols};
use kflame_perfdata::bpf::Program;
use kflame_profile::{Accounting, Frame, Profile, UNKNOWN};

use crate::catalog::HIDDEN;

struct Code {
    program: u32,
    end: u64,
    symbol: String,
}

pub struct Flame {
    pub(super) sampler: ChainSampler,
    symbols: Arc<Symbols>,
    offsets: bool,
    /// The functions of the loaded programs, by their start.
    code: BTreeMap<u64, Code>,
    /// The stacks that are not yet in the profile, outermost frame first.
    new: HashMap<Vec<Frame>, u64>,
    counted: u64,
    left_out: u64,
}

impl Flame {
    pub fn start(symbols: Arc<Symbols>, hertz: u32, offsets: bool) -> anyhow::Result<Self> {
        if symbols.hidden() {
            bail!("cannot tell which samples fall in BPF programs: {HIDDEN}");
        }
        Ok(Self {
            sampler: ChainSampler::start(hertz)?,
            symbols,
            offsets,
            code: BTreeMap::new(),
            new: HashMap::new(),
            counted: 0,
            left_out: 0,
        })
    }

    pub fn learn(&mut self, program: &Program) {
        for function in program.functions.iter().filter(|it| it.address != 0) {
            let code = Code {
                program: program.id,
                end: function.addresses().end,
                symbol: function.symbol(),
            };
            self.code.insert(function.address, code);
        }
    }

    pub fn keep_only(&mut self, is_loaded: impl Fn(u32) -> bool) {
        self.code.retain(|_, it| is_loaded(it.program));
    }

    pub fn count(&mut self, chains: Vec<Chain>) {
        for chain in chains {
            let chain = chain.addresses(|sampled, call| self.is_caller(sampled, call));
            // A return address can lie past the end of the function that called.
            let places = chain.iter().enumerate().rev();
            let places = places.map(|(depth, &it)| (it, it.wrapping_sub(depth.min(1) as u64)));
            let beneath = places.skip_while(|it| self.code_at(it.1).is_none());
            let stack =
                Vec::from_iter(beneath.map(|(address, within)| self.frame(address, within)));
            if stack.is_empty() {
                self.left_out += 1;
            } else {
                self.counted += 1;
                *self.new.entry(stack).or_default() += 1;
            }
        }
    }

    pub fn add_to(&mut self, profile: &mut Profile) {
        for (stack, samples) in self.new.drain() {
            let path = Vec::from_iter(stack.into_iter().map(|it| profile.intern(it)));
            let node = profile.stack(&path, false);
            profile.add(node, 0, samples);
        }
        profile.accounting = Accounting {
            hits: self.counted + self.sampler.lost(),
            counted: self.counted,
            lost: self.sampler.lost(),
            left_out: self.left_out,
            throttled: self.sampler.throttled,
            backend: "perf-event".into(),
            every: 1,
            ..Accounting::default()
        };
    }

    /// After a tail call, a program's link register still points into the program before it.
    fn is_caller(&self, sampled: u64, call: u64) -> bool {
        let function = |address| self.symbols.containing(address);
        let is_elsewhere = || function(call).is_some_and(|it| Some(it) != function(sampled));
        self.code_at(sampled).is_none() && (self.code_at(call).is_some() || is_elsewhere())
    }

    fn code_at(&self, address: u64) -> Option<(u64, &Code)> {
        let (&start, code) = self.code.range(..=address).next_back()?;
        (address < code.end).then_some((start, code))
    }

    fn frame(&self, address: u64, within: u64) -> Frame {
        let program = self
            .code_at(within)
            .map(|(start, code)| Symbol::generated(&code.symbol, start));
        // Other code may have taken the place of the generated code that was there at the start.
        let symbol = program.or_else(|| {
            self.symbols
                .containing(within)
                .filter(|it| !it.is_generated())
        });
        let mut frame = symbol.map_or_else(|| Frame::kernel(UNKNOWN), |it| it.frame(address));
        frame.offset.take_if(|_| !self.offsets);
        frame
    }
}
