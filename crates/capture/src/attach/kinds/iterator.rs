//! A kprobe on a function that a tracepoint calls with its arguments. Unlike a raw tracepoint's
//! program, it cannot be preempted.

use std::os::fd::OwnedFd;

use kflame_kernel::Function;
use libbpf_rs::libbpf_sys as sys;

use super::{Flaw, Kind, kprobe, kprobe_multi, raw_tracepoint, those};
use crate::attach::attacher::{Attacher, Request};
use crate::attach::attachments::Link;
use crate::attach::definitions::ProbeType;
use crate::attach::link;
use crate::attach::programs::{ENABLE, Role};
use crate::attach::refusal::Refusal;
use crate::bpf::Parts;
use crate::counter::open_disabled;
use crate::options::Backend;

/// Without x86's static calls, the compiler may inline the iterator, and its hook never fires.
/// The empty stub that a tprobe registers serves there, though to define one takes root.
const HAS_STATIC_CALLS: bool = cfg!(target_arch = "x86_64");
const PREFIX: &str = match HAS_STATIC_CALLS {
    true => "__traceiter_",
    false => "__probestub_",
};

pub(super) struct TracepointIterator;

impl Kind for TracepointIterator {
    fn backend(&self) -> Backend {
        Backend::Tracepoint
    }

    fn roles(&self) -> &'static [Role] {
        &[Role::Iterator]
    }

    fn flaws(&self, request: &Request<'_>) -> Vec<Flaw> {
        those([(Flaw::UncountedMisses, !request.counts_kprobe_misses())])
    }

    fn takes_batches(&self) -> bool {
        true
    }

    fn attach(&self, attacher: &mut Attacher<'_>, hooks: &[usize]) -> Result<(), Refusal> {
        let sites = attacher.request.programs.sites();
        let named: Vec<_> = hooks
            .iter()
            .map(|&hook| (sites[hook].name(), hook))
            .collect();
        attach(attacher, Role::Iterator, &named)
    }
}

/// Each tracepoint's name comes with its cookie. The first cookie is a hook that picks the program.
pub(super) fn attach(
    attacher: &mut Attacher<'_>,
    role: Role,
    tracepoints: &[(&str, usize)],
) -> Result<(), Refusal> {
    let (request, kernel) = (attacher.request, attacher.request.kernel);
    if request.function_hook_refusal(Backend::Kprobe).is_some() {
        return Err(Refusal::silent());
    }
    let symbols = kernel.symbols_if_read();
    let iterator = |&(tracepoint, _): &(&str, usize)| {
        let name = format!("{PREFIX}{tracepoint}");
        let address = symbols
            .as_ref()
            .and_then(|it| Some(it.named(&name).next()?.address));
        Function {
            address: address.unwrap_or(0),
            name,
            module: None,
            namesake: None,
            offset: 0,
            unique_name: true,
            by_glob: false,
        }
    };
    let iterators: Vec<_> = tracepoints.iter().map(iterator).collect();
    let functions: Vec<_> = iterators
        .iter()
        .zip(tracepoints.iter().map(|it| it.1))
        .collect();

    let is_multi = kprobe_multi::is_built(kernel);
    let attach_type = if is_multi {
        sys::BPF_TRACE_KPROBE_MULTI
    } else {
        0
    };
    let program = attacher.kprobe_program(tracepoints[0].1, role, attach_type)?;
    let kprobes = match is_multi {
        true => vec![kprobe_multi::attach(kernel, &program, &functions, role)?],
        false => {
            let attach = |&(function, cookie)| kprobe::attach(&program, function, role, cookie);
            functions.iter().map(attach).collect::<Result<_, _>>()?
        }
    };
    let names = tracepoints.iter().map(|it| it.0);
    let probes = switch_on(attacher, names)?;
    let link = |fd| Link::new(role, fd, program.clone()).counted_if(request.counts_kprobe_misses());
    attacher.attachments.add(kprobes.into_iter().map(link));
    attacher.attachments.hold(probes);
    Ok(())
}

/// Makes the tracepoints call the hooked functions, for as long as the descriptors last.
fn switch_on<'a>(
    attacher: &mut Attacher<'_>,
    tracepoints: impl Iterator<Item = &'a str>,
) -> Result<Vec<OwnedFd>, Refusal> {
    if !HAS_STATIC_CALLS {
        let definitions = attacher.attachments.definitions(attacher.request.kernel)?;
        let set = |name| {
            let (_, id) = definitions.define(ProbeType::Tracepoint, name)?;
            Ok(open_disabled(link::event_by_id(id))?)
        };
        return tracepoints.map(set).collect();
    }
    // A tracepoint calls a lone probe directly.
    let template = attacher.object.template(ENABLE);
    let load = || template.load(&Parts::default(), raw_tracepoint::TARGET);
    let idle = [load()?, load()?];
    let attach = |name| idle.iter().map(move |it| raw_tracepoint::attach(it, name));
    tracepoints.flat_map(attach).collect()
}
