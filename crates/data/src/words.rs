//! Words such as `NA` in typed text that only expressions use.
//!
//! In a frame or a Parquet file they are values. A model has to know that, or it would take them for missing ones in a CSV file
//! of the same rows. A category's levels show it; for other columns of text it takes this pass.

use std::collections::BTreeSet;

use paceline_files::is_missing;
use paceline_job::{Error, Result};
use paceline_runtime::{Cost, Worker};
use paceline_table::{Column, Recipe, Scan};
use rayon::prelude::*;

use crate::{KeptRows, read_part};

/// Each such column's name, and the words that it holds on any rank.
pub(crate) fn find(kept: &KeptRows, recipe: &Recipe, worker: &Worker) -> Result<Vec<(String, Vec<String>)>> {
    let of_column = |name: String| {
        let (scan, _) = Scan::of_columns(&kept.table, recipe, kept.filter.clone(), &[&name])?;
        let by_part = kept.parts.par_iter().map(|(part, _)| {
            let mut words = BTreeSet::new();
            read_part(&scan, part, worker, &mut |batch| {
                if let [Column::Categories { codes, values }] = &batch.features[..] {
                    let is_word: Vec<bool> = values.iter().map(|value| is_missing(value.trim())).collect();
                    let held: BTreeSet<usize> = codes
                        .iter()
                        .map(|&code| code as usize)
                        .filter(|&code| is_word.get(code) == Some(&true))
                        .collect();
                    words.extend(held.into_iter().map(|code| values[code].trim().to_owned()));
                }
                Ok(())
            })?;
            Ok::<_, Error>(words)
        });
        let found = worker.superstep("count", Cost::default(), || by_part.collect::<Result<Vec<_>>>())?;
        let local: String = found.into_iter().flatten().map(|word| word + "\n").collect();
        let all = worker.all_gather(local.as_bytes())?.concat();
        let all = String::from_utf8_lossy(&all);
        Ok((name, all.lines().filter(|word| !word.is_empty()).map(str::to_owned).collect()))
    };
    recipe.unlisted_texts(&kept.table).into_iter().map(of_column).collect()
}
