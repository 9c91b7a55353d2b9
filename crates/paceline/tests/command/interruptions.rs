//! A kill, a full disk, a closed pipe or a second writer never costs a good file.
//!
//! A limit on the size of files stands in for the first two. It kills the command in the middle of the write that passes
//! it or, with that signal ignored, fails the write as a full disk does.
#![cfg(unix)]

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use crate::desk::{Desk, csv};
use crate::formats::text;
use crate::shops::{self, FEATURES};
use crate::tuning::bowl;

const KILLED: &str = "ulimit -c 0; ulimit -f 2";
const FULL: &str = "trap '' XFSZ; ulimit -f 2";

fn drafts(desk: &Desk) -> usize {
    let names = desk.path("").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with('.')).count()
}

/// Runs `line`, which must fail while it writes `name`, and leave that and the `others` as they were.
#[track_caller]
fn cut_short(desk: &Desk, line: &str, name: &str, others: &[&str]) {
    let contents = || others.iter().chain([&name]).map(|own| desk.read(own)).collect::<Vec<_>>();
    let (before, litter) = (contents(), drafts(desk));
    let full = desk.limited(FULL, line).output().unwrap();
    let said = String::from_utf8_lossy(&full.stderr);
    assert!(full.status.code() == Some(1) && said.contains("cannot write") && said.contains(name), "{line}: {said}");
    assert!(contents() == before && drafts(desk) == litter, "{line}");
    assert!(desk.limited(KILLED, line).output().unwrap().status.signal().is_some(), "{line}");
    assert!(contents() == before, "{line}");
}

