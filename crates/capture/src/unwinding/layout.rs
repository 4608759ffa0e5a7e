//! Finds the members that unwinding reads in the kernel's BTF.

use kflame_kernel::{Btf, Tag, Type, Types};

use crate::bpf::types::kernel_layout;

/// The kernel proper's alone, since to search the modules' for a type that it lacks takes long.
pub(crate) struct OwnTypes<'a>(pub &'a Btf, pub Types<'a>);

impl OwnTypes<'_> {
    fn find(&self, tag: Tag, name: &str) -> Option<Type> {
        self.0
            .has_type(name)
            .then(|| self.1.find(tag, name).found())?
    }

    /// Of a path such as `module.arch.num_orcs`.
    pub fn offset(&self, path: &str) -> Option<i32> {
        let mut names = path.split('.');
        let outermost = (self.find(Tag::Struct, names.next()?)?, 0);
        let inner = |(outer, offset): (Type, i32), name| {
            let member = outer.member(name)?;
            Some((member.ty, offset + member.bit_offset as i32 / 8))
        };
        Some(names.try_fold(outermost, inner)?.1)
    }

    fn distance(&self, name: &str, from: &str, to: &str) -> Option<i32> {
        Some(self.offset(&format!("{name}.{to}"))? - self.offset(&format!("{name}.{from}"))?)
    }

    fn size(&self, name: &str) -> Option<i32> {
        self.find(Tag::Struct, name)?.size()?.try_into().ok()
    }

    pub fn layout(&self) -> kernel_layout {
        let known = kernel_layout {
            frame_record: self.offset("pt_regs.stackframe").unwrap_or(0),
            two_words: self
                .find(Tag::Struct, "__kernel_timespec")
                .map_or(0, |it| it.id()),
            ..Default::default()
        };
        let known = self.with_return_probes(known).unwrap_or(known);
        let known = self.with_shadow_stack(known).unwrap_or(known);
        self.with_modules(known).unwrap_or(known)
    }

    fn with_return_probes(&self, known: kernel_layout) -> Option<kernel_layout> {
        // Without rethooks, as on arm64, a kretprobe keeps the address itself.
        let (list, probe, key) = match self.offset("kretprobe_instance.ret_addr") {
            Some(_) => (
                "task_struct.kretprobe_instances",
                "kretprobe_instance",
                "fp",
            ),
            None => ("task_struct.rethooks", "rethook_node", "frame"),
        };
        Some(kernel_layout {
            return_probes: self.offset(list)?,
            probe_key: self.distance(probe, "llist", key)?,
            probe_address: self.distance(probe, "llist", "ret_addr")?,
            ..known
        })
    }

    fn with_shadow_stack(&self, known: kernel_layout) -> Option<kernel_layout> {
        // Before 6.11 it is an array of frames, and the task has the index of the last.
        let frame_bytes = self.size("ftrace_ret_stack")?;
        let (shadow_index_bytes, shadow_index_start) = match self.offset("fgraph_ops.idx") {
            Some(_) => (size_of::<u64>() as i32, 0),
            None => (frame_bytes, frame_bytes),
        };
        Some(kernel_layout {
            shadow_stack: self.offset("task_struct.ret_stack")?,
            shadow_index: self.offset("task_struct.curr_ret_stack")?,
            shadow_index_bytes,
            shadow_index_start,
            shadow_address: self.distance("ftrace_ret_stack", "retp", "ret")?,
            ..known
        })
    }

    fn with_modules(&self, known: kernel_layout) -> Option<kernel_layout> {
        let member = |name| self.distance("module", "list", name);
        // Before 6.4 a module's memory is in two parts, which each start with code.
        let (module_text, module_init_text, memory) = match member("mem") {
            None => (
                member("core_layout.base")?,
                member("init_layout.base")?,
                "module_layout",
            ),
            Some(parts) => {
                let kinds = self.find(Tag::Enum, "mod_mem_type")?;
                let start_of = |kind| {
                    let (_, index) = kinds.constants().find(|it| it.0 == kind)?;
                    let part = parts + index as i32 * self.size("module_memory")?;
                    Some(part + self.offset("module_memory.base")?)
                };
                (
                    start_of("MOD_TEXT")?,
                    start_of("MOD_INIT_TEXT")?,
                    "module_memory",
                )
            }
        };
        Some(kernel_layout {
            module_text,
            module_init_text,
            text_size: self.distance(memory, "base", "size")?,
            module_orc_count: member("arch.num_orcs")?,
            module_orc_ips: member("arch.orc_unwind_ip")?,
            module_orc_entries: member("arch.orc_unwind")?,
            ..known
        })
    }
}
