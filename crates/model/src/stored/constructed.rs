//! Constructed columns in a model file.

use paceline_data::{CODE_BITS, Constructed, Dictionary, Key, Lookup, Operation, cell};
use serde::{Deserialize, Serialize};

use super::{Flaw, ensure};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StoredConstructed {
    Difference([usize; 2]),
    Sum([usize; 2]),
    Ratio([usize; 2]),
    Product([usize; 2]),
    Lookup { keys: Vec<StoredKey>, columns: Vec<Vec<f32>> },
}

#[derive(Serialize, Deserialize)]
pub struct StoredKey {
    feature: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cuts: Option<Vec<f64>>,
    /// Its code in each cell.
    codes: Vec<u32>,
}

impl StoredConstructed {
    pub fn of(constructed: &Constructed) -> Self {
        match constructed {
            Constructed::Arithmetic(Operation::Difference, operands) => Self::Difference(*operands),
            Constructed::Arithmetic(Operation::Sum, operands) => Self::Sum(*operands),
            Constructed::Arithmetic(Operation::Ratio, operands) => Self::Ratio(*operands),
            Constructed::Arithmetic(Operation::Product, operands) => Self::Product(*operands),
            Constructed::Lookup(lookup) => {
                let key = |(at, Key { feature, cuts }): (usize, &Key)| StoredKey {
                    feature: *feature,
                    cuts: cuts.clone(),
                    codes: lookup.cells().map(|codes| codes[at]).collect(),
                };
                Self::Lookup {
                    keys: lookup.keys().iter().enumerate().map(key).collect(),
                    columns: lookup.columns().to_vec(),
                }
            }
        }
    }

    pub fn restore(self, dictionaries: &[Option<Dictionary>]) -> Result<Constructed, Flaw> {
        const UNFIT: &str = "a constructed column does not fit the features";
        let (operation, operands) = match self {
            Self::Difference(operands) => (Operation::Difference, operands),
            Self::Sum(operands) => (Operation::Sum, operands),
            Self::Ratio(operands) => (Operation::Ratio, operands),
            Self::Product(operands) => (Operation::Product, operands),
            Self::Lookup { keys, columns } => {
                ensure((1..=3).contains(&keys.len()) && !columns.is_empty(), UNFIT)?;
                let count = keys[0].codes.len();
                for StoredKey { feature, cuts, codes } in &keys {
                    let most = match (dictionaries.get(*feature), cuts) {
                        (Some(Some(levels)), None) => Some(levels.values().len()),
                        (Some(None), Some(cuts)) => cuts.is_sorted_by(|a, b| a < b).then_some(cuts.len() + 1),
                        _ => None,
                    };
                    let most = most.filter(|most| most >> CODE_BITS == 0);
                    ensure(
                        codes.len() == count
                            && most.is_some_and(|most| codes.iter().all(|&code| code as usize <= most)),
                        UNFIT,
                    )?;
                }
                let cells: Vec<u64> = (0..count).map(|at| cell(keys.iter().map(|key| key.codes[at]))).collect();
                let is_whole =
                    |values: &Vec<f32>| values.len() == count + 1 && values.iter().all(|value| value.is_finite());
                ensure(cells.is_sorted_by(|a, b| a < b) && columns.iter().all(is_whole), UNFIT)?;
                let keys = keys.into_iter().map(|StoredKey { feature, cuts, .. }| Key { feature, cuts }).collect();
                return Ok(Constructed::Lookup(Lookup::new(keys, cells, columns)));
            }
        };
        ensure(operands.iter().all(|&feature| matches!(dictionaries.get(feature), Some(None))), UNFIT)?;
        Ok(Constructed::Arithmetic(operation, operands))
    }
}
