//! A kprobe that is defined in tracefs. It needs root, but only it can wait for a module, be given
//! more return slots, or tell its misses before 6.7.

use super::{FEW_FUNCTIONS, Flaw, Kind, those};
use crate::attach::attacher::{Attacher, Request};
use crate::attach::attachments::Link;
use crate::attach::definitions::ProbeType;
use crate::attach::link;
use crate::attach::programs::Role;
use crate::attach::refusal::Refusal;
use crate::options::Backend;

/// The return slots of all functions together take at most this much, down to the fewest.
const SLOT_BUDGET_BYTES: usize = 16 << 20;
const FEWEST_SLOTS: usize = 256;
const SLOT_BYTES: usize = 64;

pub(super) struct TracefsKprobe;

impl Kind for TracefsKprobe {
    fn backend(&self) -> Backend {
        Backend::Kprobe
    }

    fn roles(&self) -> &'static [Role] {
        &[Role::Entry, Role::Return]
    }

    fn flaws(&self, request: &Request<'_>) -> Vec<Flaw> {
        those([(Flaw::SlowToAttach, request.functions() > FEW_FUNCTIONS)])
    }

    fn attach(&self, attacher: &mut Attacher<'_>, hooks: &[usize]) -> Result<(), Refusal> {
        let (request, hook) = (attacher.request, hooks[0]);
        let function = request.function(hook)?;
        let place = match function.address {
            address @ 1.. if !request.follows(function) => {
                format!("{:#x}", address + u64::from(function.offset))
            }
            _ if function.offset != 0 => {
                format!("{}+{}", link::kprobe_name(function), function.offset)
            }
            _ => link::kprobe_name(function),
        };
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_.:+".contains(&byte);
        if !place.bytes().all(is_plain)
            || (function.namesake.is_some() && request.follows(function))
        {
            return Err(Refusal::of_site(
                "its name alone does not find it after a reload",
            ));
        }
        // From 6.7 on, each CPU has room for a pointer to every slot.
        let slot_bytes = SLOT_BYTES + size_of::<usize>() * link::cpus();
        let slots = SLOT_BUDGET_BYTES / slot_bytes / request.functions().max(1);
        let slots = slots.clamp(FEWEST_SLOTS, link::RETURN_SLOTS);
        let mut links = Vec::new();
        for role in request.roles_of(self.roles(), hook) {
            let program = attacher.kprobe_program(hook, role, 0)?;
            let definitions = attacher.attachments.definitions(request.kernel)?;
            let kind = match role {
                Role::Return => ProbeType::Return { slots },
                _ => ProbeType::Entry,
            };
            let (event, id) = definitions.define(kind, &place)?;
            let link = Link::new(role, link::trace_event(&program, id, hook)?, program);
            links.push(link.of_definition(event));
        }
        attacher.attachments.add(links);
        Ok(())
    }
}
