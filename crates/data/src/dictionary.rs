//! The values behind category codes and class numbers.

use std::sync::Arc;

use foldhash::HashMap;

/// Distinct texts in ascending order of their bytes, so that a code depends on the values and not on where they were met.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Dictionary(Arc<[String]>, Arc<HashMap<Box<str>, u32>>);

impl Dictionary {
    /// The code of a value.
    pub fn code(&self, value: &str) -> Option<usize> {
        self.1.get(value).map(|&code| code as usize)
    }

    /// The values, by code.
    pub fn values(&self) -> &Arc<[String]> {
        &self.0
    }
}

impl FromIterator<String> for Dictionary {
    fn from_iter<I: IntoIterator<Item = String>>(values: I) -> Self {
        let mut values: Vec<String> = values.into_iter().collect();
        values.sort_unstable();
        values.dedup();
        let codes = values.iter().map(|value| value.as_str().into()).zip(0..).collect();
        Self(values.into(), Arc::new(codes))
    }
}

/// A classifier's classes, in ascending order.
#[derive(Debug, Clone, PartialEq)]
pub enum Labels {
    /// The target was numbers.
    Numbers(Vec<f64>),
    /// It was text, or true and false.
    Text(Dictionary),
}

impl Labels {
    /// The number of classes.
    pub fn count(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len(),
            Self::Text(dictionary) => dictionary.0.len(),
        }
    }

    /// Each class's label as text.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Numbers(numbers) => numbers.iter().map(f64::to_string).collect(),
            Self::Text(dictionary) => dictionary.0.to_vec(),
        }
    }
}
