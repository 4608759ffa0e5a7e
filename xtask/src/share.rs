//! Deals the guest tests out among the kernels, since all of them on each take too long.

/// These run on every kernel: they check stacks and the layouts of types, which differ most between kernels.
const EVERYWHERE: &str = "accounting|arm64|audits|filters::network|filters::random|lockdown|modules|nesting|remembered|stacks|tracepoints|truth";

/// One of the guests that run at once.
#[derive(Clone, Copy)]
pub struct Share {
    pub index: usize,
    pub guests: usize,
}

impl Share {
    pub const ALL: Self = Self {
        index: 0,
        guests: 1,
    };

    /// An awk program that picks from sorted names. Taking turns gives each kernel some of each module.
    pub fn picker(self) -> String {
        let Self { index, guests } = self;
        format!("/^({EVERYWHERE})::/ || NR % {guests} == {index}")
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::process::Run;

    #[test]
    fn each_test_runs_somewhere_and_those_of_stacks_everywhere() {
        let picked = |share: Share| {
            let script =
                r#"printf '%s\n' cost::a cost::b cost::c stacks::a user_stacks::a | awk "$0""#;
            let names = Command::new("sh")
                .args(["-c", script, &share.picker()])
                .read();
            Vec::from_iter(names.unwrap().split_whitespace()).join(" ")
        };
        let [even, odd] = [0, 1].map(|index| picked(Share { index, guests: 2 }));
        assert_eq!(even, "cost::b stacks::a");
        assert_eq!(odd, "cost::a cost::c stacks::a user_stacks::a");
        assert_eq!(
            picked(Share::ALL),
            "cost::a cost::b cost::c stacks::a user_stacks::a"
        );
    }
}
