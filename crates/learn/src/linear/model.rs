//! A fitted linear model, in the data's own units.

use super::{Cpu, Error, LinearDevice, Result};

/// A row's score is the intercept plus one term for each feature. Offsets and the link are the caller's to apply.
#[derive(Debug, Clone, PartialEq)]
pub struct LinearModel {
    /// The score before any term is added.
    pub intercept: f64,
    /// One for each feature, in order.
    pub terms: Vec<Term>,
}

/// What one feature adds to the score.
#[derive(Debug, Clone, PartialEq)]
pub enum Term {
    /// The slope times the value.
    Number {
        /// The coefficient.
        slope: f64,
        /// The feature's weighted mean over the training rows, which also stands in for a missing value.
        mean: f64,
    },
    /// The coefficient of the row's level.
    Category {
        /// The coefficient of each code.
        levels: Vec<f64>,
        /// The coefficient of a missing value, or of a code outside `levels`.
        missing: f64,
        /// The term's weighted mean over the training rows. A level that none of them had gets this coefficient.
        mean: f64,
    },
}

impl Term {
    /// What the term adds for `value`.
    #[inline(always)]
    pub fn of(&self, value: f64) -> f64 {
        match self {
            // An unused feature may be infinite without harm.
            Self::Number { slope: 0.0, .. } => 0.0,
            Self::Number { slope, mean } => slope * if value.is_nan() { *mean } else { value },
            Self::Category { levels, missing, .. } if value >= 0.0 => *levels.get(value as usize).unwrap_or(missing),
            Self::Category { missing, .. } => *missing,
        }
    }

    /// What it adds on average over the training rows.
    pub fn expected(&self) -> f64 {
        match self {
            Self::Number { slope, mean } => slope * mean,
            Self::Category { mean, .. } => *mean,
        }
    }
}

impl LinearModel {
    /// Writes each row's score. `columns` holds one column for each feature, as long as `scores`.
    pub fn score(&self, columns: &[Vec<f64>], scores: &mut [f64]) -> Result<()> {
        self.score_on(&Cpu, columns, scores)
    }

    /// The same on any device, with the same bits.
    pub fn score_on(&self, device: &dyn LinearDevice, columns: &[Vec<f64>], scores: &mut [f64]) -> Result<()> {
        assert!(columns.len() == self.terms.len() && columns.iter().all(|column| column.len() == scores.len()));
        device.score(self, columns, scores)?;
        scores.iter().position(|score| !score.is_finite()).map_or(Ok(()), |row| Err(self.blame(columns, row)))
    }

    /// The mean score of the training rows.
    pub fn expected_score(&self) -> f64 {
        self.terms.iter().fold(self.intercept, |sum, term| sum + term.expected())
    }

    /// One column for each feature: how far it moves each row's score from [`LinearModel::expected_score`]. These are
    /// the exact SHAP values, with the training rows as the background.
    pub fn contributions(&self, columns: &[Vec<f64>]) -> Result<Vec<Vec<f64>>> {
        assert_eq!(columns.len(), self.terms.len());
        let contribute = |(term, column): (&Term, &Vec<f64>)| {
            let expected = term.expected();
            let moves: Vec<f64> = column.iter().map(|&value| term.of(value) - expected).collect();
            moves.iter().position(|by| !by.is_finite()).map_or(Ok(moves), |row| Err(self.blame(columns, row)))
        };
        self.terms.iter().zip(columns).map(contribute).collect()
    }

    /// The error for a row whose score is not finite, naming its largest term.
    fn blame(&self, columns: &[Vec<f64>], row: usize) -> Error {
        let size = |feature: usize| self.terms[feature].of(columns[feature][row]).abs();
        match (0..self.terms.len()).rev().max_by(|&a, &b| size(a).total_cmp(&size(b))) {
            Some(feature) if columns[feature][row].is_infinite() => Error::Infinite { feature, row: row as u64 },
            Some(feature) => Error::TooLarge { feature },
            None => Error::data("the model's intercept is not finite"),
        }
    }
}
