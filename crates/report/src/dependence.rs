//! How a model's predictions depend on each of its main features: partial dependence on the sampled rows.

use paceline_data::pick;
use paceline_job::devices::Device;
use paceline_job::{Result, counted, figure};
use paceline_learn::loss::Loss;
use paceline_learn::rows::Batch;
use paceline_model::{Model, Scorer};

use crate::page::{Bar, Section};
use crate::plot::{MOST_SERIES, Plot, Scale, Series};
use crate::sample::Sample;

const MOST_FEATURES: usize = 4;
const MOST_ROWS: usize = 300;
/// The most values in the rows that are scored at a time, which a wide table reaches first.
const MOST_CELLS: usize = 1 << 20;
const STEPS: usize = 32;
const MOST_LEVELS: usize = 10;

/// Rows on which one feature at a time is set to other values.
struct Trial<'a> {
    model: &'a Model,
    scorer: Scorer<'a>,
    rows: Batch,
    /// The predictions that are shown, with their names.
    outputs: Vec<(usize, String)>,
    scope: String,
}

pub fn sections(model: &Model, sample: &Sample) -> Result<Vec<Section>> {
    let gains = || Some(model.importance()?.into_iter().map(|(_, share)| share).collect());
    let (weights, names): (Vec<f64>, _) =
        (gains().or_else(|| sample.contributions.clone()).unwrap_or_default(), model.encoding.names());
    let mut main: Vec<usize> = (0..weights.len().min(names.len())).filter(|&feature| weights[feature] > 0.0).collect();
    main.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
    let (all, count) = (sample.rows.rows(), MOST_ROWS.min(MOST_CELLS / names.len().max(1)).max(1));
    if all == 0 {
        return Ok(Vec::new());
    }
    let mut rows = pick(&sample.rows, &Vec::from_iter((0..all).step_by(all.div_ceil(count))));
    rows.features.truncate(names.len());
    let (outputs, scope) = outputs(model, sample.predictions.len());
    let trial = Trial { model, scorer: model.scorer(&Device::Cpu)?, rows, outputs, scope };
    let section = |&feature: &usize| {
        let mut values: Vec<f64> =
            sample.rows.features[feature].iter().copied().filter(|value| value.is_finite()).collect();
        values.sort_by(f64::total_cmp);
        let title = format!("Dependence on {}", names[feature]);
        let ordered = model.encoding.recipe.features()[feature].ordered_levels().map(|levels| levels.to_vec());
        match model.encoding.dictionaries[feature].as_ref().map(|levels| levels.values().to_vec()).or(ordered) {
            _ if values.is_empty() => Ok(None),
            Some(levels) => trial.of_category(feature, &values, &levels, title).map(Some),
            None => trial.of_number(feature, &values, &names[feature], title).map(Some),
        }
    };
    main.iter().take(MOST_FEATURES).filter_map(|feature| section(feature).transpose()).collect()
}

fn outputs(model: &Model, count: usize) -> (Vec<(usize, String)>, String) {
    let (names, noun) = match model.encoding.labels.as_ref().map(|labels| labels.names()) {
        Some(classes) if classes.len() == 2 => return (vec![(1, classes[1].clone())], String::new()),
        Some(classes) => (classes, "classes"),
        None => (model.prediction_columns(), "predictions"),
    };
    let scope =
        (count > MOST_SERIES).then(|| format!(" Only the first {MOST_SERIES} of the {count} {noun} are shown."));
    (names.into_iter().enumerate().take(count.min(MOST_SERIES)).collect(), scope.unwrap_or_default())
}

