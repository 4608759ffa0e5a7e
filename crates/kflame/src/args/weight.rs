use kflame_filter::Expression;
use kflame_profile::Unit;

/// A number that is summed over the hits.
#[derive(clap::Args, Debug)]
pub struct WeightArgs {
    /// Add the metric `weight`: the sum of this, such as 'skb->len'
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    weight: Option<String>,

    /// What the weight is a number of [default: count]
    #[arg(long, value_enum, requires = "weight")]
    unit: Option<UnitChoice>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum UnitChoice {
    Count,
    Bytes,
    Ns,
}

impl WeightArgs {
    pub fn expression(&self) -> anyhow::Result<Option<Expression>> {
        self.weight.as_deref().map(super::expression).transpose()
    }

    /// `None` without a weight.
    pub fn unit(&self) -> Option<Unit> {
        self.weight.as_ref().map(|_| match self.unit {
            None | Some(UnitChoice::Count) => Unit::Count,
            Some(UnitChoice::Bytes) => Unit::Bytes,
            Some(UnitChoice::Ns) => Unit::Nanoseconds,
        })
    }
}
