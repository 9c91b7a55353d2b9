//! What a model relies on: gain, contributions and coefficients.

use paceline_model::{Coefficients, Model};

use super::figure;
use super::page::{Bar, Section};
use super::sample::Sample;

const MOST_BARS: usize = 15;
const MOST_COEFFICIENTS: usize = 40;

pub fn sections(model: &Model, sample: Option<&Sample>) -> Vec<Section> {
    let contributions = sample.and_then(|sample| {
        let named = model.encoding.names().into_iter().zip(sample.contributions.clone()?).collect();
        let note = format!("Each feature's mean absolute contribution to the score (SHAP), on {}.", sample.description);
        Some(ranking("Contributions", note, named, figure))
    });
    let gains = model.importance().map(|shares| {
        let note = "Each feature's share of the gain of all splits.".to_owned();
        ranking("Importance", note, shares, |share| format!("{:.1}%", 100.0 * share))
    });
    [contributions, gains, model.coefficients().map(coefficients)].into_iter().flatten().collect()
}

fn ranking(title: &'static str, mut note: String, mut values: Vec<(String, f64)>, spell: fn(f64) -> String) -> Section {
    values.sort_by(|a, b| b.1.total_cmp(&a.1));
    if values.len() > MOST_BARS {
        note += &format!(" These are the first {MOST_BARS} of {}.", values.len());
        values.truncate(MOST_BARS);
    }
    Section { bars: Bar::scaled(values, spell), ..Section::new(title, note) }
}

fn coefficients(Coefficients { intercept, mut terms, .. }: Coefficients) -> Section {
    let all = terms.len();
    terms.retain(|(_, value)| *value != 0.0);
    let mut note = format!("In the data's own units. {} of {all} are not zero.", terms.len());
    if terms.len() > MOST_COEFFICIENTS {
        note +=
            &format!(" These are the first {MOST_COEFFICIENTS} in the features' order; paceline explain lists all.");
    }
    let mut table =
        vec![vec!["term".to_owned(), "coefficient".to_owned()], vec!["(intercept)".to_owned(), figure(intercept)]];
    table.extend(terms.into_iter().take(MOST_COEFFICIENTS).map(|(name, value)| vec![name, figure(value)]));
    Section { table, ..Section::new("Coefficients", note) }
}
