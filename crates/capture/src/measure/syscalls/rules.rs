//! The table that tells the programs, for each ABI and number, what to do with a call.

use std::collections::BTreeSet;

use kflame_syscalls::{Abi, SLOTS, SOCKETCALL_SLOT, Shape, Signature, UNKNOWN_SLOT, part};

use super::SyscallsOptions;
use super::filters::Filters;
use crate::bpf::types::{self, blob_part, copy_shape, syscall_flag, syscall_limit};

const _: () = {
    assert!(syscall_limit::SYSCALL_SLOTS.0 as usize == SLOTS);
    assert!(syscall_limit::UNKNOWN_SLOT.0 as usize == UNKNOWN_SLOT);
    assert!(syscall_limit::SOCKETCALL_SLOT.0 as usize == SOCKETCALL_SLOT);
    assert!(blob_part::PART_WHOLE.0 as u8 == part::WHOLE);
    assert!(blob_part::PART_ITEM.0 as u8 == part::ITEM);
    assert!(blob_part::PART_ITEM_ADDRESS.0 as u8 == part::ITEM_ADDRESS);
    assert!(blob_part::PART_MESSAGE_HEADER.0 as u8 == part::MESSAGE_HEADER);
    assert!(blob_part::PART_MESSAGE_NAME.0 as u8 == part::MESSAGE_NAME);
    assert!(blob_part::PART_NEW_ARGUMENTS.0 as u8 == part::NEW_ARGUMENTS);
    assert!(blob_part::PART_NEW_COUNT.0 as u8 == part::NEW_COUNT);
};

/// A rule for every slot, and how many names are selected.
pub(super) fn build(
    options: &SyscallsOptions,
    filters: &Filters,
) -> (Vec<types::syscall_rule>, usize) {
    let (mut rules, mut names) = (Vec::new(), BTreeSet::new());
    for &abi in Abi::HOST {
        for slot in 0..SLOTS {
            let name = abi.name(slot);
            let mut rule = name.map_or_else(Default::default, |name| describe(abi, name));
            let through_socketcall = abi == Abi::I386 && slot > SOCKETCALL_SLOT && name.is_some();
            let selected = options.selection.contains(name)
                || through_socketcall && options.selection.contains(Some("socketcall"));
            if let Some(filter) = filters.number(abi, name).filter(|_| selected) {
                rule.flags |= syscall_flag::SYSCALL_SELECTED.0 as u8;
                rule.filter = filter as u16;
                names.extend(name);
            }
            if options.only_counts {
                (rule.at_entry, rule.at_exit) = (0, 0);
            }
            rules.push(rule);
        }
    }
    (rules, names.len())
}

fn describe(abi: Abi, name: &str) -> types::syscall_rule {
    let mut rule = types::syscall_rule {
        flags: match name {
            "exit" | "exit_group" => syscall_flag::SYSCALL_NEVER_RETURNS.0 as u8,
            "execve" | "execveat" => syscall_flag::SYSCALL_EXECS.0 as u8,
            "socketcall" => syscall_flag::SYSCALL_MULTIPLEXES.0 as u8,
            _ => 0,
        },
        ..Default::default()
    };
    let Some(signature) = Signature::decoded(abi, name) else {
        return rule;
    };
    rule.parameters = signature.parameter_count() as u8;
    rule.ints = signature.ints().map(|index| 1 << index).sum();
    for (index, copy) in signature.copies(abi).enumerate() {
        let shape = match copy.shape {
            Shape::Fixed => copy_shape::COPY_FIXED,
            Shape::String => copy_shape::COPY_STRING,
            Shape::Strings => copy_shape::COPY_STRINGS,
            Shape::Sized => copy_shape::COPY_SIZED,
            Shape::SizedByPointer => copy_shape::COPY_SIZED_BY_POINTER,
            Shape::SizedByResult => copy_shape::COPY_SIZED_BY_RESULT,
            Shape::Vector => copy_shape::COPY_VECTOR,
            Shape::Message => copy_shape::COPY_MESSAGE,
        };
        rule.copies[index] = types::memory_copy {
            shape: shape.0 as u16,
            argument: copy.argument as u16,
            bytes: copy.bytes as u32,
        };
        match copy.at_exit {
            true => rule.at_exit |= 1 << index,
            false => rule.at_entry |= 1 << index,
        }
    }
    rule
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_copy_of_every_call_has_a_place() {
        for abi in Abi::ALL {
            for (_, name) in abi.calls() {
                let rule = describe(abi, name);
                let copies = Signature::decoded(abi, name).map_or(0, |it| it.copies(abi).count());
                assert_eq!(rule.at_entry ^ rule.at_exit, (1 << copies) - 1, "{name}");
            }
        }
    }
}
