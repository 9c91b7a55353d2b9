//! A run ends with all that it started, on every system. The test's own program plays the parent and the child.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use paceline_process::{Ending, Error, Template};
use paceline_runtime::Cancel;

const ARGUMENTS: [&str; 2] = ["--exact", "a_child_that_outlives_its_parent_or_a_cancellation_is_ended"];

/// The child holds a connection for as long as it lives, and so does a parent that `stays`.
fn play(role: &str, address: &str) {
    if role != "child" {
        let (listener, own) = (TcpListener::bind("127.0.0.1:0").unwrap(), std::env::current_exe().unwrap());
        let parent = listener.local_addr().unwrap().to_string();
        #[allow(clippy::zombie_processes, reason = "it is meant to be left behind")]
        Command::new(own).args(ARGUMENTS).env("ROLE", "child").env("PARENT", parent).spawn().unwrap();
        listener.accept().unwrap();
    } else {
        std::mem::forget(TcpStream::connect(address).unwrap());
        TcpStream::connect(std::env::var("PARENT").unwrap()).unwrap();
    }
    if role != "leaves" {
        std::thread::sleep(Duration::from_secs(600));
    }
}

#[test]
fn a_child_that_outlives_its_parent_or_a_cancellation_is_ended() {
    if let (Ok(role), Ok(address)) = (std::env::var("ROLE"), std::env::var("WATCHER")) {
        return play(&role, &address);
    }
    for role in ["leaves", "stays"] {
        let (watcher, cancel) = (TcpListener::bind("127.0.0.1:0").unwrap(), Cancel::default());
        let program = std::env::current_exe().unwrap().display().to_string();
        let words = [format!("ROLE={role}"), format!("WATCHER={}", watcher.local_addr().unwrap()), program];
        let template = Template(words.into_iter().chain(ARGUMENTS.map(String::from)).collect());
        let (mut child, outcome) = std::thread::scope(|scope| {
            let run = scope.spawn(|| template.run(None, &cancel));
            let (child, _) = watcher.accept().unwrap();
            if role == "stays" {
                cancel.cancel();
            }
            (child, run.join().unwrap())
        });
        match outcome {
            Ok(outcome) => assert!(role == "leaves" && outcome.ending == Ending::Succeeded, "{outcome:?}"),
            Err(error) => assert!(role == "stays" && matches!(error, Error::Cancelled), "{error}"),
        }
        child.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let closed =
            child.read(&mut [0]).map_or_else(|error| error.kind() == std::io::ErrorKind::ConnectionReset, |_| true);
        assert!(closed, "the child of a parent that {role} lives on");
    }
}
