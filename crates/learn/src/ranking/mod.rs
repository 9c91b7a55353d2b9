//! Learning to rank: LambdaMART's gradients (Burges, 2010), and the NDCG that they raise.
//!
//! A query is the rows that share a key. They may lie anywhere, on any ranks: whatever needs a whole query first brings
//! its rows together, and puts them in an order that does not depend on where they were.

mod lambdas;
pub mod ndcg;
mod queries;
mod ranker;

use std::f64::consts::LN_2;

use paceline_runtime::math::{exp, exp2i, ln};

pub(crate) use self::lambdas::{Lambdas, Query};
pub(crate) use self::queries::Queries;
pub use self::ranker::{Lists, Ranker, Span};

/// The greatest relevance. Gains double with each grade, so past this the lower grades would vanish beside the top one.
pub const MOST_RELEVANCE: f64 = 31.0;

/// What a row of this relevance is worth in first place: `2^relevance - 1`.
fn gain(relevance: f64) -> f64 {
    let whole = relevance as i32;
    let fraction = relevance - f64::from(whole);
    exp2i(whole) * if fraction == 0.0 { 1.0 } else { exp(fraction * LN_2) } - 1.0
}

/// The share of its gain that a row keeps in each of the first places: `1 / log2(place + 2)`.
fn discounts(places: usize) -> Vec<f64> {
    (0..places).map(|place| LN_2 / ln(place as f64 + 2.0)).collect()
}

/// The discounted gain of the best order, over as many places as there are `discounts`.
fn ideal(gains: &mut [f64], discounts: &[f64]) -> f64 {
    gains.sort_unstable_by(|a, b| b.total_cmp(a));
    gains.iter().zip(discounts).map(|(gain, discount)| gain * discount).sum()
}
