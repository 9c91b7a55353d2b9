//! One model in every format and dialect, and the faults that must be named.

use std::path::Path;

use paceline_belief::read::{self, Coupling, Files, Loaded};
use paceline_belief::{Finding, Problem, Result, Shape};
use paceline_runtime::{Worker, with_threads};

use crate::brute::{Plain, distance};
use crate::methods::exactly;

const VARIABLES: &str = "network n {\n}\nvariable A {\n type discrete [ 2 ] { <5, >=7.5 };\n}\nvariable B {\n type discrete [ 3 ] { x, y/z, 12+ };\n}\n";

fn xml(table: &str) -> String {
    format!(
        "<?xml version=\"1.0\"?>\n<!DOCTYPE BIF [\n<!ELEMENT BIF (NETWORK)*>\n]>\n<BIF VERSION=\"0.3\"><NETWORK><NAME>n</NAME>\n\
         <VARIABLE TYPE=\"nature\"><NAME>A</NAME><OUTCOME>&lt;5</OUTCOME><OUTCOME>b</OUTCOME></VARIABLE>\n\
         <VARIABLE><NAME>B</NAME><OUTCOME>x</OUTCOME><OUTCOME>y</OUTCOME><OUTCOME>z</OUTCOME></VARIABLE>\n\
         <DEFINITION><FOR>A</FOR><TABLE>0.25 0.75</TABLE></DEFINITION>\n\
         <DEFINITION><FOR>B</FOR><GIVEN>A</GIVEN><TABLE>{table}</TABLE></DEFINITION></NETWORK></BIF>"
    )
}

/// Files that all hold the same network of two variables.
pub fn networks() -> Vec<(&'static str, String)> {
    let bif = |body: &str| {
        format!("{VARIABLES}probability ( A ) {{\n table 0.25, 0.75;\n}}\nprobability ( B | A ) {{\n{body}\n}}\n")
    };
    vec![
        ("a.uai", "BAYES\n2\n2 3\n2\n1 0\n2 0 1\n2\n0.25 0.75\n6\n0.5 0.5 0\n0.1 0.2 0.7\n".into()),
        (
            "unsorted.UAI",
            "\u{feff}markov\r\n2\r\n2 3\r\n2\r\n1 0\r\n2 1 0\r\n2 2.5e-1 0,75 6 0.5 0.1 0.5 0.2 0 0.7".into(),
        ),
        (
            "a.fg",
            "# two\n2\n\n1\n4\n2\n2\n0 0.25\n1 0.75\n\n2\n4 9\n2 3\n5\n0 0.5\n1 0.1\n2 0.5\n3 0.2\n5 0.7\n".into(),
        ),
        ("rows.bif", bif("(>=7.5) 0.1, 0.2, 0.7;\n(<5) 0.5, 0.5, 0; // first")),
        ("default.bif", bif("property note = \"a; b\";\ndefault 0.5 0.5 0;\n/* one row */ (\">=7.5\") 0.1 0.2 0.7;")),
        ("javabayes.bif", bif("table 0.5 0.1 0.5 0.2 0 0.7 ;").replace("B | A", "\"B\" \"A\"")),
        ("fastest.xml", xml("0.5 0.5 0 0.1 0.2 0.7")),
        ("slowest.xml", xml("0.5 0.1 0.5 0.2 0 0.7")),
    ]
}

/// The first file is the model, and those called `nodes`, `labels` and `coupling` go with it.
pub fn load(folder: &Path, texts: &[(&str, impl AsRef<[u8]>)]) -> Result<Loaded> {
    texts.iter().for_each(|(name, text)| std::fs::write(folder.join(name), text).unwrap());
    let path = |name: &str| texts.iter().any(|(given, _)| *given == name).then(|| folder.join(name));
    let files = Files {
        model: folder.join(texts[0].0),
        nodes: path("nodes"),
        labels: path("labels"),
        coupling: path("coupling").map(Coupling::File),
        ..Files::default()
    };
    files.read(&Worker::alone())
}

fn in_folder(test: impl FnOnce(&Path) + Send) {
    with_threads(2, || test(tempfile::tempdir().unwrap().path())).unwrap();
}

fn marginals(loaded: &Loaded) -> Vec<f64> {
    exactly(&Problem::new(&loaded.model.graph, &loaded.labels)).unwrap().marginals
}

#[test]
fn every_format_gives_the_same_network() {
    in_folder(|folder| {
        for (name, text) in networks() {
            let loaded = load(folder, &[(name, text)]).unwrap();
            assert!(
                distance(&marginals(&loaded), &[0.25, 0.75, 0.2, 0.275, 0.525]) < 1e-14 && loaded.warnings.is_empty(),
                "{name}"
            );
        }
    });
}

