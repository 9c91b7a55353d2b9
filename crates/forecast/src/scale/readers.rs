//! Timings that were measured earlier.

use std::collections::{BTreeMap, BTreeSet};

use paceline_files::Input;
use paceline_message::{Message, message, option};
use paceline_table::Sheet;

use super::extrap::{self, METRIC, REGION, VALUE};
use super::{MOST_WORKERS, Timing};
use crate::{Error, Result, Trace};

const WORKERS: [&str; 13] = [
    "workers",
    "threads",
    "ranks",
    "nodes",
    "nnodes",
    "processes",
    "procs",
    "nprocs",
    "np",
    "cores",
    "cpus",
    "gpus",
    "p",
];
const TIMES: [&str; 9] = ["seconds", "time", "time_s", "time_ms", "wall", "wall_s", "elapsed", "runtime", "median"];

/// Runs, and what the user should know about them.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Timings {
    pub runs: Vec<Timing>,
    pub warnings: Vec<Message>,
}

/// Which columns of a table, or parameters of an experiment, mean what.
#[derive(Debug, Clone, Default)]
pub struct Columns {
    /// The count of workers.
    pub workers: Option<String>,
    /// The time, or Extra-P's metric.
    pub time: Option<String>,
    /// The size of the problem.
    pub size: Option<String>,
    /// Times that went on communication.
    pub communication: Vec<String>,
    /// Those whose values each make a series.
    pub by: Vec<String>,
    /// Only rows with these values are read.
    pub select: Vec<(String, String)>,
}

/// Whether the file says that it is one of Paceline's own, of which only traces hold timings.
pub fn is_trace(input: &Input) -> Result<bool> {
    #[derive(serde::Deserialize)]
    struct Header {
        format: String,
    }
    let head = input.as_text(paceline_files::MAX_READ_BYTES)?.head(256)?;
    let head = String::from_utf8_lossy(&head);
    let says_so = || {
        Ok(serde_json::from_str::<Header>(&text_of(input)?).is_ok_and(|header| header.format.starts_with("paceline-")))
    };
    match head.trim_start().starts_with('{') {
        true if head.contains("\"paceline-") && head.contains("\"format\"") => Ok(true),
        true => says_so(),
        false => Ok(false),
    }
}

/// One run for each trace, whose workers are its ranks times its threads.
pub fn of_traces(traces: &[(String, Trace)]) -> Result<Timings> {
    let differ = |of: &dyn Fn(&Trace) -> String| traces.iter().any(|(_, trace)| of(trace) != of(&traces[0].1));
    let kind = |trace: &Trace| format!("{} on {}", trace.job, trace.device.split(':').next().unwrap_or(""));
    let (kinds_differ, sizes_differ) = (differ(&kind), differ(&|trace| trace.rows.to_string()));
    let run = |(name, trace): &(String, Trace)| {
        if trace.seconds <= 0.0 {
            return Err(Error::data(format!("{name} records no time; give its supersteps their `seconds`")));
        }
        // A card is the worker, however many threads feed it.
        let threads = if trace.device.starts_with("cpu") { trace.threads } else { 1 };
        let (exchanging, waiting) = trace.overhead();
        Ok(Timing {
            workers: (trace.ranks.saturating_mul(threads) as u64).min(MOST_WORKERS),
            size: (sizes_differ && trace.rows > 0).then_some(trace.rows as f64),
            group: if kinds_differ { kind(trace) } else { String::new() },
            seconds: trace.seconds,
            exchanging: Some(exchanging),
            waiting: Some(waiting),
        })
    };
    Ok(Timings { runs: traces.iter().map(run).collect::<Result<_>>()?, warnings: Vec::new() })
}

