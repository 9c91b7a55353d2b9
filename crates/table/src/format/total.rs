//! Telling a spreadsheet's last row of sums from a row of data that is labelled `Total`, as a brand of fuel is.

use paceline_files::{Record, Records};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::cell::number::{self, Decimal};

/// A last row that is labelled as a sum, and looks like one.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Total {
    /// The column that holds the label.
    pub(crate) column: String,
    pub(crate) label: String,
}

/// Whether the last of `rows` records leaves empty a column that the others all fill, or holds the sum or the mean of one.
pub(super) fn sums_the_others(mut records: Records<'_>, rows: u64, width: usize) -> Result<bool> {
    /// Cells are rounded for show, so their sum is only near the total.
    const TOLERANCE: f64 = 0.005;
    const MARKS: [Decimal; 2] = [Decimal::Point, Decimal::Comma];
    let (mut record, mut sums, mut filled) = (Record::default(), vec![[0.0; 2]; width], vec![0; width]);
    let mut others = 0;
    for _ in 1..rows {
        records.read(&mut record)?;
        others += u64::from(!record.is_bare());
        for ((cell, sums), filled) in record.cells().zip(&mut sums).zip(&mut filled) {
            *filled += u64::from(!cell.is_empty());
            sums.iter_mut().zip(MARKS).for_each(|(sum, mark)| *sum += number::parse(cell, Some(mark)).unwrap_or(0.0));
        }
    }
    records.read(&mut record)?;
    let shows_it = |column: usize| {
        let (cell, filled) = (record.cell(column), filled[column]);
        let is_near = |(sum, mark): (f64, Decimal)| {
            let Some(number) = number::parse(cell, Some(mark)).filter(|&number| number != 0.0) else { return false };
            [sum, sum / filled as f64].iter().any(|whole| (number - whole).abs() <= TOLERANCE * whole.abs())
        };
        (cell.is_empty() && filled == others) || sums[column].into_iter().zip(MARKS).any(is_near)
    };
    Ok(others > 0 && (0..width).any(shows_it))
}
