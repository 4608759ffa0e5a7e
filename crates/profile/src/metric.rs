/// What the values of a metric measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Count,
    Nanoseconds,
}

/// One column of values in a profile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    pub name: String,
    pub unit: Unit,
}

impl Metric {
    pub fn count(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            unit: Unit::Count,
        }
    }
}
