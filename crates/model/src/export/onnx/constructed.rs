//! The graph's form of the columns that training constructs.

use paceline_data::{CODE_BITS, Constructed, Encoding, Key, Lookup, Operation};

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
    const RADIX: f64 = (1 << CODE_BITS) as f64;
    let code = |Key { feature, cuts }: &Key| {
        let value = features[*feature];
        let from_zero = cuts.as_ref().map_or(value, |cuts| value.count_below(cuts).cast(Element::Double));
        value.is_nan().select(0.0, from_zero + 1.0)
    };
    let (keys, codes) = (lookup.keys(), Vec::from_iter(lookup.cells()));
    let (mut cell, mut cells) = (code(&keys[0]), Vec::from_iter(codes.iter().map(|codes| f64::from(codes[0]))));
    for (at, key) in keys.iter().enumerate().skip(1) {
        // Three codes would not fit a double, so the first two give way to their place among the pairs.
        if at > 1 {
            let mut pairs = cells.clone();
            pairs.dedup();
            cells.iter_mut().for_each(|cell| *cell = pairs.partition_point(|pair| pair < cell) as f64);
            cell = place_among(cell, pairs).cast(Element::Double);
        }
        cell = cell * RADIX + code(key);
        cells.iter_mut().zip(&codes).for_each(|(cell, codes)| *cell = *cell * RADIX + f64::from(codes[at]));
    }
    place_among(cell, cells)
}

/// Where each row's cell is among `cells`, or else their number.
fn place_among(cell: Wire<'_>, cells: Vec<f64>) -> Wire<'_> {
    // No row's cell is negative. The entry keeps an empty table from giving one place for all rows.
    let otherwise = cells.len() as i64;
    cell.look_up(cells.into_iter().zip(0..).chain([(-1.0, otherwise)]), otherwise)
}
