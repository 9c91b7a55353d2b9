//! Making sure that the ranks of a cluster are about to do the same thing.

use std::ffi::OsString;

use paceline_runtime::Collective;

use crate::{Error, ErrorKind, Result};

/// The flags that may differ from rank to rank, since they do not change the result.
const OWN_FLAGS: [&str; 2] = ["--threads", "--device"];

/// Fails on every rank unless all are of one version and were given the same `words`.
pub fn check_agreement(cluster: &dyn Collective, words: &[OsString]) -> Result<()> {
    let (mut shared, mut words) = (vec![env!("CARGO_PKG_VERSION").to_owned()], words.iter().skip(1));
    while let Some(word) = words.next().map(|word| word.to_string_lossy()) {
        if OWN_FLAGS.contains(&&*word) {
            words.next();
        } else if !word.split_once('=').is_some_and(|(flag, _)| OWN_FLAGS.contains(&flag)) {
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
fn difference(first: &[&str], own: &[&str]) -> Option<String> {
    let at = (0..first.len().max(own.len())).find(|&at| first.get(at) != own.get(at))?;
    if at == 0 {
        return Some(format!("is Paceline {} and rank 0 is {}; install one version on every host", own[0], first[0]));
    }
    let [first, own] = [first, own].map(|words| words[(at - 1).max(1)..words.len().min(at + 2)].join(" "));
    Some(format!("was given `{own}` where rank 0 has `{first}`; only --threads and --device may differ"))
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
