//! The rows that a report plots. They are chosen by a hash of their numbers, so threads and files do not show.

use paceline_data::{Encoder, KeptRows, pick, read_part};
use paceline_job::devices::Device;
use paceline_job::{Context, Result, counted};
use paceline_learn::rows::Batch;
use paceline_model::{Body, Model, mean_magnitudes};
use paceline_runtime::random::{Stream, threshold};
use paceline_table::{Part, Purpose, Scan, ScanOptions, Source};
use paceline_train::{MeasuredOn, Unseen};
use rayon::prelude::*;

/// Which of a table's rows to draw from.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    /// Those that have a target and pass the filter.
    Measured {
        filter: Option<&'a str>,
    },
    All,
    /// All, to find SHAP values for.
    Explained,
}

pub struct Sample {
    pub rows: Batch,
    pub predictions: Vec<Vec<f64>>,
    /// Each feature's mean absolute SHAP value, if those are cheap or were asked for.
    pub contributions: Option<Vec<f64>>,
    /// Such as `all 40 holdout rows`.
    pub description: String,
    flatters: bool,
}

/// A ROC curve needs enough of the rarer class, and its size does not grow with the rows as a scatter's does.
fn most_plotted(model: &Model) -> usize {
    if model.encoding.labels.is_some() { 20_000 } else { 3000 }
}

fn describe(drawn: usize, population: u64, on: Option<MeasuredOn>) -> String {
    match counted(population, &on.map_or("row".to_owned(), |on| format!("{on} row"))) {
        all if drawn as u64 == population => format!("all {all}"),
        all => format!("{} drawn from the {all}", counted(drawn as u64, "row")),
    }
}

impl Sample {
    /// The rows that validated during training, out of a `population`. It has no features.
    pub fn of_unseen(model: &Model, unseen: &Unseen, population: u64, on: Option<MeasuredOn>) -> Self {
        let (chosen, _) = choose(0..unseen.targets.len() as u64, most_plotted(model));
        let pick = |column: &Vec<f64>| chosen.iter().map(|&row| column[row as usize]).collect();
        Self {
            rows: Batch {
                targets: pick(&unseen.targets),
                weights: unseen.weights.as_ref().map(pick),
                ..Batch::default()
            },
            predictions: unseen.predictions.iter().map(pick).collect(),
            contributions: None,
            description: describe(chosen.len(), population, on),
            flatters: false,
        }
    }

    pub fn draw(
        model: &Model,
        data: &Source,
        selection: Selection<'_>,
        on: Option<MeasuredOn>,
        context: &Context<'_>,
    ) -> Result<Self> {
        let most = if matches!(selection, Selection::Explained) { 500 } else { most_plotted(model) };
        context.alone().run(|rank| {
            let (recipe, worker) = (&model.encoding.recipe, &rank.worker);
            let filter = if let Selection::Measured { filter } = selection { filter } else { None };
            let table = rank.open(&data.for_recipe(recipe, filter))?;
            let mut options = ScanOptions { purpose: Purpose::Predict, ..ScanOptions::default() };
            let parts: Vec<(Part, u64)> = if let Selection::Measured { filter } = selection {
                (options.purpose, options.filter) = (Purpose::Fit, filter.map(str::to_owned));
                let kept = KeptRows::count(table.clone(), recipe, options.filter.clone(), worker)?;
                kept.parts.into_iter().map(|(part, numbers)| (part, numbers.end - numbers.start)).collect()
            } else {
                table
                    .parts(0, 1)
                    .into_iter()
                    .map(|part| (part.rows() as u64, part))
                    .map(|(rows, part)| (part, rows))
                    .collect()
            };
            let (chosen, population) = choose(0..parts.iter().map(|(_, rows)| rows).sum(), most);

            let (scan, encoder) = (Scan::new(&table, recipe, options)?, Encoder::new(&model.encoding));
            let starts: Vec<u64> =
                parts.iter().scan(0, |next, (_, rows)| Some(std::mem::replace(next, *next + rows))).collect();
            let pieces = parts.par_iter().zip(starts).map(|((part, _), mut next)| {
                let (mut pieces, mut translations) = (Vec::new(), encoder.translations());
                read_part(&scan, part, worker, &mut |batch| {
                    let (first, batch) = (next, encoder.encode(batch, &mut translations)?);
                    next += batch.rows() as u64;
                    let drawn =
                        chosen[chosen.partition_point(|&row| row < first)..].iter().take_while(|&&row| row < next);
                    pieces.push(pick(&batch, &drawn.map(|row| (row - first) as usize).collect::<Vec<_>>()));
                    Ok(())
                })?;
                Ok(pieces)
            });
            let rows = joined(pieces.collect::<Result<Vec<_>>>()?.concat(), model.encoding.columns());

            let explained = matches!(selection, Selection::Explained) || matches!(model.body, Body::Linear(_));
            let description = describe(chosen.len(), population, on);
            Ok(Self {
                predictions: model.scorer(&Device::Cpu)?.predictions(&rows)?,
                contributions: (explained && rows.rows() > 0).then(|| mean_magnitudes(model, &rows)).transpose()?,
                description,
                flatters: on == Some(MeasuredOn::Training),
                rows,
            })
        })
    }

    /// The description, for a plot by which the model is judged.
    pub fn as_evidence(&self) -> String {
        format!("{}{}", self.description, if self.flatters { ", which flatter the model" } else { "" })
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.rows.weights.as_ref().map_or(1.0, |weights| weights[row])
    }
}

/// The `most` rows with the least hashes, in order, and the number of all.
fn choose(rows: impl Iterator<Item = u64> + Clone, most: usize) -> (Vec<u64>, u64) {
    let (stream, population) = (Stream::new(0, 0, "report"), rows.clone().count());
    // Twice the share that is needed spares sorting every row, and all but never falls short.
    let below = threshold((2.0 * most as f64 / population.max(1) as f64).min(1.0));
    let mut chosen: Vec<u64> = rows.filter(|&row| stream.bits(row) <= below).collect();
    chosen.sort_unstable_by_key(|&row| stream.bits(row));
    chosen.truncate(most);
    chosen.sort_unstable();
    (chosen, population as u64)
}

fn joined(pieces: Vec<Batch>, features: usize) -> Batch {
    let mut all = Batch { first_row: 0, features: vec![Vec::new(); features], ..Batch::default() };
    for piece in pieces {
        all.features.iter_mut().zip(piece.features).for_each(|(column, values)| column.extend(values));
        all.targets.extend(piece.targets);
        for (column, values) in [(&mut all.weights, piece.weights), (&mut all.offsets, piece.offsets)] {
            values.into_iter().for_each(|values| column.get_or_insert_default().extend(values));
        }
    }
    all
}
