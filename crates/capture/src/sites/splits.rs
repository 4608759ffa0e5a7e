//! `--by`: the values that split a profile, and their labels.

use kflame_filter::{Bound, Expression, Layout, Query, Values};
use kflame_kernel::AddressNames;

use crate::bpf::types::limit;
use crate::error::Error;

/// The value of `$queuer` for a hit that is no part of deferred work.
const NO_QUEUER: &str = "[none]";

#[derive(Default)]
pub(crate) struct Splits {
    /// By hook
    layouts: Vec<Layout>,
    /// The place and the name of each `$queuer` among the values
    queuers: Vec<(usize, String)>,
    /// So many of the first values are for kflame itself, and get no labels.
    numbers: usize,
    addresses: AddressNames,
}

impl Splits {
    pub fn query(filter: Option<&Expression>, by: &[Expression]) -> Query {
        let values: Vec<_> = by.iter().filter(|it| !it.is_queuer()).cloned().collect();
        Query {
            filter: filter.cloned(),
            values: match values.is_empty() {
                true => Values::None,
                false => Values::These(values),
            },
            value_bytes: limit::MAX_LABEL_BYTES.0 as usize,
            ..Query::default()
        }
    }

    /// `bounds` has each hook's [`Self::query`].
    pub fn new<'a>(
        bounds: impl IntoIterator<Item = &'a Bound>,
        by: &[Expression],
        numbers: usize,
    ) -> Result<Self, Error> {
        let layouts: Vec<_> = bounds.into_iter().map(|it| it.layout().clone()).collect();
        if let Some(name) = layouts.iter().find_map(Layout::first_pointer) {
            return Err(Error::SplitByPointer(name.into()));
        }
        let queuers = by[numbers..]
            .iter()
            .enumerate()
            .filter(|it| it.1.is_queuer());
        Ok(Self {
            layouts,
            queuers: queuers
                .map(|(place, it)| (place, it.name().into()))
                .collect(),
            numbers,
            addresses: AddressNames::default(),
        })
    }

    /// The numbers, and then each `NAME=value`, outermost first.
    pub fn read(
        &mut self,
        hook: u32,
        bytes: &[u8],
        queuer: Option<&str>,
    ) -> (Vec<u64>, Vec<String>) {
        let (mut numbers, mut labels) = (Vec::new(), Vec::new());
        let Some(layout) = self.layouts.get(hook as usize) else {
            return (numbers, labels);
        };
        for (name, value) in layout.names().iter().zip(layout.decode(bytes)) {
            if numbers.len() < self.numbers {
                numbers.push(value.word().unwrap_or(0));
            } else {
                let symbol = value.word().and_then(|it| self.addresses.code(it));
                labels.push(format!(
                    "{name}={}",
                    symbol.unwrap_or_else(|| value.label())
                ));
            }
        }
        for (place, name) in &self.queuers {
            let label = format!("{name}={}", queuer.unwrap_or(NO_QUEUER));
            labels.insert(labels.len().min(*place), label);
        }
        (numbers, labels)
    }
}