/// Reads CSV, Extra-P's formats or hyperfine's JSON, whichever the file holds.
pub fn read(input: &Input, columns: &Columns) -> Result<Timings> {
    let found = extrap::sheet(&text_of(input)?, &input.path().display().to_string())?;
    let (mut columns, mut warnings) = (columns.clone(), Vec::new());
    let sheet = match found {
        Some((sheet, parameters)) => {
            columns.complete(&sheet, parameters, &mut warnings)?;
            sheet
        }
        None => Sheet::from_input(input)?,
    };
    let named = |names: &[String]| names.iter().map(|name| sheet.column(name)).collect::<Result<Vec<_>, _>>();
    let workers = choose(&sheet, &columns.workers, &WORKERS, "workers-column")?;
    let time = choose(&sheet, &columns.time, &TIMES, "time-column")?;
    let size = columns.size.as_deref().map(|name| sheet.column(name)).transpose()?.or(sheet.find("size"));
    let (communication, mut by) = (named(&columns.communication)?, named(&columns.by)?);
    by.extend(sheet.find("series").filter(|_| columns.by.is_empty()));

    let (mut runs, mut rows, mut untimed, mut failed) = (Vec::new(), Vec::new(), 0, 0);
    for row in selected(&sheet, &columns.select)? {
        let positive = |column: usize, what: &str| match sheet.number(row, column)? {
            Some(number) if (1e-30..1e30).contains(&number) => Ok(number),
            _ => Err(sheet.fault(row, column, &format!("is not {what}, which must be positive; correct or delete it"))),
        };
        let seconds = |column: usize, number: f64| number * unit_of(&sheet.names()[column]);
        if is_slurm_wrapper(&sheet, row) {
            continue;
        } else if has_failed(&sheet, row) {
            failed += 1;
            continue;
        } else if sheet.number(row, time)?.is_none() {
            untimed += 1;
            continue;
        }
        let (count, total) = (positive(workers, "a count of workers")?, seconds(time, positive(time, "a time")?));
        if count.fract() != 0.0 || count > MOST_WORKERS as f64 {
            return Err(sheet.fault(row, workers, "is not a whole count of workers").into());
        }
        let parts =
            communication.iter().map(|&column| Ok(sheet.number(row, column)?.map(|part| seconds(column, part))));
        let exchanging = parts.collect::<Result<Vec<_>>>()?.into_iter().flatten().reduce(|a, b| a + b);
        rows.push(row);
        runs.push(Timing {
            workers: count as u64,
            size: size.filter(|&size| !sheet.is_missing(row, size)).map(|size| positive(size, "a size")).transpose()?,
            group: by.iter().map(|&column| sheet.text(row, column)).collect::<Vec<_>>().join(", "),
            seconds: total,
            exchanging: exchanging.map(|seconds| (seconds / total).clamp(0.0, 1.0)),
            waiting: None,
        });
    }
    if failed > 0 {
        warnings.push(format!("{}: runs that failed are left out, {failed} in all", sheet.label()).into());
    }
    if untimed > 0 {
        warnings.push(format!("{}: rows without a time are left out, {untimed} in all", sheet.label()).into());
    }
    warnings.extend(mixture(&sheet, &rows, &runs, time));
    Ok(Timings { runs, warnings })
}

/// `sacct` lists the shell around each job as a step of its own, with the job's time and one node.
fn is_slurm_wrapper(sheet: &Sheet, row: usize) -> bool {
    let id = ["JobID", "JobIDRaw"].iter().find_map(|name| sheet.find(name)).map(|column| sheet.text(row, column));
    id.is_some_and(|id| id.split_once('.').is_some_and(|(_, step)| step.starts_with(char::is_alphabetic)))
}

/// Whether a row says so by its `status`, a scheduler's `state`, an exit code or a flag.
fn has_failed(sheet: &Sheet, row: usize) -> bool {
    const BAD_STATES: [&str; 10] =
        ["fail", "cancel", "time", "node_fail", "out_of_m", "preempt", "error", "kill", "running", "pending"];
    let says = |(column, name): (usize, &String)| {
        let said = sheet.text(row, column).trim().to_lowercase();
        match name.to_lowercase().replace(['_', '-', ' '], "").as_str() {
            "state" | "jobstate" | "result" | "outcome" => BAD_STATES.iter().any(|word| said.starts_with(word)),
            "exitcode" | "exitstatus" | "exit" | "returncode" | "rc" => {
                said.contains(|c: char| ('1'..='9').contains(&c))
            }
            "failed" => ["true", "yes", "1"].contains(&&*said),
            "ok" | "success" => ["false", "no", "0"].contains(&&*said),
            _ => false,
        }
    };
    sheet.has_failed(row) || sheet.names().iter().enumerate().any(says)
}

impl Columns {
    /// Fills in what an experiment's own structure implies: every parameter has a part, and regions are never mixed.
    fn complete(&mut self, sheet: &Sheet, parameters: usize, warnings: &mut Vec<Message>) -> Result<()> {
        let names = &sheet.names()[..parameters];
        let usual = names.iter().find(|name| WORKERS.contains(&name.to_lowercase().as_str()));
        if self.workers.is_none() && usual.is_none() && parameters > 1 {
            warnings.push(message!(
                "`",
                names[0].as_str(),
                "` is taken for the workers; ",
                option("workers-column"),
                " names another"
            ));
        }
        self.workers = self.workers.take().or(usual.or(names.first()).cloned());
        let metric = self.time.replace(VALUE.into()).filter(|name| sheet.find(name).is_none());
        let holds_metric = |name: &String| (0..sheet.rows()).any(|row| sheet.holds(row, parameters + 1, name));
        let has_metrics = (0..sheet.rows()).any(|row| !sheet.text(row, parameters + 1).is_empty());
        let metric = metric.filter(|_| has_metrics).or(Some("time".to_owned()).filter(holds_metric));
        if !self.has_part(sheet, parameters + 1) {
            self.select.extend(metric.map(|metric| (METRIC.to_owned(), metric)));
        }
        for (name, column) in [(METRIC, parameters + 1), (REGION, parameters)] {
            let rows = selected(sheet, &self.select)?;
            let values: BTreeSet<_> = rows.iter().map(|&row| sheet.text(row, column)).collect();
            if values.len() > 1 && !self.has_part(sheet, column) {
                let first = sheet.text(rows[0], column).into_owned();
                let count = values.len();
                let (select, by) = (option("select").with(format!("{name}=NAME")), option("by").with(name));
                warnings.push(message!("of {count} {name}s, `{first}` is read; use ", select, ", or ", by));
                self.select.push((name.into(), first));
            }
        }
        for (column, name) in names.iter().enumerate() {
            let is_size = |row| sheet.number(row, column).is_ok_and(|size| size.is_some_and(|size| size > 0.0));
            match self.has_part(sheet, column) {
                true => {}
                false if self.size.is_none() && (0..sheet.rows()).all(is_size) => self.size = Some(name.clone()),
                false => self.by.push(name.clone()),
            }
        }
        Ok(())
    }

