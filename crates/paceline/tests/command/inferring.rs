//! `paceline infer`. The methods and the readers have tests of their own in the belief crate.

use std::path::PathBuf;

use paceline::{Graph, GraphFiles, Infer, Method, Runner, Task};

use crate::desk::{Desk, Sheet, assert_close, csv, mean, number, repository};
use crate::mpi;

const METHODS: [&str; 8] = ["auto", "node", "edge", "node-queue", "edge-queue", "residual", "loopy", "exact"];

const SMOKING: &str = "network n {}
variable Smoker { type discrete [2] { yes, no }; }
variable Cough { type discrete [3] { none, <b>mild, =1+1 }; }
probability (Smoker) { table 0.25, 0.75; }
probability (Cough | Smoker) { (yes) 0.2, 0.4, 0.4; (no) 0.8, 0.2, 0; }";

/// It holds the network `n.bif`, and a graph of 3,000 nodes with some labels.
fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("n.bif", SMOKING);
    desk.write("g.csv", csv("source,target", 9000, |row| format!("{},{}", row / 3, (row * row / 7 + row) % 3000)));
    desk.write(
        "l.csv",
        csv("node,label", 300, |row| format!("{},{}", row * 10, ["cat", "dog", "eel"][row as usize % 3])),
    );
    desk
}

/// Each variable's distribution in a `.MAR` file.
fn marginals(text: &str) -> Vec<Vec<f64>> {
    let mut numbers = text.split_whitespace().skip(2).map(|word| word.parse::<f64>().unwrap());
    std::iter::from_fn(|| numbers.next().map(|count| numbers.by_ref().take(count as usize).collect())).collect()
}

fn shared(name: &str) -> Option<PathBuf> {
    let path = repository().join("../shared/data/belief").join(name);
    if !path.exists() {
        assert!(std::env::var_os("CI").is_none(), "CI needs {}", path.display());
        eprintln!("skipped: it needs {}", path.display());
    }
    path.exists().then_some(path)
}

#[test]
fn every_method_answers_every_task() {
    let desk = desk();
    for method in METHODS {
        let line = format!("infer n.bif --observe cough=<b>mild --method {method}");
        let found = desk.json(&format!("{line} --out a.MAR"));
        assert_close(&marginals(&desk.read("a.MAR")).concat(), &[0.4, 0.6, 0.0, 1.0, 0.0], 1e-12);
        assert_close(&[number(&found["log10_z"])], &[0.25f64.log10()], 1e-12);
        assert!(
            found["converged"] == true
                && ["iterations", "updates", "residual"].iter().all(|key| found[key].is_number())
        );
        desk.run(&format!("{line} --task map --out a.MAP"));
        assert_eq!(desk.read("a.MAP"), "MAP\n2 1 1\n");
    }
    desk.run("infer n.bif --observe Smoker=3,1 --out a.csv --report a.html --method node");
    let sheet = Sheet::of(&desk.read("a.csv"));
    assert_eq!(sheet.0["state"], ["yes", "no", "none", "<b>mild", "'=1+1"]);
    assert_close(&sheet.numbers("probability"), &[0.5, 0.5, 0.5, 0.3, 0.2], 1e-12);
    assert!(desk.read("a.html").contains("Convergence") && !desk.read("a.html").contains("<b>mild"));
    desk.run("infer n.bif --task logz --observe Smoker=yes,Cough=none --out a.PR");
    assert_close(&[desk.read("a.PR")[3..].trim().parse().unwrap()], &[0.05f64.log10()], 1e-12);
    assert!(desk.run("infer n.bif").contains("Smoker  yes: 0.2500   no: 0.7500"));
}

#[test]
fn threads_and_ranks_give_the_same_bytes() {
    let desk = desk();
    for method in &METHODS[..7] {
        let [one, others @ ..] = ["--threads 1", "--threads 3", "--ranks 3"].map(|running| {
            let found = desk.json(&format!("infer g.csv --labels l.csv --method {method} --out a.csv {running}"));
            (found["method"].clone(), found["updates"].clone(), desk.read("a.csv"))
        });
        assert!(others.iter().all(|other| *other == one), "{method}");
    }
}

