//! Synthetic taxi trips, made on the spot so that timing a device needs no file.

use std::ops::Range;

use paceline_learn::rows::{Batch, FeatureKind, RowSource};
use paceline_runtime::math::exp;
use paceline_runtime::random::Stream;

pub const FEATURES: usize = 18;
const PART_ROWS: u64 = 1 << 14;

/// For each feature but distance and duration: its number of values, how strongly they crowd towards the first, and
/// whether incomplete records lack it. These follow New York's taxi records.
const DISCRETE: [(f64, i32, bool); FEATURES - 2] = [
    (7.0, 24, true),    // rate
    (250.0, 5, false),  // pickup zone
    (260.0, 2, false),  // drop-off zone
    (24.0, 1, false),   // hour
    (120.0, 60, false), // tolls
    (2.0, 4, false),    // vendor
    (2.0, 200, true),   // stored and forwarded
    (10.0, 12, true),   // passengers
    (20.0, 8, false),   // extras
    (7.0, 20, false),   // tax
    (5.0, 60, false),   // surcharge
    (5.0, 5, true),     // payment
    (2.0, 15, true),    // trip type
    (5.0, 5, true),     // congestion charge
    (7.0, 1, false),    // weekday
    (11.0, 1, false),   // month
];

pub struct Trips {
    pub rows: Range<u64>,
    /// Whether the target is that the fare is above 20, and not the fare.
    pub classifies: bool,
    /// One for each feature. Those after the trips' own are noise.
    pub kinds: Vec<FeatureKind>,
}

impl RowSource for Trips {
    fn kinds(&self) -> &[FeatureKind] {
        &self.kinds
    }

    fn is_weighted(&self) -> bool {
        false
    }

    fn parts(&self) -> Vec<Range<u64>> {
        self.rows.clone().step_by(PART_ROWS as usize).map(|start| start..self.rows.end.min(start + PART_ROWS)).collect()
    }

    fn read(
        &self,
        part: usize,
        sink: &mut dyn FnMut(&Batch) -> paceline_learn::Result<()>,
    ) -> paceline_learn::Result<()> {
        let first_row = self.rows.start + PART_ROWS * part as u64;
        let (rows, stream) = (first_row..self.rows.end.min(first_row + PART_ROWS), Stream::new(0, 0, "trips"));
        let [gaps, miles, traffic, meter] = [100, 101, 102, 103].map(|index| stream.branch(index));
        let discrete = (0..).zip(DISCRETE).map(|(index, (values, crowding, gappy))| {
            let (draws, power) = (stream.branch(index), |u: f64| {
                (0..8).rev().fold(1.0, |p, bit| p * p * if crowding >> bit & 1 == 1 { u } else { 1.0 })
            });
            rows.clone()
                .map(|row| {
                    if gappy && gaps.uniform(row) < 0.04 {
                        f64::NAN
                    } else {
                        (values * power(draws.uniform(row))).floor()
                    }
                })
                .collect()
        });
        let mut features: Vec<Vec<f64>> = discrete.collect();
        let miles: Vec<f64> = rows.clone().map(|row| exp(0.6 + 0.85 * miles.bell(row))).collect();
        let seconds: Vec<f64> = rows
            .clone()
            .zip(&miles)
            .map(|(row, miles)| 60.0 + 520.0 * miles.sqrt() * exp(0.35 * traffic.bell(row)))
            .collect();
        let targets = rows.clone().enumerate().map(|(at, row)| {
            let [rate, from, to, hour] = [0, 1, 2, 3].map(|feature| features[feature][at]);
            let metered = 3.0 + (2.5 + 0.02 * hour) * miles[at] + 0.007 * seconds[at] + (from + 2.0 * to) % 7.0 / 4.0;
            // Negotiated fares are few and wild, which makes trees as lopsided as real ones.
            let fare = if rate >= 4.0 {
                metered * exp(0.8 * meter.bell(row))
            } else if rate == 1.0 {
                70.0
            } else {
                metered + meter.bell(row)
            };
            if self.classifies { f64::from(fare > 20.0) } else { fare }
        });
        let targets = targets.collect();
        features.extend([miles, seconds]);
        let noise = |feature: usize| rows.clone().map(|row| stream.branch(200 + feature as u64).bell(row)).collect();
        features.extend((FEATURES..self.kinds.len()).map(noise));
        sink(&Batch { first_row, features, targets, ..Batch::default() })
    }
}
