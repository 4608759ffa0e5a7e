//! Chooses the functions to watch: the roots, and all others that could return an error.

use anyhow::bail;
use kflame_capture::{Progress, ResultType, Root, Watched};
use kflame_kernel::{Function, Kernel, Shape, Site, Symbols};

const SYSCALL_PREFIXES: [&str; 5] = [
    "__x64_sys_",
    "__arm64_sys_",
    "__ia32_sys_",
    "__ia32_compat_sys_",
    "__arm64_compat_sys_",
];
/// These never return, or return a register of the user's.
const NO_RESULT: [&str; 5] = [
    "exit",
    "exit_group",
    "sigreturn",
    "rt_sigreturn",
    "x32_rt_sigreturn",
];
/// What netlink_rcv_skb calls for each request.
const NETLINK_HANDLERS: [&str; 8] = [
    "rtnetlink_rcv_msg",
    "genl_rcv_msg",
    "nfnetlink_rcv_msg",
    "xfrm_user_rcv_msg",
    "sock_diag_rcv_msg",
    "rdma_nl_rcv_msg",
    "crypto_user_rcv_msg",
    "uevent_net_rcv_skb",
];

/// `None` if it cannot return an error.
fn result_type(kernel: &Kernel, function: &Function) -> Option<ResultType> {
    let Some(ty) = kernel.result_type(function) else {
        return Some(ResultType::Unknown);
    };
    match ty.shape() {
        Shape::Integer { bytes: 4, .. } | Shape::Enum { bytes: 4, .. } => Some(ResultType::Int),
        Shape::Integer { bytes: 8, .. } => Some(ResultType::Long),
        Shape::Pointer(_) => Some(ResultType::Pointer),
        // BTF may describe another function of the name, and then that must not hide this one.
        _ => kernel
            .doubts_prototype(function)
            .then_some(ResultType::Unknown),
    }
}

/// A call with no arguments has several names, of which ftrace may know another.
fn syscall_name<'a>(symbols: &'a Symbols, function: &Function) -> Option<&'a str> {
    let names = || symbols.aliases(function.address).map(|it| it.name);
    let (name, call) = (SYSCALL_PREFIXES.iter())
        .find_map(|start| names().find_map(|it| Some((it, it.strip_prefix(start)?))))?;
    (!NO_RESULT.contains(&call)).then_some(name)
}

/// The roots come first, and the targets in their order.
pub(super) fn choose(
    kernel: &Kernel,
    targets: &[Site],
    finds_lines: bool,
    progress: &mut dyn Progress,
) -> anyhow::Result<Vec<Watched>> {
    let (symbols, mut watched) = (kernel.symbols()?, Vec::new());
    if symbols.hidden() {
        bail!(
            "cannot follow errors: the kernel hides its addresses\n  run as root, with kernel.kptr_restrict below 2"
        );
    }
    for site in targets {
        let (Site::Function(function), false) = (site, site.is_inside()) else {
            bail!(
                "cannot follow the errors of `{site}`: only a whole function has a result\n  name a function"
            );
        };
        match result_type(kernel, function) {
            Some(result_type) => watched.push(Watched {
                function: function.clone(),
                result_type,
                root: Root::Outermost,
            }),
            None if function.by_glob => {}
            None => bail!(
                "cannot follow the errors of `{site}`: it returns no int, long or pointer\n  name its caller, or one of its callees"
            ),
        }
    }
    if watched.is_empty() && !targets.is_empty() {
        bail!(
            "cannot follow errors: none of those functions returns an int, a long or a pointer\n  `kflame list -v` shows their types"
        );
    }
    if kernel.btf()?.function("register_fprobe").is_none() {
        if !finds_lines {
            bail!(
                "cannot follow errors through the whole kernel: it lacks kprobe-multi (CONFIG_FPROBE)\n  \
                 `kflame errors FUNCTION --line` still finds the line, or the call, at which one function fails"
            );
        }
        progress.note("this kernel lacks kprobe-multi (CONFIG_FPROBE), so errors are not followed into callees");
        return Ok(watched);
    }
    let taken: Vec<u64> = watched.iter().map(|it| it.function.address).collect();
    for site in kernel.resolve(&["*".parse()?])?.sites {
        let Site::Function(mut function) = site else {
            continue;
        };
        let mut root = Root::No;
        if targets.is_empty() && NETLINK_HANDLERS.contains(&function.source_name()) {
            root = Root::Netlink;
        } else if let Some(name) = syscall_name(symbols, &function).filter(|_| targets.is_empty()) {
            (function.name, root) = (name.into(), Root::Outermost);
        }
        let result_type = match root {
            Root::Outermost => Some(ResultType::Long),
            _ => result_type(kernel, &function),
        };
        if let Some(result_type) = result_type.filter(|_| !taken.contains(&function.address)) {
            watched.push(Watched {
                function,
                result_type,
                root,
            });
        }
    }
    watched.sort_by_key(|it| it.root == Root::No);
    Ok(watched)
}