#[test]
fn mpi_ranks_give_the_same_bytes() {
    if mpi::lacks_mpi() {
        return;
    }
    let desk = desk();
    for arguments in
        ["g.csv --labels l.csv", "g.csv --labels l.csv --method edge-queue --task map", "n.bif --method loopy", "n.bif"]
    {
        desk.run(&format!("infer {arguments} --out alone.csv"));
        assert!(mpi::run(&desk, 3, &format!("infer {arguments} --out ranks.csv")).contains("3 ranks"));
        assert!(desk.read("alone.csv") == desk.read("ranks.csv"), "{arguments}");
    }
}

#[test]
fn failures_say_what_is_wrong() {
    let desk = desk();
    desk.write("seen.txt", "Smoker=no\nCough=loud\n");
    for (arguments, status, words) in [
        ("n.bif --observe Smoke=yes", 2, "no variable `Smoke`"),
        ("n.bif --evidence seen.txt", 1, "line 2: the variable `Cough` has no state `loud`"),
        ("n.bif --observe Smoker=no --observe Cough==1+1", 1, "impossible"),
        ("n.bif --observe Smoker=no --observe Cough==1+1 --method edge --ranks 2", 1, "impossible"),
        ("g.csv --labels l.csv --observe 0=dog", 1, "no state for the variable `0`"),
        ("n.bif --method gibbs", 2, "node-queue"),
        ("n.bif --damping 1", 2, "--damping"),
        ("n.bif --labels l.csv", 2, "edge lists"),
        ("n.bif --out a.png", 2, ".MAR"),
        ("g.csv --labels l.csv --out l.csv", 2, "named twice"),
        ("g.csv --method exact --memory 1MB", 1, "raise --memory"),
        ("n.bif --device cuda:99", 1, ""),
    ] {
        desk.check(&format!("infer {arguments}"), status, &[words]);
    }
    let said = desk.check("infer g.csv --labels l.csv --iterations 2 --json", 0, &["did not converge"]);
    assert!(said.contains("\"converged\":false"));
}

#[test]
fn a_chooser_can_be_measured_and_used() {
    let desk = desk();
    let found = desk.json("chooser --seconds 0.2 --out c.json --runs runs.csv");
    assert_eq!(desk.read("runs.csv").lines().count() as f64, 1.0 + number(&found["graphs"]));
    assert!(desk.json("infer g.csv --labels l.csv --chooser c.json")["converged"] == true);
    desk.model("l.csv --target label --trees 1");
    desk.check("infer g.csv --labels l.csv --chooser model.json", 1, &["another kind of model"]);
}

#[test]
fn the_library_changes_evidence_and_continues() {
    let (desk, runner) = (desk(), Runner::new().threads(2));
    let mut graph =
        runner.read_graph(&GraphFiles::new(desk.path("g.csv")).labels(desk.path("l.csv")).coupling(0.3)).unwrap();
    let infer = Infer::new().method(Method::NodeQueue).warm_start(true);
    runner.infer(&mut graph, &infer).unwrap();
    graph.observe_named("10", "eel").unwrap();
    let warm = runner.infer(&mut graph, &infer).unwrap();
    graph.reset_messages();
    let cold = runner.infer(&mut graph, &infer).unwrap();
    assert!(warm.marginal(10) == Some(&[0.0, 0.0, 1.0]) && warm.updates() < cold.updates());
    (0..3000).for_each(|node| assert_close(warm.marginal(node).unwrap(), cold.marginal(node).unwrap(), 1e-5));

    let mut pair = Graph::from_edges(2, &[1.0, 2.0, 1.0, 1.0], &[[0, 1]], &[1.0, 3.0, 2.0, 1.0]).unwrap();
    assert_eq!(runner.infer(&mut pair, &Infer::new().task(Task::Map)).unwrap().assignment(), Some(&[1, 0][..]));
    assert!(pair.observe(2, 0).is_err() && pair.observe(0, 2).is_err() && pair.observe_soft(0, &[1.0]).is_err());
}

