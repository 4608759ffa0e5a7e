//! Rust and C++ names as their authors wrote them.

use std::borrow::Cow;

use cpp_demangle::DemangleOptions;

/// A short C++ name can expand to gigabytes.
const LONGEST_NAME: usize = 4096;

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        if self.0.len() + text.len() > LONGEST_NAME {
            return Err(std::fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}

/// The kernel's Rust functions keep their symbols everywhere but in what is shown.
pub fn kernel_name(symbol: &str) -> Cow<'_, str> {
    let demangled = symbol.starts_with("_R").then(|| rust(symbol));
    demangled.flatten().map_or(symbol.into(), Cow::Owned)
}

/// For a symbol of a user's file.
pub fn readable(symbol: &str) -> String {
    let name = match symbol.split_once('@') {
        Some((name, _version)) if !name.is_empty() => name,
        _ => symbol,
    };
    let mangled = name.starts_with("_Z") || name.starts_with("_R");
    let demangled = mangled.then(|| rust(name).or_else(|| cpp(name)));
    demangled.flatten().unwrap_or_else(|| name.to_owned())
}

fn rust(name: &str) -> Option<String> {
    use std::fmt::Write;
    let mut text = Bounded(String::new());
    write!(text, "{:#}", rustc_demangle::try_demangle(name).ok()?).ok()?;
    Some(text.0)
}

fn cpp(name: &str) -> Option<String> {
    let options = DemangleOptions::new().no_params().no_return_type();
    let mut text = Bounded(String::new());
    let symbol = cpp_demangle::Symbol::new(name).ok()?;
    symbol.structured_demangle(&mut text, &options).ok()?;
    Some(text.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_mangling_and_versions() {
        for (symbol, name) in [
            ("_ZN4disk5Queue4pushEPKci", "disk::Queue::push"),
            (
                "_ZN3std2io5stdio6_print17h0123456789abcdefE",
                "std::io::stdio::_print",
            ),
            ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("_Zebra", "_Zebra"),
            ("i", "i"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }
}
