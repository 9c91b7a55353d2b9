//! Running another program under a time limit, ending whatever it started, and reading the numbers that it printed.
//! Internal; the public crate is `paceline`.
//!
//! There is no shell, so a value that is filled into a word stays one word, whatever it holds.

#[cfg_attr(windows, path = "job_object.rs")]
mod family;
mod printed;
mod quantity;

use std::io::Read;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use paceline_runtime::Cancel;

pub use self::printed::{Printed, Unread};
pub use self::quantity::Quantity;

/// How much of the end of each output is kept.
const KEPT_BYTES: usize = 1 << 20;
/// How soon a cancellation is noticed.
const GLANCE: Duration = Duration::from_millis(20);
/// The time between asking a program to end and ending it.
const GRACE: Duration = Duration::from_millis(500);

/// Why a program gave no [`Outcome`].
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("there is no program to run; give one after `--`")]
    Empty,
    #[error("cannot run `{program:.200}`: {cause}; there is no shell, so give each argument as a word of its own")]
    Start { program: String, cause: std::io::Error },
    #[error("interrupted")]
    Cancelled,
}

/// A program and its arguments, in which `{name}` stands for a value. Leading `NAME=value` words set its environment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template(pub Vec<String>);

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// With status 0.
    Succeeded,
    /// With another status, or by a signal.
    Failed(ExitStatus),
    /// It reached the time limit, and was ended.
    OutOfTime,
}

/// One run.
#[derive(Debug, Clone)]
pub struct Outcome {
    /// How it ended.
    pub ending: Ending,
    /// From its start to its end, or to the limit.
    pub seconds: f64,
    /// The last mebibyte of its standard output.
    pub output: String,
    /// The same of its standard error.
    pub errors: String,
}

impl Outcome {
    /// What went wrong and the program's last words, such as `ended with exit status: 3 (no such file)`.
    pub fn complaint(&self) -> String {
        // The indented lines of a stack trace say least.
        let last = |text: &str| {
            let lines = || text.lines().filter(|line| !line.trim().is_empty());
            let margin = lines().rfind(|line| !line.starts_with(char::is_whitespace));
            margin.or_else(|| lines().next_back()).map(|line| line.trim().to_owned())
        };
        let words = last(&self.errors).or_else(|| last(&self.output));
        let words = words.map_or_else(String::new, |line| format!(" ({line:.300})"));
        match self.ending {
            Ending::Succeeded => format!("succeeded{words}"),
            Ending::Failed(status) => format!("ended with {status}{words}"),
            Ending::OutOfTime => format!("was stopped after {:.2} s{words}", self.seconds),
        }
    }
}

impl Template {
    /// Whether any word holds `{name}`.
    pub fn mentions(&self, name: &str) -> bool {
        self.0.iter().any(|word| word.contains(&format!("{{{name}}}")))
    }

    /// Replaces each `{name}` that has a value. Other braces stay, and a word that names `None` is left out.
    pub fn fill(&self, values: &[(&str, Option<String>)]) -> Self {
        let fill = |word: &String| {
            let (mut filled, mut rest) = (String::new(), word.as_str());
            while let Some((before, after)) = rest.split_once('{') {
                filled += before;
                let named = values.iter().find_map(|(name, value)| {
                    after.strip_prefix(name).and_then(|after| after.strip_prefix('}')).map(|after| (value, after))
                });
                match named {
                    Some((value, after)) => (filled, rest) = (filled + value.as_ref()?, after),
                    None => (filled, rest) = (filled + "{", after),
                }
            }
            Some(filled + rest)
        };
        Self(self.0.iter().filter_map(fill).collect())
    }

    /// Runs the words as they stand. When this returns, the program and its children have been ended.
    pub fn run(&self, limit: Option<Duration>, cancel: &Cancel) -> Result<Outcome, Error> {
        if cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let variables: Vec<_> = self.0.iter().map_while(|word| assignment(word)).collect();
        let (program, arguments) = self.0[variables.len()..].split_first().ok_or(Error::Empty)?;
        let failed = |cause| Error::Start { program: program.clone(), cause };
        let mut command = Command::new(program);
        command.args(arguments).envs(variables).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, mut family) = family::Family::start(&mut command).map_err(failed)?;
        let started = Instant::now();
        let tails = [Tail::of(child.stdout.take()), Tail::of(child.stderr.take())];
        // A thread that blocks sees the end at once, where polling would add its interval to every timing.
        let (sender, ended) = mpsc::channel();
        std::thread::spawn(move || sender.send((child.wait(), started.elapsed())));

