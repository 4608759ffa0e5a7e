//! Fits the stack-counting programs and their maps to the request and to the kernel.

use kflame_kernel::{Kernel, Site};

use crate::bpf::{Loaded, Unloaded, page_size, types};
use crate::error::{During, Error};
use crate::hook::{TEMPLATES_FOR_FUNCTIONS, TEMPLATES_FOR_TRACEPOINTS};
use crate::layout::Learner;
use crate::options::{CallersOptions, HookOptions, Progress, Scope, Transport};
use crate::stacks::CpuAreas;

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/callers.bpf.o"));

const COUNTS_RING_BYTES: usize = 2 << 20;
const ROWS_RING_BYTES: usize = 32 << 20;
const LESSONS_RING_BYTES: usize = 2 << 20;
const RING_RECORD_HEADER_BYTES: usize = 8;
const MAX_FRAMES: usize = types::limit::MAX_FRAMES.0 as usize;

/// What function_graph and kretprobes put in place of a return address.
const RETURN_TRAMPOLINES: [&str; 3] = [
    "return_to_handler",
    "arch_rethook_trampoline",
    "__kretprobe_trampoline",
];

pub(super) struct Setup<'a> {
    kernel: &'a Kernel,
    options: &'a CallersOptions,
    pub transport: Transport,
    pub remember: bool,
    pub direct_loads: bool,
    pub return_trampolines: Vec<u64>,
    depth: usize,
    cpus: usize,
    counters: usize,
}

impl<'a> Setup<'a> {
    pub fn new(
        kernel: &'a Kernel,
        options: &'a CallersOptions,
        progress: &mut dyn Progress,
    ) -> Result<Self, Error> {
        let symbols = kernel.symbols()?;
        let transport = options.transport.unwrap_or(match symbols.hidden() {
            true => Transport::Rows,
            false => Transport::Counts,
        });
        if let Some(problem) = kernel
            .environment()
            .address_problem()
            .filter(|_| symbols.hidden())
        {
            let effect = match transport {
                Transport::Rows => "each hit goes by the slower rows transport",
                Transport::Counts => "no stack can be remembered",
            };
            progress.note(&format!(
                "{}, so {effect}\n  {}",
                problem.cause, problem.fix
            ));
        }
        if let Some(problem) = kernel.environment().stack_depth_problem() {
            progress.note(&format!("{}\n  {}", problem.cause, problem.fix));
        }
        let trampolines = RETURN_TRAMPOLINES
            .iter()
            .flat_map(|name| symbols.named(name));
        let cpus = libbpf_rs::num_possible_cpus().during("count the CPUs")?;
        Ok(Self {
            kernel,
            options,
            transport,
            remember: options.remember && transport == Transport::Counts && !symbols.hidden(),
            direct_loads: kernel.btf()?.function("bpf_rdonly_cast").is_some(),
            return_trampolines: trampolines.map(|symbol| symbol.address).collect(),
            depth: options.depth.clamp(1, MAX_FRAMES),
            cpus,
            counters: match transport {
                Transport::Counts => CpuAreas::counters_for(cpus),
                Transport::Rows => 0,
            },
        })
    }

    pub fn load(&self, sites: &[Site]) -> Result<Loaded, Error> {
        let mut object = Unloaded::open(OBJECT)?;
        let scope = &self.options.hooks.scope;
        scope.configure(&mut object)?;
        object.set(".rodata.stacks", &self.settings(sites.len())?)?;
        // A layout root of zeros must belong to no generation.
        let control = types::control {
            counting: 0,
            generation: 1,
        };
        object.set(".data.control", &control)?;
        self.size_maps(&mut object, sites.len())?;
        let has_modules = self
            .kernel
            .btf()?
            .typedef("btf_trace_module_load")
            .is_some();
        if self.transport == Transport::Counts && has_modules {
            object.run_helper("kflame_load");
            object.run_helper("kflame_unload");
        }

        let templates = [TEMPLATES_FOR_FUNCTIONS, TEMPLATES_FOR_TRACEPOINTS];
        let object = object.load(templates.as_flattened())?;
        scope.activate(&object)?;
        Ok(object)
    }

    pub fn cpu_areas(&self, object: &Loaded) -> Result<CpuAreas, Error> {
        let memory = object.mapping("cpu_areas")?;
        Ok(CpuAreas::new(memory, self.cpus, self.counters))
    }

    fn settings(&self, hooks: usize) -> Result<types::stack_settings, Error> {
        let btf = self.kernel.btf()?;
        let one_in = |count: u32| (1 << 32) / u64::from(count.max(1));
        let trampoline = |index| self.return_trampolines.get(index).copied().unwrap_or(0);
        let kernel_max_frames = self.kernel.environment().perf_event_max_stack;
        Ok(types::stack_settings {
            measure_below: one_in(self.options.hooks.every),
            audit_below: one_in(self.options.audit),
            return_trampolines: [trampoline(0), trampoline(1)],
            depth: self.depth as u32,
            kernel_max_frames: kernel_max_frames.unwrap_or(u32::MAX).min(MAX_FRAMES as u32),
            counters: self.counters as u32,
            rows: (self.transport == Transport::Rows).into(),
            remember: self.remember.into(),
            direct_loads: self.direct_loads.into(),
            frame_pointers: btf.unwinds_by_frame_pointers().into(),
            hooks: hooks as u32,
        })
    }

    fn size_maps(&self, object: &mut Unloaded, hooks: usize) -> Result<(), Error> {
        let header = size_of::<types::stack_header>();
        let (default_ring, record) = match self.transport {
            Transport::Counts => (COUNTS_RING_BYTES, header + self.depth * size_of::<u32>()),
            Transport::Rows => (
                ROWS_RING_BYTES,
                header + self.depth * size_of::<types::row>(),
            ),
        };
        let asked = self.options.ring_bytes.map(|bytes| bytes as usize);
        let ring = asked
            .unwrap_or(default_ring)
            .next_power_of_two()
            .max(page_size());
        if record + RING_RECORD_HEADER_BYTES >= ring {
            return Err(Error::RingTooSmall { ring, record });
        }
        object.set_entries("records", ring)?;
        object.set_entries("cpu_areas", self.cpus)?;
        object.set_value_size("cpu_areas", CpuAreas::area_bytes(self.counters))?;
        object.set_entries("stacks", self.counters.max(1))?;
        let key_words = 2 + self.depth;
        object.set_key_size("stacks", key_words * size_of::<u32>())?;
        if !self.remember {
            return object.set_entries("lessons", page_size());
        }
        object.set_entries("lessons", LESSONS_RING_BYTES)?;
        object.set_value_size("layouts", Learner::table_bytes(hooks))
    }
}

/// The programs as a default run would load them, but never told to count.
pub(crate) fn load_idle(kernel: &Kernel, sites: &[Site]) -> Result<Loaded, Error> {
    struct Silent;
    impl Progress for Silent {
        fn note(&mut self, _: &str) {}
        fn attaching(&mut self, _: usize, _: usize) {}
        fn cancelled(&self) -> bool {
            false
        }
    }
    let options = CallersOptions {
        hooks: HookOptions {
            backend: None,
            force: false,
            every: 1,
            scope: Scope::default(),
        },
        depth: 8,
        offsets: false,
        transport: None,
        remember: true,
        audit: 1,
        ring_bytes: None,
    };
    Setup::new(kernel, &options, &mut Silent)?.load(sites)
}
