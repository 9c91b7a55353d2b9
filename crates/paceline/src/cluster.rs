//! A process that `mpirun` started as one of several ranks.

use std::ffi::OsString;

use paceline_forecast::Exchange;
use paceline_runtime::Collective;

use crate::{Calibrate, Error, ErrorKind, Result, Runner, Stop};

/// The flags that may differ from rank to rank, since they do not change the result.
const LOCAL_FLAGS: [&str; 2] = ["--threads", "--device"];

/// This process's place among MPI's ranks.
pub struct Cluster(paceline_mpi::Cluster);

impl Cluster {
    /// Starts MPI if a launcher has started several ranks. `stop` ends any wait for the others.
    pub fn join(stop: &Stop) -> Result<Option<Self>> {
        paceline_mpi::Cluster::join(stop.0.clone()).map(|joined| joined.map(Self)).map_err(Error::usage)
    }

    /// The number that a launcher has given this process, without starting MPI; 0 if none has.
    pub fn launched_rank() -> usize {
        paceline_mpi::Launch::of_process().map_or(0, |launch| launch.rank)
    }

    /// Whether this is the first rank.
    pub fn leads(&self) -> bool {
        self.0.collective().rank() == 0
    }

    /// Makes `runner` this rank, with its share of the host's CPUs unless it has a number of threads.
    pub fn run_on(&self, runner: Runner) -> Runner {
        Runner { threads: runner.threads.or(Some(self.0.threads())), ..runner }.cluster(self.0.collective())
    }

    /// Fails on every rank unless all are of one version and were given the same `words`.
    pub fn check_agreement(&self, words: &[OsString]) -> Result<()> {
        check_agreement(&*self.0.collective(), words)
    }

    /// Times the cluster's exchanges for a calibration. Every rank must call this.
    pub fn time_exchanges(&self, calibrate: &mut Calibrate) -> Result<()> {
        let timed = self.0.time_reductions()?.into_iter();
        calibrate.exchanges = timed.map(|(ranks, bytes, seconds)| Exchange { ranks, bytes, seconds }).collect();
        calibrate.launch_seconds = Some(self.0.launch_seconds());
        Ok(())
    }

    /// Ends MPI. One rank announces the first failure of any, and gets `true`.
    pub fn leave(self, failure: Option<&str>, announce: impl FnOnce(&str)) -> bool {
        self.0.leave(failure, announce)
    }
}

fn check_agreement(cluster: &dyn Collective, words: &[OsString]) -> Result<()> {
    let (mut shared, mut words) = (vec![env!("CARGO_PKG_VERSION").to_owned()], words.iter().skip(1));
    while let Some(word) = words.next().map(|word| word.to_string_lossy()) {
        if LOCAL_FLAGS.contains(&&*word) {
            words.next();
        } else if !word.split_once('=').is_some_and(|(flag, _)| LOCAL_FLAGS.contains(&flag)) {
            shared.push(word.into());
        }
    }
    // The first rank's words go to all, and only those who differ answer: a glob may have given thousands.
    let told = cluster.all_gather(if cluster.rank() == 0 { shared.join("\0") } else { String::new() }.as_bytes())?;
    let told = String::from_utf8_lossy(&told[0]);
    let objection =
        difference(&told.split('\0').collect::<Vec<_>>(), &shared.iter().map(String::as_str).collect::<Vec<_>>());
    let objections = cluster.all_gather(objection.unwrap_or_default().as_bytes())?;
    match objections.iter().enumerate().find(|(_, objection)| !objection.is_empty()) {
        Some((rank, objection)) => {
            Err(Error::new(ErrorKind::Usage, format!("rank {rank} {}", String::from_utf8_lossy(objection))))
        }
        None => Ok(()),
    }
}

/// Each list is a version and then the arguments.
fn difference(first: &[&str], local: &[&str]) -> Option<String> {
    let at = (0..first.len().max(local.len())).find(|&at| first.get(at) != local.get(at))?;
    if at == 0 {
        return Some(format!("is Paceline {} and rank 0 is {}; install one version on every host", local[0], first[0]));
    }
    let [first, local] = [first, local].map(|words| words[(at - 1).max(1)..words.len().min(at + 2)].join(" "));
    Some(format!("was given `{local}` where rank 0 has `{first}`; only --threads and --device may differ"))
}

#[cfg(test)]
mod tests {
    use super::difference;

    #[test]
    fn a_difference_is_named() {
        let first = ["0.1.0", "train", "--trees", "5"];
        assert_eq!(difference(&first, &first), None);
        assert!(difference(&first, &["0.2.0"]).unwrap().starts_with("is Paceline 0.2.0 and rank 0 is 0.1.0"));
        assert!(difference(&first, &["0.1.0"]).unwrap().contains("`` where rank 0 has `train --trees`"));
        assert!(difference(&first, &["0.1.0", "train", "--trees", "6"]).unwrap().contains("`--trees 6`"));
    }
}
