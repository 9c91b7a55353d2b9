//! Damaged files give an error or a model that can be solved, and never a panic. `PACELINE_FUZZ` sets the number of rounds.

use paceline_belief::pairwise::Cpu;
use paceline_belief::schedule::{Limits, Schedule};
use paceline_belief::{Error, Problem, Shape, read, traits};
use paceline_runtime::{Worker, with_threads};

use crate::brute::Random;
use crate::methods::exactly;
use crate::reading::{EDGES, EVIDENCE, NODES, load, networks};

const WORDS: &str = "0|1|2|7|-1|1e308|1e-320|inf|nan|4294967295|2147483648|18446744073709551615|\"|,|;|\t|\n|\r| |#|%|(|)|{|}|[|<|>|&|/*|=|:|é|\u{feff}|\0|\"\"|table|source,target\n";

fn damaged(text: &str, random: &mut Random) -> Vec<u8> {
    let (mut bytes, words) = (text.as_bytes().to_vec(), WORDS.split('|').collect::<Vec<_>>());
    for _ in 0..=random.below(3) {
        let start = random.below(bytes.len() + 1);
        let end = bytes.len().min(start + [0, 1, 1, 3, 12, 999][random.below(6)]);
        let new = match random.below(6) {
            0 => Vec::new(),
            1 => bytes[start..end].repeat(2),
            2 => vec![random.below(256) as u8],
            _ => words[random.below(words.len())].into(),
        };
        bytes.splice(start..end, new);
    }
    bytes
}

#[test]
fn damage_is_refused_or_solved() {
    let rounds = std::env::var("PACELINE_FUZZ").map_or(3_000, |text| text.parse().unwrap());
    let (folder, networks, worker) = (tempfile::tempdir().unwrap(), networks(), Worker::alone());
    let mut cases: Vec<Vec<(&str, &str)>> = networks.iter().map(|(name, text)| vec![(*name, text.as_str())]).collect();
    cases.extend(EDGES.iter().zip(NODES.iter().cycle()).map(|(&edges, &nodes)| vec![edges, ("nodes", nodes)]));
    cases.push(vec![("e.mtx", "3 3 3\n1 2 1 2 3 4\n3 2 5 6 7 9\n2 2 1 2 3 4\n")]);
    cases.push(vec![
        ("e", "source,target\na,b\nb,c\n"),
        ("labels", "node,label\na,x\nc,y\n"),
        ("coupling", ",x,y\nx,2,1\ny,1,2\n"),
    ]);
    cases.extend(EVIDENCE.iter().map(|&text| vec![(networks[3].0, networks[3].1.as_str()), ("evidence", text)]));
    let mut solved = 0;
    let round = |seed: u64| {
        let (random, case) = (&mut Random::new(seed), &cases[seed as usize % cases.len()]);
        let victim = if case[case.len() - 1].0 == "evidence" { 1 } else { random.below(case.len()) };
        let text = |(index, &(name, text)): (usize, &(_, &str))| {
            (name, if index == victim { damaged(text, random) } else { text.into() })
        };
        let texts: Vec<(&str, Vec<u8>)> = case.iter().enumerate().map(text).collect();
        let Ok(mut loaded) = load(folder.path(), &texts) else { return };
        if texts[victim].0 == "evidence" {
            loaded.labels = read::evidence(&folder.path().join("evidence"), &loaded.model, &worker).unwrap_or_default();
        }
        let graph = &loaded.model.graph;
        let problem =
            Problem { limits: Limits { iterations: 5, ..Limits::default() }, ..Problem::new(graph, &loaded.labels) };
        assert!(traits(&problem).iter().all(|value| !value.is_nan()), "{seed}");
        for found in
            [exactly(&problem), problem.propagate(Schedule::ALL[random.below(5)], Some(&Cpu), &Worker::alone())]
        {
            let Ok(found) = found.inspect_err(|error| assert!(matches!(error, Error::Impossible(_)), "{seed}")) else {
                continue;
            };
            let shown = String::from_utf8_lossy(&texts[victim].1);
            let total: f64 = found.marginals.iter().sum();
            assert!(
                (total - Shape::of(graph).variables as f64).abs() < 1e-6 && found.log_value.is_finite(),
                "{seed}: {shown:?}"
            );
            solved += 1;
        }
    };
    with_threads(1, || (0..rounds).for_each(round)).unwrap();
    assert!(solved > rounds / 10, "{solved}");
}