pub const EDGES: &[(&str, &str)] = &[
    ("snap.txt", "# Nodes: 3\n# From\tTo\n1\t2\n2\t1\n2\t2\n2\t3\n1\t2\n"),
    ("spaces", "  3   2\r\n\r\n1 2"),
    ("header.csv", "\u{feff}Friends in 2024\nid_1,id_2\n1,2\n,\n\"3\", 2\n"),
    ("other.csv", "sep=;\ra;b\r1;2\r2;3;\r"),
    ("pandas.csv", ",target,source\n0,2.0,1.0\n1,3.0,2.0\n"),
    ("numpy.txt", "1.000e+00 2.000e+00\n2.000e+00 3.000e+00\n"),
    ("a.mtx", "%%MatrixMarket matrix coordinate pattern symmetric\n%\n3 3 2\n2 1\n3 2\n"),
    ("credo.txt", "% made\n3\t3\t2\n1\t2\n2\t3\n"),
];

pub const NODES: &[&str] = &[
    "1 0.2 0.8\n3 3 1\n",
    "% c\n3\t3\n1\t1\t0.2\t0.8\n2\t2\t1\t1\n3\t3\t3\t1\n",
    "Node;no;yes\n3;3;1\n1;0,2;0,8\n",
    "1 0,2 0,8\n3 3,0 1,0\n",
];

#[test]
fn every_dialect_gives_the_same_graph() {
    let chain = |first: [f64; 4], second: [f64; 4]| {
        let factors = vec![
            (vec![0], vec![0.2, 0.8]),
            (vec![2], vec![3.0, 1.0]),
            (vec![0, 1], first.into()),
            (vec![1, 2], second.into()),
        ];
        Plain { states: vec![2; 3], factors, evidence: Vec::new() }.truth().marginals
    };
    in_folder(|folder| {
        let potts = [0.5f64.exp(), 1.0, 1.0, 0.5f64.exp()];
        for (edges, nodes) in EDGES.iter().flat_map(|edges| NODES.iter().map(move |nodes| (*edges, *nodes))) {
            let loaded = load(folder, &[edges, ("nodes", nodes)]).unwrap();
            assert!(
                distance(&marginals(&loaded), &chain(potts, potts)) < 1e-14 && loaded.warnings.is_empty(),
                "{edges:?}, {nodes:?}"
            );
        }
        let per_edge = load(folder, &[("e.mtx", "3 3 2\n1 2 1 2 3 4\n3 2 5 6 7 9\n"), ("nodes", NODES[1])]).unwrap();
        assert!(distance(&marginals(&per_edge), &chain([1.0, 2.0, 3.0, 4.0], [5.0, 7.0, 6.0, 9.0])) < 1e-14);
        for coupling in ["1 2\n3 4\n", ",yes,no\nno,2,1\nyes,4,3\n", "Yes\tNo\n4\t3\n2\t1\n"] {
            let shared = load(folder, &[("e", "1 2\n3 2\n"), ("nodes", NODES[2]), ("coupling", coupling)]).unwrap();
            assert!(
                distance(&marginals(&shared), &chain([1.0, 2.0, 3.0, 4.0], [1.0, 3.0, 2.0, 4.0])) < 1e-14,
                "{coupling}"
            );
        }
    });
}

#[test]
fn nodes_and_labels_may_be_words() {
    in_folder(|folder| {
        assert!(
            load(folder, &[("e.csv", "from,to\n1,2\n2,NA\n3,4\n")]).unwrap().warnings[0].to_string().contains("`NA`")
        );
        let edges = ("e.csv", "Source,Target\n\"Smith, J\",bo\nbo,99999999999\n7,bo\n");
        let Loaded { model, labels, .. } =
            load(folder, &[edges, ("labels", "label,node\ntv show,7\nnews,bo\n,al\n")]).unwrap();
        assert_eq!(
            (0..5).map(|at| model.names.variable(at)).collect::<Vec<_>>(),
            ["7", "99999999999", "Smith, J", "al", "bo"]
        );
        assert_eq!(
            (labels, model.names.state(0, 1)),
            (vec![(0, Finding::State(1)), (4, Finding::State(0))], "tv show".into())
        );
    });
}

#[test]
fn a_long_list_is_read_in_pieces_and_probed_from_a_sample() {
    in_folder(|folder| {
        let text: String = (0..700_000).map(|node| format!("{node} {}\r\n", node + 1)).collect();
        let shape = Shape::of(&load(folder, &[("e", &text)]).unwrap().model.graph);
        let (probed, _) = Files { model: folder.join("e"), ..Files::default() }.probe(&Worker::alone()).unwrap();
        assert_eq!((shape.variables, shape.factors), (700_001, 700_000));
        assert!(probed.variables.abs_diff(700_001) < 10 && probed.factors.abs_diff(700_000) < 20_000, "{probed:?}");
        assert!(load(folder, &[("e", text + "1 2 3")]).unwrap_err().to_string().contains("line 700001:"));
    });
}

pub const EVIDENCE: &[&str] = &[
    "1 0 1",
    "1\n1 0 1\r\n",
    "1\n0 1\n\n",
    "A=>=7.5",
    "# seen\na = \">=7.5\"\n",
    "Variable;State\nA;>=7.5\n",
    "A\t>=7.5",
];

