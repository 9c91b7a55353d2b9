//! Where kept rows lie in the input, which also has the rows that were left out.

use paceline_job::{Result, gather};
use paceline_runtime::Worker;
use paceline_table::{Batch, Column, Part, Purpose, Recipe, Scan, ScanOptions};
use rayon::prelude::*;

use crate::{KeptRows, read_part};

impl KeptRows {
    /// The input position of every rank's kept rows, by their numbers.
    pub fn positions(&self, recipe: &Recipe, worker: &Worker) -> Result<Vec<u64>> {
        let local = self.find(recipe, worker, |_, _| true)?.into_iter().flat_map(|(_, positions)| positions);
        let mut all = worker.all_gather(&local.collect::<Vec<u64>>())?.concat();
        all.sort_unstable();
        Ok(all)
    }

    /// The file and the line or row of the first kept row whose target is this number.
    pub fn place_of_target(&self, target: f64, recipe: &Recipe, worker: &Worker) -> Result<Option<String>> {
        let has_it =
            |batch: &Batch, row: usize| matches!(&batch.target, Some(Column::Numbers(all)) if all[row] == target);
        let found = self.find(recipe, worker, has_it)?;
        let first = found.iter().find_map(|(part, positions)| Some((*positions.first()?, *part)));
        let local = first.map(|(position, part)| (position, self.table.place(part, position)));
        Ok(gather(&local, worker)?.into_iter().flatten().min().map(|(_, place)| place))
    }

    /// For each of this rank's parts, the input positions of the kept rows that are wanted.
    fn find(
        &self,
        recipe: &Recipe,
        worker: &Worker,
        is_wanted: impl Fn(&Batch, usize) -> bool + Sync,
    ) -> Result<Vec<(&Part, Vec<u64>)>> {
        let options = ScanOptions { filter: self.filter.clone(), purpose: Purpose::Count, ..ScanOptions::default() };
        let scan = Scan::new(&self.table, recipe, options)?;
        let in_part = self.parts.par_iter().map(|(part, _)| {
            let (mut first, mut positions) = (part.first_row(), Vec::new());
            read_part(&scan, part, worker, &mut |batch| {
                let wanted = (0..batch.rows).filter(|&row| is_wanted(&batch, row));
                positions.extend(wanted.map(|row| first + u64::from(batch.positions[row])));
                first += (batch.rows + batch.filtered_out + batch.without_target) as u64;
                Ok(())
            })?;
            Ok((part, positions))
        });
        in_part.collect()
    }
}