#[test]
fn a_write_that_is_cut_short_leaves_the_old_file() {
    let desk = shops::desk(400);
    let train = format!("train data.csv {FEATURES} --target y --trees 5");
    desk.run(&format!("{train} --checkpoint saved.json --trace trace.json --out model.json"));
    desk.write("profile.json", text("profile-1.json"));
    desk.write("imb.txt", "# Benchmarking Allreduce\n# #processes = 2\n#bytes #repetitions t_min[usec] t_max[usec] t_avg[usec]\n8 1000 1 2 1.5\n");
    ["out.csv", "out.parquet", "page.html", "events.json"].iter().for_each(|name| desk.write(name, "older"));
    for (line, name) in [
        (format!("{train} --seed 1 --out model.json"), "model.json"),
        (format!("{train} --continue-from model.json --out model.json"), "model.json"),
        (format!("{train} --checkpoint saved.json --resume --out /dev/null"), "saved.json"),
        (format!("{train} --trace trace.json --out /dev/null"), "trace.json"),
        ("predict model.json data.csv --out out.csv".into(), "out.csv"),
        ("explain model.json data.csv --out out.parquet".into(), "out.parquet"),
        ("explain model.json --report page.html".into(), "page.html"),
        ("export trace.json --format perfetto --out events.json".into(), "events.json"),
        ("calibrate --imb imb.txt".into(), "profile.json"),
    ] {
        cut_short(&desk, &line, name, &[]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_behind_standard_output_is_an_error() {
    let desk = Desk::with(text("rows.csv"));
    desk.write("model.json", text("boost-1.json"));
    for line in ["predict model.json data.csv", "eval model.json data.csv --json", "completions bash"] {
        let full = std::fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
        let ended = desk.command(line).stdout(full).output().unwrap();
        let said = String::from_utf8_lossy(&ended.stderr);
        assert!(ended.status.code() == Some(1) && said.contains("cannot write"), "{line}: {said}");
    }
}

#[test]
fn an_export_is_not_replaced_without_its_dictionary() {
    let desk = Desk::with(csv("kind,y", 400, |row| format!("a rather long name {},{}", row % 100, row % 100 / 99)));
    desk.model("data.csv --target y --loss squared --trees 1 --leaves 2 --min-leaf-rows 1");
    desk.run("export model.json --format onnx --out m.onnx");
    assert!(desk.path("m.onnx").metadata().unwrap().len() < 1024, "only the dictionary should be over the limit");
    desk.write("m.onnx", "older");
    cut_short(&desk, "export model.json --format onnx --out m.onnx", "m.onnx.inputs.json", &["m.onnx"]);
}

#[test]
fn a_journal_keeps_its_whole_trials() {
    let (desk, line) = (bowl(), "tune --replay data.csv --minimize cost --budget 30 --strategy random --journal");
    desk.run(&format!("{line} unbroken"));
    for (limits, name) in [(FULL, "full"), (KILLED, "killed")] {
        assert!(!desk.limited(limits, &format!("{line} {name}")).output().unwrap().status.success());
        let kept = desk.read(name);
        assert!(desk.read("unbroken").starts_with(&kept) && (limits == KILLED || kept.ends_with('\n')));
        assert_eq!(desk.json(&format!("{line} {name}"))["resumed"], kept.matches('\n').count() - 1);
        assert_eq!(desk.read(name), desk.read("unbroken"));
    }
    // A torn last line makes it write the journal anew.
    desk.write("unbroken", desk.read("unbroken") + "{\"trial");
    cut_short(&desk, &format!("{line} unbroken"), "unbroken", &[]);
}

#[test]
fn a_journal_has_one_writer_and_a_killed_one_lets_go() {
    let desk = Desk::new();
    desk.write("space.toml", "[parameters]\nx = [1, 2]");
    desk.write("job.sh", "[ -e hurry ] || { echo > started; cat release; }; echo $1");
    assert!(
        Command::new("mkfifo").args(["started", "release"].map(|name| desk.path(name))).status().unwrap().success()
    );
    let line = "tune space.toml --maximize score --repeats 0 --journal journal -- sh job.sh {x}";
    let mut first = desk.command(line).spawn().unwrap();
    desk.read("started");
    desk.write("hurry", "");
    let (header, second) = (desk.read("journal"), desk.command(line).output().unwrap());
    first.kill().unwrap();
    first.wait().unwrap();
    let (after, third) = (desk.read("journal"), desk.command(line).output().unwrap());
    // The first search's trial has outlived it until now. Opening both ways does not wait for a reader.
    drop(std::fs::OpenOptions::new().read(true).write(true).open(desk.path("release")));
    assert!(second.status.code() == Some(2) && String::from_utf8_lossy(&second.stderr).contains("in use by another"));
    assert!(after == header && third.status.success() && desk.read("journal").lines().count() == 3);
}

#[test]
fn only_the_reader_of_standard_output_may_leave_quietly() {
    let desk = shops::desk(20_000);
    desk.model("data.csv --target y --features x --trees 1");
    for out in ["", "--out /dev/stdout"] {
        let line = format!("predict model.json data.csv {out}");
        let mut child = desk.command(&line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "prediction");
        let ended = child.wait_with_output().unwrap();
        assert!(ended.status.success() && ended.stderr.is_empty(), "{line}");
    }

    assert!(Command::new("mkfifo").arg(desk.path("pipe")).status().unwrap().success());
    let line = "train data.csv --target y --features x,z --learner forest --trees 1 --min-leaf-rows 1 --out pipe";
    let child = desk.command(line).stderr(Stdio::piped()).spawn().unwrap();
    std::fs::File::open(desk.path("pipe")).unwrap().read_exact(&mut [0]).unwrap();
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.code() == Some(1) && String::from_utf8_lossy(&ended.stderr).contains("cannot write pipe"));
}

#[test]
fn a_model_is_saved_although_nobody_reads_the_summary() {
    let (desk, (reader, writer)) = (Desk::with("x,y\n1,1\n2,\n3,4\n5,9\n"), std::io::pipe().unwrap());
    let expected = desk.model("data.csv --target y --trees 1");
    drop(reader);
    let mut command = desk.command("train data.csv --target y --trees 1 --out unread.json");
    assert!(command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().success());
    assert_eq!(desk.read("unread.json"), expected);
}
