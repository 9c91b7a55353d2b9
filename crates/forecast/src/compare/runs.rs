//! Traces side by side.

use paceline_message::Message;
use serde::Serialize;

use super::Roofline;
use crate::{Error, Peaks, Result, Step, Trace};

/// One trace in a comparison.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs, reason = "docs/comparing.md defines the fields, which are the JSON keys")]
pub struct Side {
    pub name: String,
    pub job: String,
    pub device: String,
    pub ranks: usize,
    pub threads: usize,
    pub seconds: f64,
    pub speedup: f64,
    pub communication: f64,
    pub peaks: Peaks,
    pub roofline_share: Option<f64>,
    pub phases: Vec<Phase>,
}

/// All of the first rank's supersteps of one phase.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs, reason = "docs/comparing.md defines the fields, which are the JSON keys")]
pub struct Phase {
    pub phase: String,
    pub seconds: f64,
    pub operations_per_second: f64,
    pub bytes_per_second: f64,
    pub roofline: Option<Roofline>,
}

/// Compares named traces with the first.
pub fn runs(traces: &[(String, Trace)], warnings: &mut Vec<Message>) -> Result<Vec<Side>> {
    let mut sides = Vec::new();
    for (name, trace) in traces {
        let (first_name, first) = &traces[0];
        if trace.seconds <= 0.0 {
            return Err(Error::data(format!("{name} records no time; give its supersteps their `seconds`")));
        }
        let work = |trace: &Trace| format!("{} on {} rows of {} features", trace.job, trace.rows, trace.features);
        if work(trace) != work(first) {
            warnings
                .push(format!("{name} is other work than {first_name}: {}, not {}", work(trace), work(first)).into());
        }
        let totals = trace.totals();
        let phase = |total: &Step| {
            let (operations, bytes, seconds) = (total.operations as f64, total.bytes as f64, total.seconds_computing());
            Phase {
                phase: total.phase.clone(),
                seconds: total.seconds,
                operations_per_second: operations / seconds,
                bytes_per_second: bytes / seconds,
                roofline: Roofline::of(trace.peaks, operations, bytes, seconds),
            }
        };
        let phases: Vec<Phase> = totals.iter().map(phase).collect();
        let floors = phases
            .iter()
            .zip(&totals)
            .filter_map(|(phase, total)| Some(phase.roofline?.share * total.seconds_computing()));
        let roofline_share = floors.reduce(|a, b| a + b).map(|floor| floor / trace.seconds);
        if let Some(over) = phases.iter().find(|phase| phase.roofline.is_some_and(|roofline| roofline.share > 1.05)) {
            let phase = &over.phase;
            warnings.push(
                format!("{name}: `{phase}` beats the roofline, so its data was in cache or a peak is too low").into(),
            );
        }
        let (exchanging, waiting) = trace.overhead();
        sides.push(Side {
            name: name.clone(),
            job: trace.job.clone(),
            device: trace.device.clone(),
            ranks: trace.ranks,
            threads: trace.threads,
            seconds: trace.seconds,
            speedup: first.seconds / trace.seconds,
            communication: exchanging + waiting,
            peaks: trace.peaks,
            roofline_share,
            phases,
        });
    }
    Ok(sides)
}
