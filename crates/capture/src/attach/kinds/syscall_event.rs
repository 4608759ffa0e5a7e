//! The events of the `syscalls` group, made by number from the iterators of `sys_enter` and
//! `sys_exit`. For kernels that can preempt the programs of the events themselves.

use std::mem::offset_of;
use std::sync::atomic::Ordering::SeqCst;

use kflame_syscalls::Abi;

use super::{Flaw, Kind, iterator};
use crate::attach::attacher::{Attacher, Request};
use crate::attach::programs::Role;
use crate::attach::refusal::Refusal;
use crate::bpf::types::{limit, syscall_hook};
use crate::options::Backend;

pub(super) struct SyscallEvent;

impl Kind for SyscallEvent {
    fn backend(&self) -> Backend {
        Backend::Tracepoint
    }

    fn roles(&self) -> &'static [Role] {
        &[Role::SyscallEntry, Role::SyscallExit]
    }

    fn flaws(&self, _: &Request<'_>) -> Vec<Flaw> {
        Vec::new()
    }

    fn takes_batches(&self) -> bool {
        true
    }

    fn attach(&self, attacher: &mut Attacher<'_>, hooks: &[usize]) -> Result<(), Refusal> {
        let request = attacher.request;
        // It runs at every system call, and the event itself only at its own.
        if !request.kernel.can_preempt_tracepoints() {
            return Err(Refusal::silent());
        }
        let (role, tracepoint, first) = match request.roles_of(self.roles(), hooks[0]).next() {
            Some(role @ Role::SyscallExit) => (role, "sys_exit", limit::SYSCALL_NUMBERS.0 as usize),
            _ => (Role::SyscallEntry, "sys_enter", 0),
        };
        let number = |&hook: &usize| {
            let event = request.programs.sites()[hook]
                .name()
                .replacen("sys_exit", "sys_enter", 1);
            let mut calls = Abi::HOST[0].calls();
            let found =
                calls.find(|(_, name)| Abi::HOST[0].trace_event(name).as_ref() == Some(&event));
            found
                .map(|(number, _)| number)
                .ok_or_else(|| Refusal::of_site("the call's number is unknown"))
        };
        let numbers: Vec<_> = hooks.iter().map(number).collect::<Result<_, _>>()?;
        let table = attacher.object.mapping("syscall_hooks");
        let table = table.map_err(|error| Refusal::of_backend(error.to_string()))?;
        iterator::attach(attacher, role, &[(tracepoint, hooks[0])])?;
        for (number, &hook) in numbers.into_iter().zip(hooks) {
            let entry = (first + number) * size_of::<syscall_hook>();
            table
                .u32(entry + offset_of!(syscall_hook, hook))
                .store(hook as u32, SeqCst);
            table
                .u32(entry + offset_of!(syscall_hook, server))
                .store(hooks[0] as u32 + 1, SeqCst);
        }
        Ok(())
    }
}
