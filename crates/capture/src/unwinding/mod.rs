//! Fits the programs' walk of a stack to the kernel's tables or frame records.

mod known_stacks;
mod layout;
mod symbols;

use std::fmt;

use kflame_kernel::{Kernel, Problem};
use kflame_profile::Accounting;

use crate::bpf::types::{kernel_symbols, limit, loads, orc_format, stack_settings, stats};
use crate::error::Error;
use crate::options::Unwinder;
pub(crate) use known_stacks::KnownStacks;
pub(crate) use layout::OwnTypes;

/// The first bytes of `__start_orc_header`, which scripts/orc_hash.sh makes from orc_types.h.
const ORC_HASHES: [([u8; 8], orc_format); 2] = [
    (
        [0xfe, 0x5d, 0x32, 0xbf, 0x58, 0x1b, 0xd6, 0x3b],
        orc_format::ORC_FORMAT_WITH_SIGNAL,
    ),
    (
        [0x13, 0x7c, 0x36, 0xad, 0x76, 0x27, 0xc4, 0xdd],
        orc_format::ORC_FORMAT_RENUMBERED,
    ),
];
/// The last to have no such header and no signal bit
const LAST_WITH_END_BIT: (u32, u32) = (6, 2);

/// 6.17 brought casts to void, but 6.18's verifier takes a number plus such a pointer for a number.
const ADDS_UNTYPED_POINTERS: (u32, u32) = (7, 3);

/// What kflame's own walk of a stack goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WalkBy {
    FrameRecords,
    Orc,
    /// Stacks through modules are left to the kernel's unwinder.
    OrcOfKernelProper,
}

impl fmt::Display for WalkBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FrameRecords => "kflame's own, by frame pointers",
            Self::Orc => "kflame's own, by the kernel's ORC tables",
            Self::OrcOfKernelProper => {
                "kflame's own, by the kernel's ORC tables; in modules that needs CONFIG_KALLSYMS_ALL"
            }
        })
    }
}

/// Or why every stack is left to the kernel's unwinder.
pub fn walk_by(kernel: &Kernel) -> Result<WalkBy, Problem> {
    let failed = |error: &dyn fmt::Display| {
        let cause = format!("the kernel's, since its symbols cannot be looked up: {error}");
        Problem::new(cause, "see the other checks")
    };
    let symbols = symbols::look_up().map_err(|error| failed(&error))?;
    let btf = kernel.btf().map_err(|error| failed(&error))?;
    let way = choose(kernel, btf.unwinds_by_frame_pointers(), &symbols);
    way.map(|(way, _)| way)
}

fn choose(
    kernel: &Kernel,
    has_frame_pointers: bool,
    symbols: &kernel_symbols,
) -> Result<(WalkBy, orc_format), Problem> {
    let left = |cause: &str, fix: &str| Problem::new(format!("the kernel's, since {cause}"), fix);
    if let Some(problem) = kernel.environment().address_problem() {
        return Err(left("addresses are hidden", &problem.fix));
    }
    if has_frame_pointers {
        return Ok((WalkBy::FrameRecords, orc_format::ORC_FORMAT_NONE));
    }
    if [symbols.orc_ips, symbols.orc_ips_end, symbols.orc_entries].contains(&0) {
        return Err(left(
            "its ORC tables have no symbols",
            "build it with CONFIG_KALLSYMS_ALL",
        ));
    }
    let format = format_of(symbols.orc_hash, kernel.version()).ok_or_else(|| {
        left(
            "its ORC tables have an unknown format",
            "try a newer kflame",
        )
    })?;
    match symbols.modules == 0
        && kernel
            .btf()
            .is_ok_and(|it| it.function("load_module").is_some())
    {
        true => Ok((WalkBy::OrcOfKernelProper, format)),
        false => Ok((WalkBy::Orc, format)),
    }
}

fn format_of(hash: u64, version: (u32, u32)) -> Option<orc_format> {
    if hash == 0 {
        return (version <= LAST_WITH_END_BIT).then_some(orc_format::ORC_FORMAT_WITH_END);
    }
    let known = ORC_HASHES.iter().find(|it| it.0 == hash.to_ne_bytes());
    known.map(|it| it.1)
}

/// For programs that read return addresses, whether or not they take stacks.
pub(crate) fn configure(
    kernel: &Kernel,
    unwinder: Unwinder,
    settings: &mut stack_settings,
) -> Result<(), Error> {
    let (btf, symbols) = (kernel.btf()?, symbols::look_up());
    let has_frame_pointers = btf.unwinds_by_frame_pointers();
    let most_frames = kernel.environment().perf_event_max_stack;
    settings.kernel_max_frames = most_frames.unwrap_or(u32::MAX).min(limit::MAX_FRAMES.0);
    settings.frame_pointers = has_frame_pointers.into();
    settings.loads = match btf.function("bpf_rdonly_cast") {
        None => loads::LOADS_BY_HELPER.0,
        Some(_) if kernel.version() >= ADDS_UNTYPED_POINTERS => loads::LOADS_UNTYPED.0,
        Some(_) => loads::LOADS_BY_CAST.0,
    };
    // The kernel has as many bits of address as a process, whose first stack is at their top.
    // SAFETY: getauxval has no preconditions.
    let on_first_stack = unsafe { libc::getauxval(libc::AT_RANDOM) };
    settings.signature_bits = !(u64::MAX >> on_first_stack.leading_zeros().min(63));
    settings.layout = OwnTypes(btf, kernel.types(None)?).layout();
    settings.audit_gaps = 1;
    // The kernel's unwinder needs none of them.
    let Ok(symbols) = symbols else { return Ok(()) };
    settings.graph_trampoline = symbols.graph_trampoline;
    settings.return_probe_trampoline = symbols.return_probe_trampoline;
    if let Unwinder::Own { audit } = unwinder
        && let Ok((_, format)) = choose(kernel, has_frame_pointers, &symbols)
    {
        settings.walks = 1;
        settings.audit_gaps = 2 * u64::from(audit.max(1)) - 1;
        settings.orc_format = format.0;
        settings.orc_ips = symbols.orc_ips;
        settings.orc_entries = symbols.orc_entries;
        settings.orc_entry_count = (symbols.orc_ips_end - symbols.orc_ips) as u32 / 4;
        if settings.layout.module_orc_count != 0 {
            settings.modules = symbols.modules;
        }
    }
    Ok(())
}

/// Adds how the `stacks` of the hits were found. Read the stats after counting those, so that
/// `remembered` errs low while hits are coming in.
pub(crate) fn account(accounting: Accounting, stacks: u64, stats: &stats) -> Accounting {
    let remembered = stacks.saturating_sub(stats.unwound);
    Accounting {
        remembered,
        audited: stats.audited,
        audit_mismatches: stats.audit_mismatches,
        suspect: match stats.audit_mismatches {
            0 => 0,
            _ => remembered.saturating_sub(stats.audited),
        },
        ..accounting
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_is_never_guessed() {
        let known = u64::from_ne_bytes(ORC_HASHES[0].0);
        assert_eq!(format_of(known, (9, 0)), Some(ORC_HASHES[0].1));
        assert_eq!(format_of(known + 1, (6, 12)), None);
        assert_eq!(format_of(0, (6, 1)), Some(orc_format::ORC_FORMAT_WITH_END));
        assert_eq!(format_of(0, (6, 3)), None);
    }
}
