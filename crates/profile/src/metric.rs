use std::fmt;

/// What the values of a metric measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Count,
    /// A count that has fractions, held as whole millionths.
    Millionths,
    Nanoseconds,
    Bytes,
}

impl Unit {
    pub const MILLION: u64 = 1_000_000;

    /// A value as people read it, and not in millionths.
    pub fn whole(self, value: f64) -> f64 {
        match self {
            Self::Millionths => value / Self::MILLION as f64,
            _ => value,
        }
    }
}

/// One column of values in a profile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    pub name: String,
    pub unit: Unit,
    /// The perf event, in a recording that names one. Each event has metrics of its own.
    pub event: Option<String>,
}

impl Metric {
    pub fn new(name: impl Into<String>, unit: Unit) -> Self {
        Self {
            name: name.into(),
            unit,
            event: None,
        }
    }

    pub fn count(name: impl Into<String>) -> Self {
        Self::new(name, Unit::Count)
    }

    /// Whether values of the two can be added or compared, if need be as millionths.
    pub fn is_like(&self, other: &Self) -> bool {
        let kind = |unit| match unit {
            Unit::Millionths => Unit::Count,
            unit => unit,
        };
        (&self.name, &self.event, kind(self.unit)) == (&other.name, &other.event, kind(other.unit))
    }
}

/// Whether the text after a colon in a perf event's name is modifiers, as in `cycles:pp`, and not
/// the second part of a tracepoint's name.
pub fn are_event_modifiers(text: &str) -> bool {
    text.chars().all(|c| "ukhIGHpPSDWebR".contains(c))
}

/// As in `samples of cycles`. It is not escaped.
impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.event {
            Some(event) => write!(f, "{} of {event}", self.name),
            None => f.write_str(&self.name),
        }
    }
}
