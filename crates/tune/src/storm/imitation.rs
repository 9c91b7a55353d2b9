//! The tuner against an imitation of Nimbus on a loopback port, for the failures that a real cluster is slow to show.
//! `.ci/storm` runs it against the real one.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use paceline_runtime::Progress;
use serde_json::json;

use super::thrift::{Item, Message, REPLY};
use crate::{Error, Found, Goal, Result, Search, Spec, Status, Strategy};

#[derive(Clone, Copy, Debug, PartialEq)]
struct Running {
    splitters: i64,
    pending: i64,
    workers: i64,
    ackers: i64,
}

const ORIGINAL: Running = Running { splitters: 1, pending: 10, workers: 1, ackers: 1 };

struct Cluster {
    running: Option<Running>,
    since: Instant,
    /// Where the submit command leaves its arguments.
    inbox: PathBuf,
    is_reachable: bool,
    /// A method that is refused, and the place of AuthorizationException among its exceptions.
    forbidden: Option<(&'static str, i16)>,
}

impl Cluster {
    fn answer(&mut self, Message { name, body, .. }: &Message) -> Item {
        if let Some(argument) = std::fs::read_to_string(&self.inbox).ok().filter(|text| text.ends_with('\n')) {
            std::fs::remove_file(&self.inbox).unwrap();
            let given = |key: &str| argument.split_whitespace().find_map(|word| word.strip_prefix(key)?.parse().ok());
            let (pending, workers) =
                (given("topology.max.spout.pending=").unwrap(), given("topology.workers=").unwrap_or(1));
            let ackers = given("topology.acker.executors=").unwrap_or(workers);
            (self.running, self.since) = (Some(Running { pending, workers, ackers, ..ORIGINAL }), Instant::now());
        }
        let summary = Item::Struct(vec![(1, "words-1".into()), (2, "words".into())]);
        match (name.as_str(), &mut self.running) {
            ("getClusterInfo", running) => {
                Item::Struct(vec![(3, Item::List(running.iter().map(|_| summary.clone()).collect()))])
            }
            ("getNimbusConf", _) => "{}".into(),
            ("getTopologyConf", Some(running)) => {
                Item::Text(json!({"topology.max.spout.pending": running.pending}).to_string())
            }
            ("getTopologyInfo", Some(running)) => info(*running, self.since.elapsed().as_secs_f64()),
            ("rebalance", Some(running)) => {
                let given = |item: &Item, now: i64| if *item == Item::Absent { now } else { item.number() as i64 };
                running.splitters = given(body.field(2).field(3).get("split"), running.splitters);
                (running.workers, self.since) = (given(body.field(2).field(2), running.workers), Instant::now());
                Item::Absent
            }
            (_, running) => running.take().map_or(Item::Absent, |_| Item::Absent),
        }
    }
}

/// Throughput grows tenfold with each splitter, with each worker and with the pending tuples, and latency is the pending tuples.
fn info(Running { splitters, pending, workers, ackers }: Running, age: f64) -> Item {
    let window =
        |value: f64| Item::Map(vec![(":all-time".into(), Item::Map(vec![("default".into(), Item::Real(value))]))]);
    let spout = Item::Struct(vec![
        (1, window(age * pending as f64 * 10f64.powi((splitters + workers) as i32))),
        (3, window(pending as f64)),
    ]);
    let executor = |component: &str, [first, last]: [i64; 2]| {
        let specific = Item::Struct(vec![(2, if component == "lines" { spout.clone() } else { Item::Absent })]);
        let tasks = Item::Struct(vec![(1, Item::Integer(first)), (2, Item::Integer(last))]);
        Item::Struct(vec![
            (1, tasks),
            (2, component.into()),
            (4, Item::Integer(first % workers)),
            (5, Item::Real(age)),
            (7, Item::Struct(vec![(3, specific)])),
        ])
    };
    let splits =
        (0..splitters).map(|index| executor("split", [10 + index * 2 / splitters, 9 + (index + 1) * 2 / splitters]));
    let ackers = (0..ackers).map(|index| executor("__acker", [2 + index; 2]));
    Item::Struct(vec![
        (4, Item::List(splits.chain([executor("lines", [1, 1])]).chain(ackers).collect())),
        (5, "ACTIVE".into()),
    ])
}

struct Bench {
    cluster: Arc<Mutex<Cluster>>,
    folder: tempfile::TempDir,
    spec: Spec,
}

impl Bench {
    /// Submitting with 7 pending tuples fails.
    fn new() -> Self {
        let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        let inbox = folder.path().join("inbox");
        let submit = json!(["sh", "-c", "case $2 in *=7) exit 1;; esac; echo $* > \"$0\"", inbox]);
        let spec = json!({
            "maximize": "throughput",
            "limits": ["latency <= 500"],
            "storm": {"nimbus": listener.local_addr().unwrap().to_string(), "topology": "words", "submit": submit, "warmup": 0, "measure": 0.2, "timeout": 20},
            "parameters": {"executors": {"split": [1, 2]}, "topology.max.spout.pending": [7, 10, 100, 1000]},
        });
        let cluster = Arc::new(Mutex::new(Cluster {
            running: Some(ORIGINAL),
            since: Instant::now(),
            inbox,
            is_reachable: true,
            forbidden: None,
        }));
        let served = Arc::clone(&cluster);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (call, mut cluster) = (Message::receive(&mut stream).unwrap(), served.lock().unwrap());
                if cluster.is_reachable {
                    let field = match cluster.forbidden.filter(|(method, _)| *method == call.name) {
                        Some((_, place)) => (place, Item::Struct(vec![(1, "not for you".into())])),
                        None => (0, cluster.answer(&call)),
                    };
                    Message { kind: REPLY, body: Item::Struct(vec![field]), name: call.name }
                        .send(&mut stream)
                        .unwrap();
                }
            }
        });
        Self { cluster, folder, spec: serde_json::from_value(spec).unwrap() }
    }

    /// `before` hears how many trials are done, before each.
    fn tune(&self, before: impl Fn(u64, &Search<'_>) + Sync) -> Result<(Found, Vec<String>)> {
        let search = Search {
            budget: 8,
            strategy: Strategy::Random,
            journal: Some(self.folder.path().join("journal")),
            ..Search::default()
        };
        let progress = |progress: Progress<'_>| before(progress.done, &search);
        let goal = self.spec.goal(None, Goal::new("", true))?;
        self.spec.storm.as_ref().unwrap().tune(
            &self.spec.space()?,
            &goal,
            &Search { progress: Some(&progress), ..search.clone() },
        )
    }

    fn running(&self) -> Option<Running> {
        self.cluster.lock().unwrap().running
    }

    fn recorded(&self) -> Vec<crate::Trial> {
        crate::recall(&self.folder.path().join("journal"), &Goal::new("", true)).unwrap().trials
    }
}

