//! Whether a classifier's probabilities come true as often as they say.

use paceline_learn::metric::likeliest;

use crate::page::Section;
use crate::plot::{Axis, Plot, Scale, Series};
use crate::sample::Sample;

const MOST_GROUPS: usize = 10;
const FEWEST_ROWS: usize = 20;
/// The half-width of a 90% interval, in standard errors.
const Z: f64 = 1.645;

/// A row's predicted probability, whether that came true, and its weight.
type Claim = (f64, bool, f64);

/// Of two classes it judges the second's probability, and of more the likeliest's.
pub fn section(names: &[String], sample: &Sample) -> Option<Section> {
    let claim = |row: usize| {
        let class = if names.len() == 2 { 1 } else { likeliest(&sample.predictions, row) };
        (sample.predictions[class][row], sample.rows.targets[row] as usize == class, sample.weight(row))
    };
    let claims: Vec<Claim> = (0..sample.rows.targets.len()).map(claim).filter(|claim| claim.2 > 0.0).collect();
    let points: Vec<_> = groups(claims).iter().map(|group| point(group)).collect();
    let subject = if names.len() == 2 { &names[1] } else { "the likeliest class" };
    let axis = Axis::new(format!("predicted probability of {subject}"), Scale::Linear, [0.0, 1.0]);
    let series = Series { line: points.iter().map(|(point, _)| *point).collect(), points, ..Series::default() };
    let note = format!(
        "On {}, in groups of like probability, with 90% intervals. The dashed line is perfect calibration.",
        sample.as_evidence()
    );
    let (axes, guide) = ([axis.clone(), axis.named("share that came true")], vec![[0.0; 2], [1.0; 2]]);
    (!series.points.is_empty())
        .then(|| Section::new("Calibration", note).with_plot(Plot { axes, guide, series: vec![series] }))
}

/// By tenths of probability, each joined to the next until it has enough rows.
fn groups(mut claims: Vec<Claim>) -> Vec<Vec<Claim>> {
    claims.sort_by(|a, b| a.0.total_cmp(&b.0));
    let tenth = |claim: &Claim| ((claim.0 * MOST_GROUPS as f64) as usize).min(MOST_GROUPS - 1);
    let mut groups: Vec<Vec<Claim>> = Vec::new();
    for alike in claims.chunk_by(|a, b| tenth(a) == tenth(b)) {
        match groups.last_mut() {
            Some(last) if last.len() < FEWEST_ROWS => last.extend(alike),
            _ => groups.push(alike.to_vec()),
        }
    }
    groups
}

/// The mean probability and the share that came true, with Wilson's interval.
fn point(group: &[Claim]) -> ([f64; 2], Option<[f64; 2]>) {
    let sum = |of: fn(&Claim) -> f64| group.iter().map(|claim| claim.2 * of(claim)).sum::<f64>();
    let (weight, squares) = (sum(|_| 1.0), sum(|claim| claim.2));
    let (share, doubt) = (sum(|claim| f64::from(claim.1)) / weight, Z * Z * squares / (weight * weight));
    let half = (doubt * share * (1.0 - share) + doubt * doubt / 4.0).sqrt();
    (
        [sum(|claim| claim.0) / weight, share],
        Some([-half, half].map(|step| (share + doubt / 2.0 + step) / (1.0 + doubt))),
    )
}

#[cfg(test)]
#[test]
fn a_group_has_the_score_interval_of_its_share() {
    let ([mean, share], interval) = point(&Vec::from_iter((0..50).map(|row| (0.25, row < 10, 3.0))));
    assert!((mean - 0.25).abs() < 1e-12 && (share - 0.2).abs() < 1e-12);
    // At each end, the share that was seen is just Z standard errors away.
    for end in interval.unwrap() {
        assert!(((share - end).abs() / (end * (1.0 - end) / 50.0).sqrt() - Z).abs() < 1e-9);
    }
}
