//! A model's constructed columns as users meet them: as shares of their own features, and as SQL.

use paceline_data::{Constructed, Encoding, Key, Lookup, Operation};
use paceline_learn::ensemble::Kind;
use paceline_table::Feature;

use crate::{Body, Model};

/// For each constructed column, the features that it comes from.
fn sources(encoding: &Encoding) -> impl Iterator<Item = Vec<usize>> {
    encoding.constructed.iter().flat_map(|constructed| std::iter::repeat_n(constructed.sources(), constructed.width()))
}

/// Leaves a value for each feature, to which `add` has given its equal share of each column that comes from it.
pub(crate) fn fold_into_features<T>(encoding: &Encoding, mut columns: Vec<T>, add: impl Fn(&mut T, &T, f64)) -> Vec<T> {
    let constructed = columns.split_off(encoding.dictionaries.len());
    for (column, sources) in constructed.iter().zip(sources(encoding)) {
        sources.iter().for_each(|&feature| add(&mut columns[feature], column, 1.0 / sources.len() as f64));
    }
    columns
}

impl Model {
    /// The same model without the constructed columns that no tree asks about.
    pub fn pruned(mut self) -> Self {
        let (features, mut is_used) = (self.encoding.dictionaries.len(), vec![false; self.encoding.columns()]);
        let Body::Trees(ensemble) = &mut self.body else { return self };
        let spread = self.interval.iter_mut().flat_map(|interval| &mut interval.spread.trees);
        let mut asked: Vec<&mut u32> = (ensemble.trees.iter_mut().chain(spread).flat_map(|tree| &mut tree.nodes))
            .filter_map(|node| if let Kind::Split { feature, .. } = &mut node.kind { Some(feature) } else { None })
            .collect();
        is_used[..features].fill(true);
        asked.iter().for_each(|column| is_used[**column as usize] = true);
        let places: Vec<u32> = is_used
            .iter()
            .scan(0, |next, &is_used| Some(std::mem::replace(next, *next + u32::from(is_used))))
            .collect();
        asked.iter_mut().for_each(|column| **column = places[**column as usize]);

        let mut is_used = is_used[features..].iter();
        self.encoding.constructed.retain_mut(|constructed| match constructed {
            Constructed::Arithmetic(..) => is_used.next() == Some(&true),
            Constructed::Lookup(lookup) => {
                *lookup = lookup
                    .with_columns(lookup.columns().iter().filter(|_| is_used.next() == Some(&true)).cloned().collect());
                !lookup.columns().is_empty()
            }
        });
        self
    }

    /// The names of the trees' columns: the features, and then those that were constructed.
    pub fn column_names(&self) -> Vec<String> {
        let mut names = self.encoding.names();
        let features = names.len();
        for constructed in &self.encoding.constructed {
            let sources: Vec<&str> =
                constructed.sources().iter().map(|&feature| names[..features][feature].as_str()).collect();
            let stem = match constructed {
                Constructed::Arithmetic(operation, _) => {
                    sources.join(["_minus_", "_plus_", "_over_", "_times_"][*operation as usize])
                }
                Constructed::Lookup(_) => sources.join("_and_") + "_statistic",
            };
            for _ in 0..constructed.width() {
                let numbered = (1..).map(|number| if number == 1 { stem.clone() } else { format!("{stem}_{number}") });
                names.extend(
                    numbered.into_iter().find(|name| !names.iter().any(|known| known.eq_ignore_ascii_case(name))),
                );
            }
        }
        names
    }
}

/// Each constructed column as SQL, given each feature as SQL.
pub(crate) fn expressions(encoding: &Encoding, features: &[String]) -> Vec<String> {
    // An ordered category is computed with as its level's position.
    let operand = |(sql, feature): (&String, &Feature)| match feature.ordered_levels() {
        Some(levels) => {
            let when = |(position, level): (usize, &String)| format!(" WHEN {} THEN {position}", text_literal(level));
            format!("CASE TRIM(CAST({sql} AS TEXT)){} END", String::from_iter(levels.iter().enumerate().map(when)))
        }
        None => sql.clone(),
    };
    let features = &Vec::from_iter(features.iter().zip(encoding.recipe.features()).map(operand));
    let number = |feature: usize| format!("CAST({} AS DOUBLE PRECISION)", features[feature]);
    let of = |constructed: &Constructed| match constructed {
        Constructed::Arithmetic(Operation::Ratio, [left, right]) => {
            vec![format!("{} / NULLIF({}, 0)", number(*left), number(*right))]
        }
        Constructed::Arithmetic(operation, [left, right]) => {
            vec![format!("{} {} {}", number(*left), operation.sign(), number(*right))]
        }
        Constructed::Lookup(lookup) => {
            let (cells, table) = (Vec::from_iter(lookup.cells()), Table { lookup, encoding, features });
            lookup.columns().iter().map(|values| table.cases(0, &cells, values, values[cells.len()])).collect()
        }
    };
    encoding.constructed.iter().flat_map(of).collect()
}

fn text_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

struct Table<'a> {
    lookup: &'a Lookup,
    encoding: &'a Encoding,
    features: &'a [String],
}

impl Table<'_> {
    /// The `values` of `cells`, which agree in the keys before this one.
    fn cases(&self, key: usize, cells: &[Vec<u32>], values: &[f32], otherwise: f32) -> String {
        let literal = |value: f32| format!("{:e}", f64::from(value));
        let Some(Key { feature, cuts }) = self.lookup.keys().get(key) else { return literal(values[0]) };
        let (subject, mut at, mut by_code) = (&self.features[*feature], 0, std::collections::BTreeMap::new());
        for same in cells.chunk_by(|a, b| a[key] == b[key]) {
            by_code.insert(same[0][key] as usize, self.cases(key + 1, same, &values[at..], otherwise));
            at += same.len();
        }
        let mut sql = "CASE".to_owned();
        let or_else = literal(otherwise);
        let value = |code: usize| by_code.get(&code).unwrap_or(&or_else);
        if let Some(cuts) = cuts {
            cuts.iter()
                .zip(1..)
                .for_each(|(cut, code)| sql += &format!(" WHEN ({subject}) <= {cut:e} THEN {}", value(code)));
            // Databases put NaN above infinity, and it is missing.
            let last = value(cuts.len() + 1);
            sql += &format!(" WHEN ({subject}) <= CAST('Infinity' AS DOUBLE PRECISION) THEN {last}");
        } else if let Some(levels) = &self.encoding.dictionaries[*feature] {
            // A level that is not listed counts as missing, so one that has no cell must be listed if that differs.
            let listed = levels
                .values()
                .iter()
                .zip(1..)
                .filter(|(_, code)| by_code.contains_key(code) || by_code.contains_key(&0));
            let whens: String =
                listed.map(|(level, code)| format!(" WHEN {} THEN {}", text_literal(level), value(code))).collect();
            if whens.is_empty() {
                return value(0).clone();
            }
            // Levels that are all numbers may be stored as numbers, which a database would spell in its own way.
            let is_text = levels.values().iter().any(|level| level.parse::<f64>().is_err());
            sql += &if is_text {
                format!(" TRIM(CAST({subject} AS TEXT)){whens}")
            } else {
                format!(" ({subject}){whens}")
            };
        }
        sql + " ELSE " + value(0) + " END"
    }
}
