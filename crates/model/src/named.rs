//! Numbers under names, in an order that means something.

use paceline_learn::metric::Metric;
use serde::{Serialize, Serializer};

/// Numbers by name, in a fixed order. `values["rmse"]` panics if there is no such name. In JSON it is an object, and a
/// number that is undefined is null.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NamedValues(Vec<(String, f64)>);

impl NamedValues {
    /// The number with this name.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.iter().find_map(|(known, value)| (known == name).then_some(value))
    }

    /// The names and numbers, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, value)| (name.as_str(), *value))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[doc(hidden)]
    pub fn of_metrics(metrics: &[(Metric, f64)]) -> Self {
        metrics.iter().map(|(metric, value)| (metric.name(), *value)).collect()
    }
}

impl<Name: Into<String>> FromIterator<(Name, f64)> for NamedValues {
    fn from_iter<I: IntoIterator<Item = (Name, f64)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

impl std::ops::Index<&str> for NamedValues {
    type Output = f64;

    fn index(&self, name: &str) -> &f64 {
        self.0
            .iter()
            .find(|(known, _)| known == name)
            .map_or_else(|| panic!("there is no `{name}`"), |(_, value)| value)
    }
}

impl Serialize for NamedValues {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
