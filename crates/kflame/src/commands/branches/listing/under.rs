//! The functions that `--under` names.

use std::str::FromStr;

use kflame_branch::listing::Pattern;
use kflame_kernel::{FunctionTarget, Target, glob_matches};
use kflame_profile::{Frame, bpf_program_name};

#[derive(Clone, Debug)]
pub struct Under {
    text: String,
    /// `None` for what no kernel function could be called, such as `ns::f(int)`.
    target: Option<FunctionTarget>,
}

impl FromStr for Under {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let target = match text.parse() {
            Ok(Target::Tracepoint(_)) => return Err("a tracepoint has no frame; name a function"),
            Ok(Target::Function(it)) if it.namesake.is_some() => {
                return Err("a listing does not number namesakes; leave out the `#`");
            }
            Ok(Target::Function(it)) if it.offset.is_none() => Some(it),
            _ => None,
        };
        let text = text.into();
        Ok(Self { text, target })
    }
}

impl Pattern for Under {
    fn fits(&self, frame: &Frame) -> bool {
        let module = frame.module.as_deref().unwrap_or("vmlinux");
        let in_module = |pattern| glob_matches(pattern, &module.replace('-', "_"));
        match &self.target {
            Some(it) => {
                is_named(&frame.name, &it.name) && it.module.as_deref().is_none_or(in_module)
            }
            None => is_named(&frame.name, &self.text),
        }
    }

    fn resembles(&self, frame: &Frame) -> bool {
        let name = self.target.as_ref().map_or(&self.text, |it| &it.name);
        frame.name.contains(name)
    }
}

/// A function also goes by its name in the source, without what compilers and the kernel add.
fn is_named(symbol: &str, wanted: &str) -> bool {
    let stems = symbol.match_indices(['.', '(', '@']);
    let mut names = (stems.map(|(end, _)| &symbol[..end]))
        .chain([symbol])
        .chain(bpf_program_name(symbol));
    // `operator[]` is no glob.
    names.any(|name| name == wanted || glob_matches(wanted, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_targets_and_the_names_of_other_languages() {
        for (wanted, name, module, fits) in [
            ("f", "f.isra.0", None, true),
            ("f", "f(int)", Some("app"), true),
            ("f", "bpf_prog_6deef7357e7b4530_f", None, true),
            ("f", "fg", None, false),
            ("tpm*_send", "tpm2_send.cold", Some("tpm"), true),
            ("tpm:*", "f", Some("tpm"), true),
            ("tpm:*", "f", None, false),
            ("vmlinux:f", "f", None, true),
            ("ld-2.36.so:f", "f", Some("ld-2.36.so"), true),
            ("f [tpm]", "f", Some("tpm"), true),
            ("ns::*", "ns::f(int)", Some("app"), true),
            ("a::operator[]", "a::operator[](int)", Some("app"), true),
        ] {
            let frame = Frame {
                module: module.map(Into::into),
                ..Frame::kernel(name)
            };
            let under: Under = wanted.parse().unwrap();
            assert_eq!(under.fits(&frame), fits, "{wanted} and {name}");
        }
        for refused in ["tp:sched_switch", "f#2"] {
            assert!(refused.parse::<Under>().is_err());
        }
    }
}
