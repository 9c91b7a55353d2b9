//! The command under `mpirun`.

use std::process::{Command, Output, Stdio};

use crate::desk::{Desk, assert_close, csv, number};
use crate::shops::{self, FEATURES};

const LOOPBACK: &str = "--mca oob_tcp_if_include lo --mca btl_tcp_if_include lo";

/// Says that a test is skipped, or fails it in CI.
fn lacks(what: &str, is_present: bool) -> bool {
    if !is_present {
        assert!(std::env::var_os("CI").is_none(), "CI needs {what}");
        eprintln!("skipped: it needs {what}");
    }
    !is_present
}

fn succeeds(line: &str) -> bool {
    Command::new("sh").args(["-c", line]).output().is_ok_and(|output| output.status.success())
}

pub fn lacks_mpi() -> bool {
    lacks("`--features mpi` and Open MPI's mpirun", cfg!(feature = "mpi") && succeeds("mpirun --version"))
}

/// `line` is mpirun's, with `paceline` for the command.
fn mpirun(desk: &Desk, line: &str) -> Command {
    let words = desk.command(line);
    let mut command = Command::new("mpirun");
    // With the layer named, Open MPI does not spend a second looking for fast networks.
    command.args("--allow-run-as-root --oversubscribe --timeout 120 --mca pml ob1 --mca btl self,vader,tcp".split(' '));
    command.args(words.get_args().map(|word| if word == "paceline" { words.get_program() } else { word }));
    command.env("PACELINE_PROFILE", desk.path("profile.json")).current_dir(desk.path("")).stdin(Stdio::null());
    command
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn run(desk: &Desk, ranks: usize, line: &str) -> String {
    printed(mpirun(desk, &format!("{LOOPBACK} -n {ranks} paceline {line}")).output().unwrap())
}

#[track_caller]
fn model(desk: &Desk, ranks: usize, arguments: &str) -> String {
    run(desk, ranks, &format!("train {arguments} --out ranks.json"));
    desk.read("ranks.json")
}

/// The job must end with `status`, and one message that has each of `words`.
#[track_caller]
fn check_failure(desk: &Desk, line: &str, status: i32, words: &[&str]) {
    let output = mpirun(desk, &format!("{LOOPBACK} {line}")).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    let messages: Vec<&str> = said.lines().filter(|line| line.starts_with("error: ")).collect();
    assert!(output.status.code() == Some(status) && messages.len() == 1, "{line}\n{}\n{said}", output.status);
    assert!(words.iter().all(|word| messages[0].contains(word)), "{line}\n{said}");
    assert!(!desk.path("ranks.json").exists());
}

/// Sorted by its label, with a category that only the last rows have.
fn sorted_desk() -> Desk {
    Desk::with(csv("x,kind,y", 900, |row| {
        let kind = if row >= 880 { "rare" } else { ["a", "b", "c"][row as usize % 3] };
        format!("{},{kind},{}", (row * 37 % 101 + row / 9) as f64 / 8.0, ["no", "maybe", "yes"][row as usize / 300])
    }))
}

#[test]
fn queries_and_intervals_have_the_local_bytes() {
    if lacks_mpi() {
        return;
    }
    let desk = shops::desk(900);
    for options in ["--target w --loss rank --group q --derive q=id%41 --holdout 0.2", "--target y --interval 0.9"] {
        let arguments = format!("data.csv {FEATURES} {options} --trees 3");
        assert!(model(&desk, 2, &arguments) == desk.model(&arguments), "{options}");
    }
}

#[test]
fn trees_have_the_local_bytes_on_any_ranks() {
    if lacks_mpi() {
        return;
    }
    let (shops, sorted) = (shops::desk(4000), sorted_desk());
    // The filter leaves the last ranks no rows, and the others uneven shares.
    let uneven = format!(r#"parts {FEATURES} --where "id < 1500" --weight w --row-sample 0.6 --trees 4"#);
    for (desk, arguments) in [
        (&shops, format!("{uneven} --target y --loss quantile --holdout 0.2")),
        (&shops, format!("{uneven} --target busy --leaves 9 --metric auc --patience 2")),
        (&shops, format!("parts {FEATURES} --target y --learner forest --trees 3")),
        (&sorted, "data.csv --target y --trees 3".to_owned()),
    ] {
        let expected = desk.model(&arguments);
        for ranks in [1, 2, 3, 5] {
            assert!(model(desk, ranks, &arguments) == expected, "{ranks} ranks, {arguments}");
        }
    }
    let few = Desk::with("x,y\n1,0\n2,0\n3,100\n");
    let arguments = "data.csv --target y --loss squared --trees 2 --min-leaf-rows 1";
    assert!(model(&few, 5, arguments) == few.model(arguments));
}

#[test]
fn linear_models_agree_with_the_local_ones() {
    if lacks_mpi() {
        return;
    }
    let desk = shops::desk(2000);
    let terms = |file: &str| {
        let found = desk.json(&format!("explain {file}"));
        found["coefficients"].as_object().unwrap().values().chain([&found["intercept"]]).map(number).collect::<Vec<_>>()
    };
    for learner in ["--target y --learner elastic-net", "--target busy --learner descent --l2 0.01 --epochs 30"] {
        let arguments = format!(r#"parts {FEATURES} --where "id < 1100" {learner}"#);
        desk.model(&arguments);
        for ranks in [2, 3, 5] {
            model(&desk, ranks, &arguments);
            assert_close(&terms("ranks.json"), &terms("model.json"), 1e-6);
        }
    }
}

#[test]
fn predictions_and_metrics_are_the_local_ones_and_are_printed_once() {
    if lacks_mpi() {
        return;
    }
    let desk = shops::desk(3000);
    desk.model(&format!("data.csv {FEATURES} --target grade --trees 4"));
    for line in ["predict model.json parts --keep id,opened", "explain model.json parts", "explain model.json"] {
        assert!(run(&desk, 3, line) == desk.run(line), "{line}");
    }
    let measured: serde_json::Value =
        serde_json::from_str(&run(&desk, 3, "eval model.json parts --json --trace trace.json --report page.html"))
            .unwrap();
    assert_eq!(measured["metrics"], desk.json("eval model.json data.csv")["metrics"]);
    assert!(measured["ranks"] == 3 && number(&measured["communication"]["exchanging"]) > 0.0);
    assert!(desk.read("trace.json").contains(r#""rank":2"#) && desk.read("page.html").contains("<svg"));

    // The second rank's rows take several exchanges, each of several pieces.
    desk.write("long.csv", csv("x,note,y", 70_000, |row| format!("{row},n{row:0>300},{}", row % 10)));
    desk.model("long.csv --target y --features x --trees 2");
    run(&desk, 2, "predict model.json long.csv --keep x,note --out long.parquet");
    desk.run("predict model.json long.csv --keep x,note --out local.parquet");
    let read_back = |file: &str| desk.run(&format!("predict model.json {file} --keep x,note"));
    assert!(read_back("long.parquet") == read_back("local.parquet"));
}

#[test]
fn a_fault_on_one_rank_stops_all_with_its_message() {
    if lacks_mpi() {
        return;
    }
    let desk = Desk::with(csv("x,w,y", 90, |row| format!("{row},{},{row}", if row == 80 { -1 } else { 1 })));
    let train = "paceline train data.csv --target y --trees 2 --out ranks.json";
    check_failure(&desk, &format!("-n 3 {train} --weight w"), 1, &["rank 2: ", "line 82", "-1"]);
    check_failure(&desk, &format!("-n 3 {train} --weight v"), 2, &["`v`"]);
    check_failure(&desk, &format!("-n 2 {train} --ranks 2"), 2, &["launcher"]);
    check_failure(&desk, &format!("-n 2 {train} --depth 2 : -n 1 {train} --depth 3"), 2, &["rank 2", "--depth 3"]);
    check_failure(&desk, "-n 2 paceline train data.csv --target y --out absent/ranks.json", 1, &["absent"]);

    desk.write("short.parquet", "PAR1".repeat(200));
    desk.write("host/data.csv", csv("x,w,y", 91, |row| format!("{row},1,{row}")));
    let host = desk.path("host");
    check_failure(
        &desk,
        "-n 2 paceline train data.csv short.parquet --target y --out ranks.json",
        1,
        &["short.parquet"],
    );
    check_failure(
        &desk,
        &format!(r#"-n 1 {train} : -n 1 -wdir "{}" {train}"#, host.display()),
        1,
        &["rank 1", "same files"],
    );
    printed(
        mpirun(&desk, &format!("{LOOPBACK} -n 1 {train} --threads 1 : -n 1 {train} --threads=2")).output().unwrap(),
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_killed_rank_is_named_and_other_ranks_finish_with_the_same_bytes() {
    if lacks_mpi() {
        return;
    }
    let desk = shops::desk(3000);
    let arguments = format!("data.csv {FEATURES} --target y --depth 3 --learning-rate 0.01 --row-sample 0.7");
    let line =
        format!("{LOOPBACK} -n 3 paceline train {arguments} --trees 1000000 --checkpoint saved --out ranks.json");
    let mut job = mpirun(&desk, &line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();

    while !desk.path("saved").exists() {
        assert!(job.try_wait().unwrap().is_none(), "it ended without a checkpoint");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", job.id())).unwrap();
    let is_second = |child: &&str| {
        String::from_utf8_lossy(&std::fs::read(format!("/proc/{child}/environ")).unwrap())
            .contains("OMPI_COMM_WORLD_RANK=1\0")
    };
    assert!(succeeds(&format!("kill -9 {}", children.split_whitespace().find(is_second).unwrap())));
    let output = job.wait_with_output().unwrap();
    let said = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap()).concat();
    assert!(!output.status.success() && said.contains("rank 1") && said.contains("signal 9"), "{said}");

    let saved: serde_json::Value = serde_json::from_str(&desk.read("saved")).unwrap();
    let arguments = format!("{arguments} --trees {}", saved["curve"].as_array().unwrap().len() + 5);
    assert!(model(&desk, 2, &format!("{arguments} --checkpoint saved --resume")) == desk.model(&arguments));
}

/// Two hosts, each a network namespace, with one cable between them and no way out.
#[cfg(target_os = "linux")]
struct Hosts([String; 2]);

#[cfg(target_os = "linux")]
impl Drop for Hosts {
    fn drop(&mut self) {
        self.0.iter().for_each(|host| drop(Command::new("ip").args(["netns", "delete", host]).output()));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn ranks_on_two_hosts_give_the_local_model() {
    use std::os::unix::fs::PermissionsExt;

    let hosts = Hosts([1, 2].map(|host| format!("paceline-{}-{host}", std::process::id())));
    let [first, second] = &hosts.0;
    let cable = format!(
        "set -e; ip netns add {first}; ip netns add {second}
        ip link add cable netns {first} type veth peer name cable netns {second}
        ip -n {first} address add 192.0.2.1/24 dev cable; ip -n {second} address add 192.0.2.2/24 dev cable
        for host in {first} {second}; do ip -n $host link set cable up; ip -n $host link set lo up; done"
    );
    if lacks_mpi() || lacks("the right to make network namespaces, and iproute2", succeeds(&cable)) {
        return;
    }
    let desk = shops::desk(4000);
    // It stands in for ssh. Open MPI tells hosts apart by their names.
    let shell = format!("#!/bin/sh\nshift\nexec ip netns exec {second} unshare --uts sh -c \"hostname second; $*\"\n");
    desk.write("remote", shell);
    std::fs::set_permissions(desk.path("remote"), std::fs::Permissions::from_mode(0o755)).unwrap();
    let arguments = format!("parts {FEATURES} --target y --trees 6");
    let line = format!(
        r#"--mca plm_rsh_agent "{}" --mca oob_tcp_if_include cable --mca btl_tcp_if_include cable
        --host 192.0.2.1:1,192.0.2.2:2 -n 3 paceline train {arguments} --out ranks.json"#,
        desk.path("remote").display()
    );
    let inner = mpirun(&desk, &line);
    let mut outer = Command::new("ip");
    outer.args(["netns", "exec", first, "mpirun"]).args(inner.get_args()).current_dir(desk.path(""));
    assert!(printed(outer.output().unwrap()).contains("communication"));
    assert!(desk.read("ranks.json") == desk.model(&arguments));
    let sent = format!("ip netns exec {second} cat /sys/class/net/cable/statistics/tx_bytes");
    let sent: u64 = printed(Command::new("sh").args(["-c", &sent]).output().unwrap()).trim().parse().unwrap();
    assert!(sent > 200_000, "the histograms did not cross the cable: {sent} bytes");
}

#[test]
fn a_launcher_that_gives_only_a_rank_is_recognised() {
    if lacks_mpi() {
        return;
    }
    let (desk, job) = (shops::desk(300), format!("train data.csv {FEATURES} --target y --trees 2 --out m --json"));
    let bare = "env -u OMPI_COMM_WORLD_SIZE -u OMPI_COMM_WORLD_RANK";
    let found = printed(mpirun(&desk, &format!("{LOOPBACK} -n 2 {bare} paceline {job}")).output().unwrap());
    assert_eq!(serde_json::from_str::<serde_json::Value>(&found).unwrap()["ranks"], 2);
}

#[test]
fn commands_that_share_no_work_run_without_the_other_ranks() {
    let desk = Desk::with("workers,seconds\n1,4\n2,2\n");
    let run = |line: &str, rank: &str| {
        printed(desk.command(line).envs([("SLURM_STEP_NUM_TASKS", "4"), ("SLURM_PROCID", rank)]).output().unwrap())
    };
    assert!(run("--version", "0").starts_with("paceline") && run("train --help", "0").contains("--target"));
    assert!(run("scale --from data.csv", "0").contains("speed-up") && run("scale --from data.csv", "2").is_empty());
}
