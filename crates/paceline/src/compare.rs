//! Traces or kernel tables from several devices, side by side.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use paceline_files::{Input, shown};
use paceline_forecast::Peaks;
use paceline_forecast::compare::{self, KernelOptions};
use paceline_forecast::scale;
use paceline_job::stored::trace::trace_in;
use paceline_job::{message, option};
use paceline_report::Comparison;
use paceline_table::Sheet;

use crate::options::{job_options, pairs};
use crate::{Answer, Error, Result, Runner};

job_options! {
    /// How to compare. Each method is the `paceline compare` flag of its name.
    pub struct Compare;
    /// The most operations a second, such as 19.5e12: one for all files, or one for each.
    peak_operations "peak-operations" "X,...": list(f64) [] {f64::MIN_POSITIVE..=f64::MAX, "a positive number"};
    /// The most bytes a second, likewise.
    peak_bytes "peak-bytes" "X,...": list(f64) [] {f64::MIN_POSITIVE..=f64::MAX, "a positive number"};
    /// A table's column of times. It holds seconds unless its name ends in ms, us or ns. Default: time_ms, time or seconds.
    time_column "time-column" "COLUMN": text(String) [] {};
    /// A table's columns that are not parameters.
    ignore "ignore" "A,B": list(String) [] {};
    /// The setting in a table that counts as untuned. Default: the median one.
    untuned "untuned" "NAME=VALUE,...": list(String) [] {};
    /// The operations of one launch of a table's kernel, for the roofline.
    operations "operations" "X": value(f64) [] {f64::MIN_POSITIVE..=f64::MAX, "a positive number"};
    /// The bytes that one launch moves, for the roofline.
    bytes "bytes" "X": value(f64) [] {f64::MIN_POSITIVE..=f64::MAX, "a positive number"};
}

impl Runner {
    /// Compares traces with traces, or CSV tables of a kernel's time for each setting with other such tables.
    pub fn compare(&self, files: impl IntoIterator<Item = impl AsRef<Path>>, compare: &Compare) -> Result<Answer> {
        let (options, paths) = (&compare.0, paceline_files::expanded(files)?);
        options.check(paths.len())?;
        let with_peaks = |(index, path)| {
            let peak = |peaks: &[f64]| peaks.get(index).or(peaks.first()).copied();
            (
                path,
                Peaks {
                    operations_per_second: peak(&options.peak_operations),
                    bytes_per_second: peak(&options.peak_bytes),
                },
            )
        };
        let kernels = KernelOptions {
            time: options.time_column.clone(),
            ignore: options.ignore.clone(),
            untuned: pairs("untuned", &options.untuned)?,
            work: (options.operations.unwrap_or(0.0), options.bytes.unwrap_or(0.0)),
        };
        side_by_side(&Vec::from_iter(paths.into_iter().enumerate().map(with_peaks)), &kernels)
            .map(Answer::of_comparison)
    }
}

impl Options {
    fn check(&self, files: usize) -> Result<()> {
        self.check_for("", "a comparison".into())?;
        if files == 0 {
            return Err(Error::usage("there is nothing to compare; name traces or kernel tables"));
        }
        for (flag, peaks, work_flag, work) in [
            ("peak-operations", self.peak_operations.len(), "operations", self.operations),
            ("peak-bytes", self.peak_bytes.len(), "bytes", self.bytes),
        ] {
            if peaks > 1 && peaks != files {
                return Err(Error::usage(message!(
                    option(flag),
                    " has {peaks} values for {files} files; give one, or one for each"
                )));
            }
            if work.is_some() && peaks == 0 {
                return Err(Error::usage(message!(option(work_flag), " needs ", option(flag))));
            }
        }
        Ok(())
    }
}

/// The `peaks` given for a file override those in it.
fn side_by_side(files: &[(PathBuf, Peaks)], options: &KernelOptions) -> Result<Comparison> {
    let stem = |path: &Path| shown(path).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let (mut traces, mut tables, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    let mut stems = HashMap::<String, usize>::new();
    files.iter().for_each(|(path, _)| *stems.entry(stem(path)).or_default() += 1);
    for (path, peaks) in files {
        let is_unique = stems[&stem(path)] == 1;
        let (name, input) = (if is_unique { stem(path) } else { shown(path).display().to_string() }, Input::new(path)?);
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
