//! The names of categories, which XGBoost 3.1 and later keep under `cats` and recode a frame by.
//!
//! XGBoost 3.2 gives a name that it does not know the code of the next one in sorted order. So just below each name, and
//! above them all, comes a guard. Guards have codes of their own that no tree lists, and so are scored as missing.

use std::collections::{BTreeSet, HashSet};

use paceline_data::Encoding;
use paceline_job::some_of;
use paceline_table::{Kind, Origin};
use serde_json::{Value, json};

/// XGBoost's number for the type of 64-bit integers.
const INT64: u8 = 15;

/// XGBoost compares names by signed bytes, of which this is the greatest.
const LAST_BYTE: char = '\x7f';

/// The value of `cats`.
pub fn names(encoding: &Encoding) -> Value {
    let (raw, origins) = (encoding.recipe.raw_columns(), encoding.recipe.origins());
    let texts: HashSet<&str> = raw.iter().filter(|raw| raw.kind == Kind::Text).map(|raw| raw.name.as_str()).collect();
    let (mut columns, mut segments, mut sorted) = (Vec::new(), vec![0], Vec::new());
    for column in 0..encoding.columns() {
        let feature = encoding.recipe.features().get(column);
        let levels = feature.and_then(|_| encoding.levels(column)).map_or(&[][..], |levels| levels);
        let is_text = feature
            .is_none_or(|feature| origins.get(column) == Some(&Origin::Column) && texts.contains(&*feature.name));
        let integer = |level: &String| level.parse::<i64>().ok().filter(|number| number.to_string() == *level);
        let (names, order) = match levels.iter().map(integer).collect::<Option<Vec<i64>>>() {
            Some(integers) if !is_text && !integers.is_empty() => of_integers(integers),
            _ => of_texts(levels.to_vec()),
        };
        columns.push(names);
        sorted.extend(order);
        segments.push(sorted.len());
    }
    json!({ "enc": columns, "feature_segments": segments, "sorted_idx": sorted })
}

fn of_integers(levels: Vec<i64>) -> (Value, Vec<usize>) {
    let guards = levels.iter().filter_map(|level| level.checked_sub(1)).chain([i64::MAX]).collect();
    let all = guarded(levels, guards);
    (json!({ "type": INT64, "values": all }), order_of(&all))
}

fn of_texts(levels: Vec<String>) -> (Value, Vec<usize>) {
    if levels.is_empty() {
        return (json!({ "offsets": [], "values": [] }), Vec::new());
    }
    let just_below = |level: &String| {
        let mut guard = level.clone();
        let last = guard.pop().filter(|last| last.is_ascii() && *last > '\x01')?;
        guard.extend([char::from(last as u8 - 1), LAST_BYTE]);
        Some(guard)
    };
    let guards = levels.iter().filter_map(just_below).chain([LAST_BYTE.to_string()]).collect();
    let signed = |name: String| name.bytes().map(u8::cast_signed).collect();
    let all: Vec<Vec<i8>> = guarded(levels, guards).into_iter().map(signed).collect();
    let mut offsets = vec![0];
    all.iter().for_each(|name| offsets.push(offsets[offsets.len() - 1] + name.len()));
    (json!({ "offsets": offsets, "values": all.concat() }), order_of(&all))
}

/// The levels, which keep their codes, and after them the guards that are not levels.
fn guarded<T: Ord>(mut levels: Vec<T>, mut guards: BTreeSet<T>) -> Vec<T> {
    for level in &levels {
        guards.remove(level);
    }
    levels.extend(guards);
    levels
}

fn order_of<T: Ord>(names: &[T]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..names.len()).collect();
    order.sort_unstable_by_key(|&code| &names[code]);
    order
}

/// XGBoost 3.2 measures a pandas frame's names in characters and then reads them in bytes.
pub fn spelling_warning(encoding: &Encoding) -> Option<String> {
    let is_beyond_ascii =
        |&at: &usize| encoding.levels(at).is_some_and(|all| all.iter().any(|level| !level.is_ascii()));
    let features = encoding.recipe.features();
    let names = some_of((0..features.len()).filter(is_beyond_ascii).map(|at| &features[at].name));
    (!names.is_empty()).then(|| {
        format!(
            "some categories of {names} are not ASCII, and XGBoost 3.2 misreads those in a pandas frame; give it the \
             matrix that `transform` makes"
        )
    })
}
