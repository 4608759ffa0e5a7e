//! The kernel's functions and variables, as addresses.

use kflame_kernel::Symbols;

use super::{Checked, Checker, operand::Operand, ty::Ty};
use crate::{
    Error,
    ir::Int,
    syntax::{Kind, Node},
};

impl Checker<'_> {
    /// The address of the function that the node names. `None` if it names none, or an argument.
    pub(super) fn function_address(&self, node: &Node) -> Option<Checked> {
        self.address_among(node, || self.kernel.symbols().ok())
    }

    /// The same for a variable too, whose type BTF does not hold.
    pub(super) fn symbol_address(&self, node: &Node) -> Option<Checked> {
        let variable = || self.address_among(node, || self.kernel.symbols_with_data().ok());
        self.function_address(node).or_else(variable)
    }

    fn address_among<'s>(
        &self,
        node: &Node,
        symbols: impl FnOnce() -> Option<&'s Symbols>,
    ) -> Option<Checked> {
        let name = match &node.kind {
            Kind::Name(name) if !self.is_declared(name) => name,
            _ => return None,
        };
        let found: Vec<_> = symbols()?.named(name).collect();
        let (cause, hint) = match found[..] {
            [] => return None,
            [only] if only.address != 0 => {
                return Some(Ok(Operand::value(
                    Ty::Void.pointer(),
                    Int::Const(only.address),
                )));
            }
            [_] => (
                format!("the kernel hides the address of `{name}`"),
                "run as root, with kernel.kptr_restrict below 2",
            ),
            _ => (
                format!("{} symbols are named `{name}`", found.len()),
                "take the address of one from /proc/kallsyms",
            ),
        };
        Some(Err(Error::at(&node.span, cause).hint(hint)))
    }
}
