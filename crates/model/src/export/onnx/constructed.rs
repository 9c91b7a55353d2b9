//! The graph's form of the columns that training constructs.

use paceline_data::{Constructed, Encoding, Key, Lookup, Operation};

use super::graph::Element;
use super::wire::Wire;

/// The features, and after them the constructed columns.
pub fn appended<'g>(encoding: &Encoding, mut columns: Vec<Wire<'g>>) -> Vec<Wire<'g>> {
    for constructed in &encoding.constructed {
        match constructed {
            Constructed::Arithmetic(operation, [left, right]) => {
                columns.push(arithmetic(*operation, columns[*left], columns[*right]));
            }
            Constructed::Lookup(lookup) => {
                let places = places(lookup, &columns);
                let column = |values: &Vec<f32>| places.gather(&Vec::from_iter(values.iter().copied().map(f64::from)));
                columns.extend(lookup.columns().iter().map(column));
            }
        }
    }
    columns
}

fn arithmetic<'g>(operation: Operation, left: Wire<'g>, right: Wire<'g>) -> Wire<'g> {
    let result = match operation {
        Operation::Difference => left - right,
        Operation::Sum => left + right,
        Operation::Ratio => left / right,
        Operation::Product => left * right,
    };
    let rounded = result.to_float32();
    rounded.is_finite().select(rounded, result.is_finite().select(result, f64::NAN))
}

/// Each row's place in the lookup's columns.
fn places<'g>(lookup: &Lookup, features: &[Wire<'g>]) -> Wire<'g> {
    /// More than any code, and small enough for two codes to fit a double.
    const RADIX: f64 = (1 << 26) as f64;
    let code = |Key { feature, cuts }: &Key| {
        let value = features[*feature];
        let from_zero = cuts.as_ref().map_or(value, |cuts| value.count_below(cuts).cast(Element::Double));
        value.is_nan().select(0.0, from_zero + 1.0)
    };
    let keys = lookup.keys();
    let cell = keys[1..].iter().fold(code(&keys[0]), |cell, key| cell * RADIX + code(key));
    let cells = lookup.cells().map(|codes| codes.into_iter().fold(0.0, |cell, code| cell * RADIX + f64::from(code)));
    // No row's cell is negative. The entry keeps an empty table from giving one place for all rows.
    let otherwise = lookup.cells().len() as i64;
    cell.look_up(cells.zip(0..).chain([(-1.0, otherwise)]), otherwise)
}