/// Each problem's mean absolute error, with the command's JSON.
fn solve_uai(folder: &std::path::Path, name: &str, flags: &str) -> (f64, serde_json::Value) {
    let (desk, path) = (Desk::new(), folder.join(format!("{name}.uai")).display().to_string());
    let found = desk.json(&format!("infer \"{path}\" --evidence \"{path}.evid\" --out a.MAR {flags}"));
    let exact = marginals(&std::fs::read_to_string(format!("{path}.MAR")).unwrap());
    let apart = |(own, exact): (Vec<f64>, Vec<f64>)| mean(own.iter().zip(exact).map(|(a, b)| (a - b).abs()));
    (mean(marginals(&desk.read("a.MAR")).into_iter().zip(exact).map(apart)), found)
}

#[test]
fn elimination_matches_the_uai_competitions_answers() {
    let Some(folder) = shared("uai") else { return };
    for (name, log10_z) in [
        ("Alchemy_11", 606.279199),
        ("CSP_12", 16.453572),
        ("Grids_12", 303.085957),
        ("Pedigree_11", -17.215494),
        ("Promedus_30", -22.100515),
    ] {
        let (error, found) = solve_uai(&folder, name, "");
        assert!(
            found["method"] == "exact" && error < 1e-6 && (number(&found["log10_z"]) - log10_z).abs() < 1e-5,
            "{name}"
        );
    }
}

#[test]
fn loopy_methods_do_as_well_as_libdai() {
    let Some(folder) = shared("uai") else { return };
    let peer = Sheet::of(&std::fs::read_to_string(folder.join("libdai.csv")).unwrap());
    let [errors, logs] = ["mean_abs_error", "bethe_log10Z"].map(|column| peer.numbers(column));
    let each =
        peer.0["problem"].iter().step_by(3).zip(errors.chunks(3).zip(logs.chunks(3))).map(|(name, (errors, logs))| {
            let agree = errors.iter().all(|own| (own - errors[0]).abs() < 1e-5);
            for method in METHODS[1..6].iter().filter(|_| agree) {
                let (error, found) = solve_uai(&folder, name, &format!("--method {method}"));
                assert!(
                    (error - errors[0]).abs() < 1e-3 && (number(&found["log10_z"]) - logs[0]).abs() < 1e-3,
                    "{name}, {method}"
                );
            }
            solve_uai(&folder, name, "--method loopy").0
        });
    assert!(mean(each) <= 0.1);
}

#[test]
fn real_files_are_read_as_their_makers_meant() {
    let (Some(folder), desk) = (shared(""), Desk::new()) else { return };
    let read = |line: &str| {
        desk.run(&format!(
            "infer {} --out a.MAR",
            line.replace('@', &format!("\"{}/", folder.display())).replace('$', "\"")
        ));
        marginals(&desk.read("a.MAR"))
    };
    assert_close(&read("@bif/dog.xml$").concat(), &read("@bif/dialects/dog.bif$").concat(), 1e-12);
    assert_close(&read("@bif/dog.xml$")[2], &[0.39583, 0.60417], 1e-9);
    assert_close(&read("@fg/alarm.fg$")[1], &[0.250751, 0.686809, 0.06244], 1e-6);
    let promedus = "@uai/Promedus_11.uai$ --evidence @uai/";
    assert_eq!(
        read(&format!("{promedus}Promedus_11.uai.evid$")),
        read(&format!("{promedus}variants/Promedus_11.uai.evid.samplecount$"))
    );
    for (line, variables, states) in [
        ("@uai/variants/pedigree1.uai$ --evidence @uai/variants/pedigree1.evid$", 334, 2),
        ("@bif/bf_1000_2000_1.xml$ --method node", 1000, 2),
        ("@graphs/credo/test_10_beliefs.edges.mtx$ --nodes @graphs/credo/test_10_beliefs.nodes.mtx$", 10, 10),
        ("@graphs/credo/10_20.bif.edges.mtx$ --nodes @graphs/credo/10_20.bif.nodes.mtx$", 10, 1),
        ("@graphs/credo/dog-edges.txt$ --nodes @graphs/credo/dog-nodes.txt$", 5, 2),
        ("@graphs/polblogs.edges.txt$ --labels @graphs/polblogs.labels.txt$", 1490, 2),
        ("@graphs/soc-Slashdot0902.txt.gz$ --observe 0=1", 82_168, 2),
    ] {
        let found = read(line);
        assert_eq!((found.len(), found[0].len()), (variables, states), "{line}");
    }
    desk.check(&format!("infer \"{}/bif/dialects/carpo.bif\"", folder.display()), 1, &["`N5` is a noisy-max node"]);
}

