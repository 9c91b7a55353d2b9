//! A linear model as operators on a matrix.

use paceline_learn::linear::{LinearModel, Term};

use super::graph::{Element, Tensor};
use super::wire::Wire;

/// The score, from a matrix of all the features.
pub fn scores<'g>(matrix: Wire<'g>, model: &LinearModel) -> Wire<'g> {
    let (mut numbers, mut slopes, mut means, mut limits) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut categories, mut counts, mut starts, mut table) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (column, term) in (0..).zip(&model.terms) {
        match term {
            Term::Number { slope, mean } => {
                numbers.push(column);
                slopes.push(*slope);
                means.push(*mean);
                limits.push(if *slope == 0.0 { 0.0 } else { f64::INFINITY });
            }
            Term::Category { levels, missing, .. } => {
                categories.push(column);
                counts.push(levels.len() as f64);
                starts.push(table.len() as f64);
                table.extend(levels.iter().chain([missing]));
            }
        }
    }
    let for_each_column = |values: &[f64]| matrix.graph.constant(Tensor::Doubles(values));
    let mut score = matrix.graph.scalar(model.intercept);
    if !numbers.is_empty() {
        let values = matrix.pick(&numbers);
        // The mean stands in for a value beyond its limit: for NaN, and for an infinity that has no slope.
        let usable = for_each_column(&limits).at_least(values.abs());
        score = score + usable.select(values, for_each_column(&means)).weighted_sum(&slopes);
    }
    if !categories.is_empty() {
        let (codes, counts) = (matrix.pick(&categories), for_each_column(&counts));
        let levels = (codes.at_least(0.0) & codes.less(counts)).select(codes, counts);
        let places = (levels + for_each_column(&starts)).cast(Element::Integer);
        score = score + places.gather(&table).weighted_sum(&vec![1.0; categories.len()]);
    }
    score
}
