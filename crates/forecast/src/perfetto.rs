//! A trace as the JSON trace events that Perfetto and `chrome://tracing` open.

use std::io::{self, BufWriter, Write};

use serde_json::{Value, json};

use crate::Trace;

impl Trace {
    /// Writes one track for each rank, with a slice for each superstep.
    ///
    /// A superstep adds up calls that took turns with other phases, so slices would overlap, which a track forbids.
    /// Each therefore starts no sooner than the one before it ends. Waiting and exchanging are drawn at its end.
    pub fn write_perfetto(&self, out: impl Write) -> io::Result<()> {
        let (mut out, mut separator) = (BufWriter::new(out), "\n");
        write!(out, r#"{{"displayTimeUnit":"ms","traceEvents":["#)?;
        let mut emit = |event: Value| write!(out, "{}{event}", std::mem::replace(&mut separator, ",\n"));
        let title = format!("{} on {}", self.job, self.device);
        emit(json!({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": title}}))?;
        for steps in self.supersteps.chunk_by(|a, b| a.rank == b.rank) {
            let (rank, mut end) = (steps[0].rank, 0.0_f64);
            // Perfetto keeps thread 0 for the idle task.
            let track = rank.saturating_add(1);
            let name = json!({"name": format!("rank {rank}")});
            emit(json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": name}))?;
            for step in steps {
                // Whole nanoseconds, so that rounding cannot make neighbours overlap.
                let [start, length, exchanging, waiting] =
                    [step.start, step.seconds, step.seconds_exchanging, step.seconds_waiting]
                        .map(|s| (s * 1e9).floor());
                let start = start.max(end);
                end = start + length;
                let slice = |name: &str, category: &str, start: f64, length: f64| json!({"ph": "X", "name": name, "cat": category, "pid": 1, "tid": track, "ts": start / 1e3, "dur": length / 1e3});
                let mut whole = slice(&step.phase, "superstep", start, length);
                whole["args"] = json!({
                    "round": step.round,
                    "calls": step.calls,
                    "operations": step.operations,
                    "bytes": step.bytes,
                    "exchanges": step.exchanges,
                    "bytes_exchanged": step.bytes_exchanged,
                });
                emit(whole)?;
                for (name, back, length) in
                    [("waiting", exchanging + waiting, waiting), ("exchanging", exchanging, exchanging)]
                {
                    if length > 0.0 {
                        emit(slice(name, "communication", (end - back).max(start), length))?;
                    }
                }
            }
        }
        writeln!(out, "\n]}}")?;
        out.flush()
    }
}