#[test]
fn queries_and_joint_tables_are_written_by_name() {
    let desk = desk();
    let found = desk.json("infer n.bif --query cough,smoker --joint --out j.csv");
    assert!(found["exact"] == true && (number(&found["marginals"]["Smoker"]["yes"]) - 0.25).abs() < 1e-12);
    assert_close(&Sheet::of(&desk.read("j.csv")).numbers("probability"), &[0.05, 0.6, 0.1, 0.15, 0.1, 0.0], 1e-12);
    desk.run("infer n.bif --query smoker --out q.csv");
    assert_eq!(Sheet::of(&desk.read("q.csv")).0["state"], ["yes", "no"]);
    desk.check("infer n.bif --joint", 2, &["--query"]);
    let many: Vec<String> = (0..70).map(|node| node.to_string()).collect();
    desk.check(&format!("infer g.csv --joint --query {}", many.join(",")), 2, &["name fewer"]);
}

#[test]
fn cases_mark_the_impossible_and_name_an_unknown_state() {
    let desk = desk();
    desk.write("c.csv", "id;COUGH;smoker\n07;<b>mild;\n08;=1+1;No\n09;None;\n");
    for method in ["auto", "node"] {
        let found = desk.json(&format!("infer n.bif --cases c.csv --query Smoker --method {method} --out a.csv"));
        let sheet = Sheet::of(&desk.read("a.csv"));
        assert!(found["impossible"] == 1 && sheet.0["id"] == ["07", "08", "09"] && sheet.0["Smoker=yes"][1].is_empty());
        assert_close(&[0, 2].map(|row| sheet.0["Smoker=yes"][row].parse().unwrap()), &[0.4, 0.05 / 0.65], 1e-12);
    }
    desk.check("infer n.bif --cases c.csv --device cuda:99", 1, &["cuda"]);
    desk.write("c.csv", "Cough\nnone\nloud\n");
    desk.check("infer n.bif --cases c.csv", 1, &["line 3", "no state `loud`"]);
}

#[test]
fn files_that_could_be_misread_are_refused() {
    let desk = Desk::new();
    desk.write("t.uai", "BAYES\n2\n2 2\n2\n1 0\n2 0 1\n2\n0.2 0.8\n4\n0.9 0.3 0.1 0.7\n");
    desk.check("infer t.uai", 1, &["factor 1", "does not add up to 1"]);
    desk.write("e.csv", "source,target,weight,year,month,day\n1,2,5,2020,3,4\n");
    desk.check("infer e.csv", 1, &["`year`", "matrix"]);
    desk.write("e.csv", "source,target,m00,m01,m10,m11\n1,2,5,1,1,1\n");
    assert_close(&[number(&desk.json("infer e.csv")["marginals"]["1"]["0"])], &[0.75], 1e-12);
}

#[test]
fn little_memory_gives_a_close_answer_that_is_marked() {
    let Some(folder) = shared("uai") else { return };
    let (error, found) = solve_uai(&folder, "Promedus_11", "--memory 1MB");
    assert!(error < 1e-6 && found["exact"] == true && found["method"] == "cutset");
    let (error, found) = solve_uai(&folder, "linkage_14", "--memory 1MB");
    assert!(error < 0.01 && found["exact"] == false && number(&found["exact_bytes"]) > 1e6);
}