    fn has_part(&self, sheet: &Sheet, column: usize) -> bool {
        let selected = self.select.iter().map(|(name, _)| name);
        self.workers
            .iter()
            .chain(&self.size)
            .chain(&self.by)
            .chain(selected)
            .any(|name| sheet.find(name) == Some(column))
    }
}

fn choose(sheet: &Sheet, given: &Option<String>, usual: &[&str], flag: &str) -> Result<usize> {
    match (given, &usual.iter().filter_map(|name| sheet.find(name)).collect::<Vec<_>>()[..]) {
        (Some(name), _) => Ok(sheet.column(name)?),
        (None, [only]) => Ok(*only),
        (None, _) => Err(Error::Usage(message!(
            "give ",
            option(flag),
            format!(": {} has {:.300}", sheet.label(), sheet.names().join(", "))
        ))),
    }
}

fn selected(sheet: &Sheet, select: &[(String, String)]) -> Result<Vec<usize>> {
    let mut rows: Vec<usize> = (0..sheet.rows()).collect();
    for (name, value) in select {
        let column = sheet.column(name)?;
        let known = Vec::from_iter(rows.iter().map(|&row| sheet.text(row, column)).collect::<BTreeSet<_>>());
        rows.retain(|&row| sheet.holds(row, column, value));
        if rows.is_empty() {
            let (label, known) = (sheet.label(), known.join(", "));
            return Err(Error::usage(format!("{label} has no `{name}` of `{value}`; it has {known:.300}")));
        }
    }
    Ok(rows)
}

/// A warning if what is read as repeats looks like different experiments: another column's values recur at every
/// count of workers, and go with different times.
fn mixture(sheet: &Sheet, rows: &[usize], runs: &[Timing], time: usize) -> Option<Message> {
    let mut repeats: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, run) in runs.iter().enumerate() {
        repeats.entry((&run.group, run.size.map(f64::to_bits), run.workers)).or_default().push(index);
    }
    let seconds = |members: &[usize]| members.iter().map(|&index| runs[index].seconds).collect::<Vec<_>>();
    let is_spread = |members: &&Vec<usize>| {
        seconds(members).into_iter().fold(0.0, f64::max) > 1.25 * seconds(members).into_iter().fold(f64::MAX, f64::min)
    };
    let spread: Vec<&Vec<usize>> = repeats.values().filter(is_spread).collect();
    let varies = |&column: &usize| {
        let values = |members: &[usize]| {
            members.iter().map(|&index| sheet.text(rows[index], column)).collect::<BTreeSet<_>>().len()
        };
        let all: Vec<usize> = (0..rows.len()).collect();
        column != time && 2 * values(&all) <= rows.len() && spread.iter().any(|members| values(members) > 1)
    };
    let names: Vec<&str> =
        (0..sheet.names().len()).filter(varies).map(|column| sheet.names()[column].as_str()).collect();
    (2 * spread.len() > repeats.len() && !names.is_empty()).then(|| {
        let names = names.join(",");
        let problem = format!("rows that differ in {names:.200} are read as repeats, yet their times disagree");
        message!(problem, "; use ", option("by"), " or ", option("select"))
    })
}

/// The seconds in one unit of a column, by the end of its name.
pub(crate) fn unit_of(name: &str) -> f64 {
    match name.to_lowercase().split(|c: char| !c.is_alphabetic()).rfind(|word| !word.is_empty()) {
        Some("ms" | "msec" | "millis" | "milliseconds") => 1e-3,
        Some("us" | "µs" | "usec" | "microseconds") => 1e-6,
        Some("ns" | "nsec" | "nanoseconds") => 1e-9,
        Some("minutes" | "mins") => 60.0,
        // Without brackets it may be a minimum.
        Some("min") if name.trim_end().ends_with([')', ']']) => 60.0,
        Some("hours" | "hrs" | "hr" | "h") => 3600.0,
        _ => 1.0,
    }
}

/// All of an input's text. It may be a pipe, which cannot be opened by name again.
pub(crate) fn text_of(input: &Input) -> Result<String> {
    let text = input.text(Sheet::MOST_BYTES)?;
    // Lines may end in a carriage return alone.
    Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}