        let finished = loop {
            let left = limit.map_or(GLANCE, |limit| limit.saturating_sub(started.elapsed()));
            match ended.recv_timeout(left.min(GLANCE)) {
                Ok(end) => break Some(end),
                Err(RecvTimeoutError::Timeout) if !left.is_zero() && !cancel.is_cancelled() => {}
                Err(_) => break None,
            }
        };
        let (ending, elapsed) = match finished {
            Some((status, elapsed)) => {
                family.end();
                let status = status.map_err(failed)?;
                (if status.success() { Ending::Succeeded } else { Ending::Failed(status) }, elapsed)
            }
            None => {
                let elapsed = started.elapsed();
                family.ask_to_end();
                let is_over = ended.recv_timeout(GRACE).is_ok();
                family.end();
                if !is_over {
                    let _ = ended.recv_timeout(GRACE);
                }
                (Ending::OutOfTime, elapsed)
            }
        };
        if ending != Ending::Succeeded && cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let [output, errors] = tails.map(Tail::text);
        Ok(Outcome { ending, seconds: elapsed.as_secs_f64(), output, errors })
    }
}

fn assignment(word: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    word.split_once('=').filter(|(name, _)| is_name(name))
}

/// The end of a pipe's contents, read as they come so that the program never waits for room.
struct Tail {
    bytes: Arc<Mutex<Vec<u8>>>,
    closed: Receiver<()>,
}

impl Tail {
    fn of(pipe: Option<impl Read + Send + 'static>) -> Self {
        let (bytes, (open, closed)) = (Arc::new(Mutex::new(Vec::new())), mpsc::channel());
        let shared = Arc::clone(&bytes);
        std::thread::spawn(move || {
            let (_open, Some(mut pipe), mut buffer) = (open, pipe, vec![0; 1 << 16]) else { return };
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                let mut kept = shared.lock().unwrap_or_else(PoisonError::into_inner);
                kept.extend_from_slice(&buffer[..count]);
                if kept.len() > 2 * KEPT_BYTES {
                    kept.drain(..KEPT_BYTES);
                }
            }
        });
        Self { bytes, closed }
    }

    fn text(self) -> String {
        // A daemon that has left the family may hold the pipe open for ever.
        let _ = self.closed.recv_timeout(GRACE);
        let bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(words: &[&str]) -> Template {
        Template(words.iter().map(|word| word.to_string()).collect())
    }

    #[test]
    fn values_are_filled_once_and_other_braces_stay() {
        let values = [("a", Some("{b}; x".to_owned())), ("b", Some("2".to_owned())), ("off", None)];
        let filled = template(&["-a{a}", "{print {b}}", "--off={off}", "{"]).fill(&values);
        assert_eq!(filled, template(&["-a{b}; x", "{print 2}", "{"]));
    }

    #[cfg(unix)]
    #[test]
    fn a_failure_carries_the_last_words() {
        let words = template(&["WHAT=a b", "sh", "-c", "echo \"$WHAT\"; echo no disk >&2; exit 3"]);
        let outcome = words.run(None, &Cancel::default()).unwrap();
        assert_eq!((&*outcome.output, &*outcome.complaint()), ("a b\n", "ended with exit status: 3 (no disk)"));
        assert!(matches!(template(&["/no/such"]).run(None, &Cancel::default()), Err(Error::Start { .. })));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn children_end_with_the_run() {
        for (script, ending) in [
            ("sleep 60 & echo $!", Ending::Succeeded),
            ("trap '' TERM; sleep 60 & echo $!; wait", Ending::OutOfTime),
            ("setsid sleep 60 & echo $!; wait", Ending::OutOfTime),
        ] {
            let limit = Duration::from_secs(if ending == Ending::Succeeded { 30 } else { 1 });
            let outcome = template(&["sh", "-c", script]).run(Some(limit), &Cancel::default()).unwrap();
            let status = format!("/proc/{}/stat", outcome.output.trim().parse::<u32>().unwrap());
            let has_ended = (0..200).any(|_| {
                std::thread::sleep(GLANCE);
                std::fs::read_to_string(&status).map_or(true, |status| status.contains(") Z"))
            });
            assert!(outcome.ending == ending && has_ended, "{script}");
        }
    }
}
