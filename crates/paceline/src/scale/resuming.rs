//! Keeping an experiment's runs as they end, so that the same call goes on after a failure or an interrupt.

use std::path::{Path, PathBuf};

use paceline_forecast::scale::{Experiment, Finished, Timing, Timings};
use paceline_job::stored::Format;
use paceline_job::stored::timings::{Unfinished, load_timings};
use paceline_job::{Context, counted, message, option};
use paceline_runtime::random::mix;

use crate::{Error, Result};

/// Makes the runs that no earlier call has left, and removes their record once there are none to make.
pub fn run(experiment: &Experiment, out: Option<&Path>, is_fresh: bool, context: &Context<'_>) -> Result<Timings> {
    experiment.check()?;
    let call = serde_json::json!({"folder": std::env::current_dir().unwrap_or_default().to_string_lossy(), "experiment": experiment});
    let (path, mut warnings) = (place(&call.to_string(), out), Vec::new());
    let earlier = path.as_deref().filter(|path| path.exists() && !is_fresh).map(load_timings).transpose()?;
    let mut record = match earlier {
        Some(earlier) if earlier.call == call => earlier,
        Some(_) => {
            let path = path.unwrap_or_default();
            return Err(Error::usage(message!(
                path.display().to_string(),
                " holds the runs of another call that did not finish; repeat that call, or give up its runs with ",
                option("fresh")
            )));
        }
        None => Unfinished { call, runs: Vec::new() },
    };
    // The time limit may have been raised.
    record.runs.retain(|run| run.seconds.is_some());
    let is_asked = |run: &Finished| !experiment.timings(std::slice::from_ref(run)).runs.is_empty();
    if let used @ 1.. = record.runs.iter().filter(|run| is_asked(run)).count() {
        let runs = counted(used as u64, "run");
        warnings.push(message!(
            "{runs} of an unfinished call are used; if the program has changed since, add ",
            option("fresh")
        ));
    }
    // The results of an earlier experiment stay until this one is whole.
    let so_far = table(&experiment.timings(&record.runs).runs);
    let growing = out
        .filter(|out| !paceline_files::is_remote(out))
        .filter(|out| !out.exists() || (out.is_file() && std::fs::read(out).is_ok_and(|old| old == so_far.as_bytes())));
    let (resumed, mut is_kept) = (record.runs.clone(), path.is_some());
    let mut keep = |run: Finished| {
        record.runs.push(run);
        // A full or read-only disk is no reason to stop the runs, whose result is still printed.
        is_kept = path.as_deref().is_some_and(|path| record.save(path).is_ok());
        growing.into_iter().for_each(|out| drop(save(&experiment.timings(&record.runs).runs, out)));
    };
    let progress = |progress: paceline_runtime::Progress<'_>| context.progress.iter().for_each(|show| show(progress));
    if let Err(error) = experiment.run(&resumed, &mut keep, &context.cancel, &progress) {
        let (error, runs) = (Error::from(error), counted(record.runs.len() as u64, "run"));
        let Some(path) = path.as_deref().filter(|_| is_kept && !record.runs.is_empty()).map(Path::display) else {
            return Err(error);
        };
        let kept = message!(error.message(), "; {path} holds {runs}, and the same call goes on from there");
        return Err(Error::new(error.kind(), kept));
    }
    let mut timings = experiment.timings(&record.runs);
    out.map_or(Ok(()), |out| save(&timings.runs, out))?;
    record.runs.retain(|run| run.seconds.is_some() && !is_asked(run));
    match path {
        Some(path) if record.runs.is_empty() => drop(std::fs::remove_file(path)),
        Some(path) if record.save(&path).is_ok() => {
            let (path, runs) = (path.display(), counted(record.runs.len() as u64, "run"));
            warnings.push(message!("{path} still holds {runs} of cases that this call left out"));
        }
        _ => {}
    }
    timings.warnings.extend(warnings);
    Ok(timings)
}

/// Beside the output if that is a local file, and else in the user's cache.
fn place(call: &str, out: Option<&Path>) -> Option<PathBuf> {
    let out = out.filter(|out| !paceline_files::is_remote(out));
    if let Some(out) = out.filter(|out| !out.exists() || out.is_file() && !out.starts_with("/dev")) {
        return Some([out.as_os_str(), ".unfinished".as_ref()].into_iter().collect::<std::ffi::OsString>().into());
    }
    let folder = paceline_gpu::user_cache()?.join("timings");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join(format!("{:016x}.json", call.bytes().fold(0, |hash, byte| mix(hash ^ u64::from(byte))))))
}

/// Writes runs as a table that can be read again.
pub fn save(runs: &[Timing], path: &Path) -> Result<()> {
    Ok(paceline_files::replace(path, |out| out.write_all(table(runs).as_bytes()))?)
}

fn table(runs: &[Timing]) -> String {
    let line = |run: &Timing| {
        // A spreadsheet would run a name that begins like a formula.
        let guard = if run.group.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        let (size, name) = (run.size.map_or_else(String::new, |size| size.to_string()), run.group.replace('"', "\"\""));
        format!("{},{size},{},\"{guard}{name}\"\n", run.workers, run.seconds)
    };
    ["workers,size,seconds,series\n".to_owned()].into_iter().chain(runs.iter().map(line)).collect()
}