impl Trial<'_> {
    /// Each shown output's mean, tenth and ninetieth centile, with the feature at this value in every row.
    fn at(&self, feature: usize, value: f64) -> Result<Vec<[f64; 3]>> {
        let mut rows = self.rows.clone();
        rows.features[feature].fill(value);
        let predictions = self.scorer.predictions(&self.model.encoding.construct(rows))?;
        let summary = |(output, _): &(usize, String)| {
            let (mut values, count) = (predictions[*output].clone(), self.rows.rows());
            values.sort_by(f64::total_cmp);
            [values.iter().sum::<f64>() / count as f64, values[count / 10], values[count - 1 - count / 10]]
        };
        Ok(self.outputs.iter().map(summary).collect())
    }

    fn measure(&self, output: Option<&str>) -> String {
        match (self.model.encoding.labels.is_some(), output) {
            (true, Some(class)) => format!("probability of {class}"),
            (true, None) => "probability".into(),
            _ if matches!(self.model.loss, Loss::Rank(_)) => "score".into(),
            (false, Some(name)) if self.outputs.len() > 1 => name.into(),
            (false, Some(_)) => format!("predicted {}", self.model.encoding.recipe.target().name),
            (false, None) => "prediction".into(),
        }
    }

    /// `values` are sorted. The outer hundredths are left out, since one absurd value would squeeze the rest.
    fn of_number(&self, feature: usize, values: &[f64], name: &str, title: String) -> Result<Section> {
        let (tail, is_single) = (values.len() / 100, self.outputs.len() == 1);
        let mut grid =
            Vec::from_iter((0..=STEPS).map(|step| values[tail + step * (values.len() - 1 - 2 * tail) / STEPS]));
        grid.dedup();
        let found = grid.iter().map(|&value| self.at(feature, value)).collect::<Result<Vec<_>>>()?;
        let series = |(index, (_, name)): (usize, &(usize, String))| {
            let along = || grid.iter().zip(&found).map(|(&value, outputs)| (value, outputs[index]));
            Series {
                band: along().filter(|_| is_single).map(|(value, [_, low, high])| [value, low, high]).collect(),
                ..Series::line(
                    if is_single { "" } else { name },
                    along().map(|(value, [mean, ..])| [value, mean]).collect(),
                )
            }
        };
        let (up, rows) =
            (self.measure(is_single.then(|| &*self.outputs[0].1)), counted(self.rows.rows() as u64, "row"));
        let across = if grid.iter().all(|value| value.fract() == 0.0) { Scale::Count } else { Scale::Linear };
        let band = if is_single { " The band holds four rows in five." } else { "" };
        let note = format!("The mean over {rows}, with this feature set to each value in turn.{band}{}", self.scope);
        let series = self.outputs.iter().enumerate().map(series).collect();
        Ok(Section::new(title, note).with_plot(Plot::around(
            [(name, across), (&up, Scale::Linear)],
            series,
            Vec::new(),
        )))
    }

    /// Of several outputs, it shows the one that the levels move most.
    fn of_category(&self, feature: usize, codes: &[f64], levels: &[String], title: String) -> Result<Section> {
        let mut common: Vec<&[f64]> = codes.chunk_by(|a, b| a == b).collect();
        common.sort_by_key(|rows| std::cmp::Reverse(rows.len()));
        common.truncate(MOST_LEVELS);
        common.sort_by(|a, b| a[0].total_cmp(&b[0]));
        let found = common.iter().map(|rows| self.at(feature, rows[0])).collect::<Result<Vec<_>>>()?;
        let means = |output: usize| found.iter().map(move |outputs| outputs[output][0]);
        let spread = |output: &usize| means(*output).fold(f64::MIN, f64::max) - means(*output).fold(f64::MAX, f64::min);
        let output = (0..self.outputs.len()).max_by(|a, b| spread(a).total_cmp(&spread(b))).unwrap_or(0);
        let names = common.iter().map(|rows| levels.get(rows[0] as usize).cloned().unwrap_or_default());
        let (measure, rows) = (self.measure(Some(&self.outputs[output].1)), counted(self.rows.rows() as u64, "row"));
        let mut note = format!("The mean {measure} over {rows}, with this feature set to each level in turn.");
        note.extend((self.outputs.len() > 1).then_some(" It moves the other predictions less."));
        note.extend(
            (common.len() < levels.len())
                .then(|| format!(" These are the {} commonest of {} levels.", common.len(), levels.len())),
        );
        Ok(Section {
            bars: Bar::scaled(names.zip(means(output)).collect(), figure),
            ..Section::new(title, note + &self.scope)
        })
    }
}