#[test]
fn evidence_comes_in_every_form() {
    in_folder(|folder| {
        let model = load(folder, &networks()[3..4]).unwrap().model;
        let read = |text: &str| {
            std::fs::write(folder.join("x"), text).unwrap();
            read::evidence(&folder.join("x"), &model, &Worker::alone()).map_err(|error| error.to_string())
        };
        EVIDENCE.iter().for_each(|text| assert_eq!(read(text), Ok(vec![(0, Finding::State(1))]), "{text}"));
        ["", "0", "1\n0\n"].iter().for_each(|text| assert_eq!(read(text), Ok(Vec::new())));
        for text in ["B=0.5,0,2", "B = 12+:2, x:0.5", "B,0.5,0,2", "B;0,5;0;2"] {
            assert_eq!(read(text), Ok(vec![(1, Finding::Weights([0.5, 0.0, 2.0].into()))]), "{text}");
        }
        for (text, words) in [
            ("2 0 1", "starts with 2"),
            ("1 0 2", "no state `2`"),
            ("A=<5\nC=x", "line 2: there is no variable `C`"),
            ("B=1,2", "3 states"),
        ] {
            assert!(read(text).unwrap_err().contains(words), "{text}: {:?}", read(text));
        }
    });
}

#[test]
fn faults_are_named_with_their_lines() {
    let all = networks();
    let changed = |index: usize, from: &str, to: &str| vec![(all[index].0, all[index].1.replace(from, to))];
    let graph =
        |texts: &[(&'static str, &str)]| texts.iter().map(|&(name, text)| (name, text.to_owned())).collect::<Vec<_>>();
    let cases = [
        (changed(0, "6\n", "5\n"), "line 9: factor 1: the table has 5 entries"),
        (changed(0, "0.2 ", "-0.2 "), "line 11: the entry -0.2 is negative"),
        (changed(0, "0.7\n", "nan\n"), "line 11: the entry NaN"),
        (changed(0, " 0.7\n", ""), "truncated"),
        (changed(0, "0.7\n", "0.7 1\n"), "follows the last table"),
        (changed(0, "2 0 1", "2 0 2"), "line 6: there is no variable 2"),
        (changed(0, "2 0 1", "2 0 0"), "twice"),
        (changed(0, "BAYES\n2", "BAYES\n2000000000"), "more than the rest of the file can hold"),
        (changed(0, "2 3\n", "2 2000000000\n"), "more states than the file can hold"),
        (changed(2, "2 3\n", "2 2000000000\n"), "larger than the file can hold"),
        (changed(2, "5 0.7", "6 0.7"), "line 19: the index 6"),
        (changed(3, "(<5)", "(<6)"), "line 14: the probabilities of `B`: the variable `A` has no state `<6`"),
        (changed(3, "(<5) 0.5, 0.5, 0;", ""), "1 rows where 2"),
        (changed(3, "0.2, 0.7", "0.9"), "line 13: the probabilities of `B`: there are 2 entries"),
        (changed(3, "B | A", "B | C"), "no variable `C`"),
        (changed(3, "(>=7.5)", "property function max;\n(>=7.5)"), "`B` is a noisy-max node"),
        (changed(3, "( A ) {\n table", "( A | B ) {\n default"), "cycle"),
        (changed(6, "0.7<", "0.9<"), "line 9: the probabilities of `B`: they do not add up"),
        (changed(6, "</NETWORK></BIF>", ""), "truncated"),
        (graph(&[("a.mtx", "3 3 2\n1 2\n")]), "declares 2 edges but holds 1"),
        (graph(&[("a.mtx", "3 3 1\n1 4\n")]), "line 2: the edge joins `1` and `4`"),
        (graph(&[("a.mtx", "2000000000 2000000000 1\n1 2\n")]), "more than the file can hold"),
        (graph(&[("e", "1 2 1 1 1 1\n2 3 1 1 1\n")]), "line 2: the first edge has 6 cells, and this line 5"),
        (graph(&[("e", "1 2 1 1 1\n")]), "3 values where a matrix needs"),
        (graph(&[("e", "1 2\n"), ("nodes", "1 1 2\n2 1 -2\n")]), "line 2: the entry -2 is negative"),
        (graph(&[("e", "1 2\n"), ("nodes", "1 5 2\n1 3 2\n")]), "the node `1` twice"),
        (graph(&[("e", "1 2\n"), ("coupling", "1 2 3\n1 2 3\n")]), "2×3 where 3×3"),
        (graph(&[("e", "1 2\n"), ("nodes", NODES[2]), ("labels", "1 maybe\n")]), "the label `maybe`"),
    ];
    in_folder(|folder| {
        for (texts, words) in cases {
            let message = load(folder, &texts).unwrap_err().to_string();
            assert!(message.contains(words), "{texts:?} gives: {message}");
        }
    });
}