#[test]
fn it_is_left_on_the_best_setting_within_the_limit_even_after_an_interrupt() {
    let bench = Bench::new();
    let error = bench
        .tune(|done, search| {
            if done == 5 {
                search.cancel.cancel()
            }
        })
        .unwrap_err();
    assert!(matches!(&error, Error::Cancelled(kept) if kept.contains("left on the best")), "{error}");
    let valid = bench.recorded().into_iter().filter(|trial| trial.outcome.status == Status::Ok);
    let best = valid.max_by(|a, b| a.outcome.value.partial_cmp(&b.outcome.value).unwrap()).unwrap().parameters;
    let Running { splitters, pending, .. } = bench.running().unwrap();
    assert_eq!(json!(best), json!({"executors.split": splitters, "topology.max.spout.pending": pending}));

    let (found, lines) = bench.tune(|_, _| ()).unwrap();
    assert_eq!((found.resumed, bench.running()), (5, Some(Running { splitters: 2, pending: 100, ..ORIGINAL })));
    let count = |status| found.trials.iter().filter(|trial| trial.outcome.status == status).count();
    assert_eq!([Status::Ok, Status::OverLimit, Status::Failed].map(count), [4, 2, 2]);
    assert_eq!(lines, ["topology.max.spout.pending: 100", "# storm rebalance words -e split=2"]);
}

#[test]
fn a_lost_cluster_or_topology_is_an_error_that_keeps_the_journal() {
    for (is_reachable, words) in [(false, "cannot reach Nimbus"), (true, "no topology named `words`")] {
        let bench = Bench::new();
        let lose = |done, _: &Search<'_>| {
            let cluster = &mut *bench.cluster.lock().unwrap();
            if done == 1 {
                (cluster.is_reachable, cluster.running) = (is_reachable, None);
            }
        };
        let error = bench.tune(lose).unwrap_err().to_string();
        assert!(error.contains(words) && error.contains("its original settings were"), "{error}");
        assert_eq!((bench.recorded().len(), bench.running()), (1, None));
    }
}

#[test]
fn mistakes_are_refused_before_anything_changes() {
    for (name, values, words) in [
        ("executors.split", json!([1, 3]), "has 2 tasks"),
        ("executors.splat", json!([1, 2]), "it has __acker, lines, split"),
        ("workers", json!([0, 1]), "whole numbers from 1"),
        ("threads", json!([1, 2]), "not `workers`"),
    ] {
        let mut bench = Bench::new();
        bench.spec.parameters = [(name.to_owned(), values)].into_iter().collect();
        let error = bench.tune(|_, _| ()).unwrap_err();
        assert!(matches!(&error, Error::Usage(message) if message.to_string().contains(words)), "{error}");
        assert_eq!(bench.running(), Some(ORIGINAL));
    }
}

#[test]
fn a_refusal_is_reported_as_it_is_and_nothing_is_submitted() {
    for forbidden in [("getClusterInfo", 1), ("getTopologyInfo", 2), ("getTopologyConf", 2), ("rebalance", 3)] {
        let mut bench = Bench::new();
        bench.spec.parameters = [("executors.split".to_owned(), json!([1, 2]))].into_iter().collect();
        bench.cluster.lock().unwrap().forbidden = Some(forbidden);
        let error = bench.tune(|_, _| ()).unwrap_err().to_string();
        assert!(error.contains(&format!("{} with AuthorizationException: not for you", forbidden.0)), "{error}");
        assert!(bench.running() == Some(ORIGINAL) && !bench.folder.path().join("inbox").exists());
    }
}

#[test]
fn the_printed_configuration_has_the_ackers_that_were_measured() {
    for pending in [json!([10]), json!([10, 100])] {
        let mut bench = Bench::new();
        let space = [("topology.max.spout.pending", pending), ("workers", json!([1, 2]))];
        bench.spec.parameters = space.into_iter().map(|(name, values)| (name.to_owned(), values)).collect();
        let (_, lines) = bench.tune(|_, _| assert_eq!(bench.running().unwrap().ackers, 1)).unwrap();
        assert_eq!(lines[1..], ["topology.workers: 2", "topology.acker.executors: 1"]);
        assert!(matches!(bench.running(), Some(Running { workers: 2, ackers: 1, .. })));
    }
}
