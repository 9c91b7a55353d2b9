//! Reading the files that `scale` and `compare` take, which may be traces or other programs' timings.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use paceline_files::Input;
use paceline_forecast::compare::{self, Kernel, KernelOptions, Side};
use paceline_forecast::scale::{self, Columns, Timings};
use paceline_forecast::{Error as Cause, Peaks};
use paceline_table::Sheet;

use crate::stored::trace::trace_in;
use crate::{Error, ErrorKind, Result};

/// Runs or kernels side by side.
#[derive(Debug, Clone, Default)]
pub struct Comparison {
    /// One for each trace.
    pub runs: Vec<Side>,
    /// One for each set of tables with the same parameters.
    pub kernels: Vec<Kernel>,
    /// What the user should know.
    pub warnings: Vec<String>,
}

/// The runs in all the files together.
pub fn read_timings(paths: &[PathBuf], columns: &Columns) -> Result<Timings> {
    let (mut parts, mut traces) = (Vec::new(), Vec::new());
    for path in paths {
        let input = Input::new(path)?;
        if scale::is_trace(&input)? {
            traces.push((path.display().to_string(), trace_in(&input)?));
        } else {
            parts.push(scale::read(&input, columns)?);
        }
    }
    let mut all = scale::of_traces(&traces)?;
    for Timings { runs, warnings } in parts {
        all.runs.extend(runs);
        all.warnings.extend(warnings);
    }
    Ok(all)
}

/// Compares traces with traces, and tables with tables. Each file's `peaks` override its own.
pub fn compare(files: &[(PathBuf, Peaks)], options: &KernelOptions) -> Result<Comparison> {
    let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let (mut traces, mut tables, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    let mut stems = HashMap::<String, usize>::new();
    files.iter().for_each(|(path, _)| *stems.entry(stem(path)).or_default() += 1);
    for (path, peaks) in files {
        let is_unique = stems[&stem(path)] == 1;
        let (name, input) = (if is_unique { stem(path) } else { path.display().to_string() }, Input::new(path)?);
        if scale::is_trace(&input)? {
            let mut trace = trace_in(&input)?;
            trace.peaks = Peaks {
                operations_per_second: peaks.operations_per_second.or(trace.peaks.operations_per_second),
                bytes_per_second: peaks.bytes_per_second.or(trace.peaks.bytes_per_second),
            };
            traces.push((name, trace));
        } else {
            tables.push((name, Sheet::from_input(&input)?, *peaks));
        }
    }
    if let (Some((trace, _)), Some((table, ..))) = (traces.first(), tables.first()) {
        return Err(Error::usage(format!("{trace} is a trace and {table} a table; compare files of one kind")));
    }
    let (runs, kernels) = (compare::runs(&traces, &mut warnings)?, compare::kernels(&tables, options, &mut warnings)?);
    Ok(Comparison { runs, kernels, warnings })
}

#[doc(hidden)]
impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Usage(message) => Self::usage(message),
            Cause::Data(message) => Self::data(message),
            Cause::Table(error) => error.into(),
            Cause::Cancelled => Self::new(ErrorKind::Interrupted, cause),
        }
    }
}
