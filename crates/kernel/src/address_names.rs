//! Names the addresses that hooks have seen as values, as the kernel's `%pS` does.

use std::fs;
use std::time::{Duration, Instant};

use crate::Symbols;

/// The kernel's image and its modules lie above this.
const LOWEST: u64 = match cfg!(target_arch = "x86_64") {
    true => 0xffff_ffff_8000_0000,
    false => 0xffff_8000_0000_0000,
};
const PAGE_MASK: u64 = 0xfff;
/// So long a snapshot is trusted, before the list of modules is compared again.
const TRUSTED_FOR: Duration = Duration::from_millis(100);

/// It reads the symbols when an address first needs them, and again when modules have changed.
#[derive(Default)]
pub struct AddressNames(Option<Snapshot>);

struct Snapshot {
    symbols: Symbols,
    modules: Vec<String>,
    checked: Instant,
}

impl AddressNames {
    /// Such as `udp_rcv+0x49e` or `null_timer [null_blk]`.
    pub fn code(&mut self, address: u64) -> Option<String> {
        self.name(address, false)
    }

    pub fn variable(&mut self, address: u64) -> Option<String> {
        self.name(address, true)
    }

    fn name(&mut self, address: u64, is_variable: bool) -> Option<String> {
        if !(LOWEST..!PAGE_MASK).contains(&address) {
            return None;
        }
        let symbols = self.symbols()?;
        let symbol = symbols.containing(address)?;
        let next = symbols.positions_in(&(address + 1..u64::MAX)).start;
        let is_alike = |position| {
            symbols.is_variable(position) == is_variable
                && symbols.at(position).module == symbol.module
        };
        // kallsyms has no sizes, and what follows a module's last function may have no symbol.
        let is_bounded =
            (next < symbols.len() && is_alike(next)) || (address ^ symbol.address) <= PAGE_MASK;
        if !is_alike(next - 1) || !is_bounded {
            return None;
        }
        let mut frame = symbol.frame(address);
        frame.offset = frame.offset.filter(|&it| it != 0);
        Some(frame.label())
    }

    fn symbols(&mut self) -> Option<&Symbols> {
        if (self.0.as_ref()).is_none_or(|it| it.checked.elapsed() > TRUSTED_FOR) {
            let modules = loaded_modules();
            let symbols = match self.0.take().filter(|it| it.modules == modules) {
                Some(unchanged) => unchanged.symbols,
                None => Symbols::read_with_data("/proc/kallsyms".as_ref()).ok()?,
            };
            self.0 = Some(Snapshot {
                symbols,
                modules,
                checked: Instant::now(),
            });
        }
        self.0.as_ref().map(|it| &it.symbols)
    }
}

/// The name, the size and the address of each.
fn loaded_modules() -> Vec<String> {
    let list = fs::read_to_string("/proc/modules").unwrap_or_default();
    let lasting = |line: &str| {
        let columns = line.split(' ').enumerate();
        columns
            .filter(|it| [0, 1, 5].contains(&it.0))
            .map(|it| it.1)
            .collect()
    };
    list.lines().map(lasting).collect()
}
