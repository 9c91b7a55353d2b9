//! Columns that training constructs from the features: arithmetic on two numbers, and tables that categories look up.
//!
//! Trees split on them as on any number. Users do not see them: importance and SHAP values go to the features that they come
//! from.

use std::sync::Arc;

use foldhash::HashMap;

/// One or more columns that follow from a row's features.
#[derive(Debug, Clone, PartialEq)]
pub enum Constructed {
    /// An operation on two numbers.
    Arithmetic(Operation, [usize; 2]),
    /// Statistics of a category, or of two or three features together.
    Lookup(Lookup),
}

/// What is done with two numbers. A result that is not finite is missing.
///
/// A result is rounded to a 32-bit float if it fits one. Otherwise trees would tell 0.3 - 0.1 from 0.2, which is noise, and
/// which an export to a format of such floats could not follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are what they say")]
pub enum Operation {
    Difference,
    Sum,
    Ratio,
    Product,
}

/// A feature as a part of a table's key.
#[derive(Debug, Clone, PartialEq)]
pub struct Key {
    /// Which feature.
    pub feature: usize,
    /// For a number, the ascending cuts that divide it into ranges.
    pub cuts: Option<Vec<f64>>,
}

/// A table from the cells of one to three keys to some numbers.
#[derive(Debug, Clone, PartialEq)]
pub struct Lookup {
    keys: Vec<Key>,
    cells: Arc<[u64]>,
    places: Arc<HashMap<u64, u32>>,
    /// Each column's value for each cell, and then its value for any other.
    columns: Vec<Vec<f32>>,
}

impl Operation {
    /// All of them.
    pub const ALL: [Self; 4] = [Self::Difference, Self::Sum, Self::Ratio, Self::Product];

    /// Its sign in arithmetic.
    pub fn sign(self) -> char {
        ['-', '+', '/', '*'][self as usize]
    }

    /// Its result for each row.
    pub fn apply(self, left: &[f64], right: &[f64]) -> Vec<f64> {
        fn each(left: &[f64], right: &[f64], operation: impl Fn(f64, f64) -> f64) -> Vec<f64> {
            let results = left.iter().zip(right).map(|(&a, &b)| operation(a, b));
            let rounded =
                results.map(|result| if (result as f32).is_finite() { (result as f32).into() } else { result });
            rounded.map(|result| if result.is_finite() { result } else { f64::NAN }).collect()
        }
        match self {
            Self::Difference => each(left, right, |a, b| a - b),
            Self::Sum => each(left, right, |a, b| a + b),
            Self::Ratio => each(left, right, |a, b| a / b),
            Self::Product => each(left, right, |a, b| a * b),
        }
    }
}

impl Key {
    /// 0 for a missing or unknown value. Else one more than a category's code, or than the number of cuts below a number.
    #[inline]
    pub fn code(&self, value: f64) -> u32 {
        match &self.cuts {
            _ if value.is_nan() => 0,
            Some(cuts) => 1 + cuts.partition_point(|&cut| cut < value) as u32,
            None => 1 + value as u32,
        }
    }
}

/// The bits of one code in a cell.
pub const CODE_BITS: usize = 21;
const _: () = assert!(crate::MOST_LEVELS < 1 << CODE_BITS);

/// The cell of up to three keys' codes. Cells sort by their first code, and then by the next.
#[inline]
pub fn cell(codes: impl IntoIterator<Item = u32>) -> u64 {
    codes.into_iter().fold(0, |cell, code| cell << CODE_BITS | u64::from(code))
}

impl Lookup {
    /// `cells` ascend, and each column has one value more than they.
    pub fn new(keys: Vec<Key>, cells: Vec<u64>, columns: Vec<Vec<f32>>) -> Self {
        let places = Arc::new(cells.iter().copied().zip(0..).collect());
        Self { keys, cells: cells.into(), places, columns }
    }

    /// Its one to three keys.
    pub fn keys(&self) -> &[Key] {
        &self.keys
    }

    /// The codes of each cell that it lists, in order.
    pub fn cells(&self) -> impl ExactSizeIterator<Item = Vec<u32>> {
        let code = |cell: u64, later: usize| (cell >> (later * CODE_BITS)) as u32 % (1 << CODE_BITS);
        self.cells.iter().map(move |&cell| (0..self.keys.len()).rev().map(|later| code(cell, later)).collect())
    }

    /// Each column's value for each cell, and then its value for any other.
    pub fn columns(&self) -> &[Vec<f32>] {
        &self.columns
    }

    /// The same cells with other columns.
    pub fn with_columns(&self, columns: Vec<Vec<f32>>) -> Self {
        Self { keys: self.keys.clone(), cells: self.cells.clone(), places: self.places.clone(), columns }
    }

    /// The same under other dictionaries, in which the levels keep their order.
    pub fn recoded(&self, recode: impl Fn(usize, u32) -> u32) -> Self {
        let code = |(key, code): (&Key, u32)| {
            if key.cuts.is_none() && code > 0 { 1 + recode(key.feature, code - 1) } else { code }
        };
        let cells = self.cells().map(|codes| cell(self.keys.iter().zip(codes).map(code))).collect();
        Self::new(self.keys.clone(), cells, self.columns.clone())
    }

    /// Where a cell's values are in the columns.
    #[inline]
    pub fn place(&self, cell: u64) -> usize {
        self.places.get(&cell).map_or(self.cells.len(), |&place| place as usize)
    }
}

impl Constructed {
    /// The number of its columns.
    pub fn width(&self) -> usize {
        if let Self::Lookup(lookup) = self { lookup.columns.len() } else { 1 }
    }

    /// The features that it comes from.
    pub fn sources(&self) -> Vec<usize> {
        match self {
            Self::Arithmetic(_, operands) => operands.to_vec(),
            Self::Lookup(lookup) => lookup.keys.iter().map(|key| key.feature).collect(),
        }
    }

    /// Adds its columns after those that the rows have.
    pub fn append_to(&self, columns: &mut Vec<Vec<f64>>) {
        match self {
            Self::Arithmetic(operation, [left, right]) => {
                columns.push(operation.apply(&columns[*left], &columns[*right]))
            }
            Self::Lookup(lookup) => {
                let place =
                    |row: usize| lookup.place(cell(lookup.keys.iter().map(|key| key.code(columns[key.feature][row]))));
                let places: Vec<usize> = (0..columns[lookup.keys[0].feature].len()).map(place).collect();
                columns.extend(
                    lookup.columns.iter().map(|values| places.iter().map(|&place| f64::from(values[place])).collect()),
                );
            }
        }
    }
}
