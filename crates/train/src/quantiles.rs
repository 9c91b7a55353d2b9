//! The value of the option `quantile`.

use std::fmt;

use paceline_job::options::Value;
use paceline_job::{Error, Result, message, option};
use paceline_learn::loss::{Levels, Loss};

/// One quantile or several, each between 0 and 1. It comes from a number, or from an array or a vector of them.
#[derive(Clone, PartialEq)]
pub struct Quantiles(Vec<f64>);

impl Quantiles {
    pub(crate) fn are_several(&self) -> bool {
        self.0.len() > 1
    }

    /// The loss that predicts them, from the lowest up.
    pub(crate) fn loss(&self) -> Result<Loss> {
        let refuse = |rule: String| Error::usage(message!(option("quantile"), " must {rule}"));
        if let Some(level) = self.0.iter().find(|level| !(1e-9..1.0).contains(*level)) {
            return Err(refuse(format!("be between 0 and 1, not {level}")));
        }
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(refuse(format!("not name {} twice", pair[0])));
        }
        match (&sorted[..], Levels::new(&sorted)) {
            ([level], _) => Ok(Loss::Quantile(*level)),
            (_, Some(levels)) => Ok(Loss::Quantiles(levels)),
            _ => Err(refuse(format!("name from 1 to {} quantiles, not {}", Levels::MOST, sorted.len()))),
        }
    }
}

impl From<f64> for Quantiles {
    fn from(level: f64) -> Self {
        Self(vec![level])
    }
}

impl From<Vec<f64>> for Quantiles {
    fn from(levels: Vec<f64>) -> Self {
        Self(levels)
    }
}

impl<const N: usize> From<[f64; N]> for Quantiles {
    fn from(levels: [f64; N]) -> Self {
        Self(levels.into())
    }
}

#[doc(hidden)]
impl Value for Quantiles {
    const EXPECTED: &str = "a number, or several between commas";

    fn parse(text: &str) -> Option<Self> {
        text.split(',').map(|level| level.trim().parse().ok()).collect::<Option<_>>().map(Self)
    }
}

/// One quantile shows as a plain number, since a search's journal holds a hash of how its options show.
impl fmt::Debug for Quantiles {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [level] = self.0[..] { level.fmt(out) } else { self.0.fmt(out) }
    }
}
