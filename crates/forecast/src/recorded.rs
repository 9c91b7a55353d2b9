//! Any program's demand, from one trace of it.

use paceline_message::{message, option};

use crate::{Demand, Error, Evidence, Plan, Result, Step, Trace};

/// A traced run, perhaps on another number of rows.
///
/// A phase's operations and bytes follow a rank's share of the rows. One that counts neither is serial, unless no phase
/// counts any. Exchanges keep their number and size, as a gradient's or a histogram's do. Those that were timed keep
/// that time on as many ranks, and the profile says only how it changes with the ranks.
pub struct Recorded {
    /// How it ran.
    pub plan: Plan,
    totals: Vec<Step>,
    growth: f64,
    /// The seconds that no superstep accounts for.
    untraced: f64,
    waiting: f64,
}

impl Recorded {
    /// `rows` is the size of the run to forecast.
    pub fn new(trace: &Trace, rows: Option<u64>) -> Result<Self> {
        let totals = trace.totals();
        if !totals.iter().any(|step| has_counts(step) || step.seconds > 0.0) {
            return Err(Error::data("the trace has no superstep with `seconds`, `operations` or `bytes`"));
        } else if rows.is_some() && trace.rows == 0 {
            return Err(Error::Usage(message!(option("rows"), " needs a trace that states its own `rows`")));
        }
        let (exchanging, waiting) = trace.overhead();
        Ok(Self {
            plan: Plan { device: trace.device.clone(), threads: trace.threads, ranks: trace.ranks },
            growth: rows.map_or(1.0, |rows| rows as f64 / trace.rows as f64),
            untraced: (trace.seconds - totals.iter().map(|step| step.seconds).sum::<f64>()).max(0.0),
            waiting: waiting / (1.0 - exchanging - waiting).max(0.01),
            totals,
        })
    }

    /// Whether it says what its ranks exchange.
    pub fn has_exchanges(&self) -> bool {
        self.totals.iter().any(|step| step.exchanges > 0 || step.seconds_exchanging > 0.0)
    }

    fn factor(&self, step: &Step, ranks: usize) -> f64 {
        let is_shared = has_counts(step) || !self.totals.iter().any(has_counts);
        if is_shared { self.growth * self.plan.ranks as f64 / ranks as f64 } else { 1.0 }
    }
}

fn has_counts(step: &Step) -> bool {
    step.operations > 0 || step.bytes > 0
}

impl Demand for Recorded {
    fn work(&self, ranks: usize) -> Vec<Step> {
        let scaled = |step: &Step| {
            let [operations, bytes] =
                [step.operations, step.bytes].map(|count| (count as f64 * self.factor(step, ranks)) as u64);
            Step { operations, bytes, ..step.clone() }
        };
        self.totals.iter().map(scaled).collect()
    }

    fn evidence(&self, ranks: usize) -> Option<Evidence<'_>> {
        let is_timed = self.totals.iter().any(|step| step.seconds > 0.0)
            && self.totals.iter().all(|step| step.seconds > 0.0 || !has_counts(step));
        let seconds = self.untraced
            + self.totals.iter().map(|step| step.seconds_computing() * self.factor(step, ranks)).sum::<f64>();
        is_timed.then_some(Evidence { plan: &self.plan, seconds, waiting: self.waiting })
    }

    fn exchanges_timed_on(&self) -> Option<usize> {
        self.totals.iter().any(|step| step.seconds_exchanging > 0.0).then_some(self.plan.ranks)
    }

    fn peak_bytes(&self, _: &Plan) -> Option<u64> {
        None
    }

    fn doubt(&self) -> f64 {
        0.06 * self.growth.ln().abs()
    }
}
