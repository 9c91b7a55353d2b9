//! `paceline completions`.

use crate::desk::Desk;

#[test]
fn every_shell_gets_the_commands_and_options() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = Desk::new().run(&format!("completions {shell}"));
        assert!(["forecast", "min-leaf-rows", "learn-from"].iter().all(|word| script.contains(word)), "{shell}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn bash_completes_commands_options_and_values() {
    let desk = Desk::new();
    desk.write("script", desk.run("completions bash"));
    let offered = |typed: &str| {
        let ask = format!(
            r#"source ./script; COMP_WORDS=({typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _paceline paceline "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo -n "${{COMPREPLY[*]}}""#
        );
        let output = std::process::Command::new("bash").args(["-c", &ask]).current_dir(desk.path("")).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert_eq!(offered("paceline exp"), "explain export");
    assert_eq!(offered("paceline train --min-leaf-r"), "--min-leaf-rows");
    assert_eq!(offered("paceline forecast train --learner el"), "elastic-net");

    // The values that are listed by hand must be ones that the commands take.
    desk.write("edges.txt", "0 1\n");
    desk.write("table.csv", "a,cost\n1,2\n2,1\n");
    for call in
        ["infer edges.txt --method", "infer edges.txt --task", "tune --replay table.csv --minimize cost --strategy"]
    {
        let values = offered(&format!("paceline {call} ''"));
        assert!(values.contains(' '), "{call}");
        values.split(' ').for_each(|value| drop(desk.run(&format!("{call} {value}"))));
    }
}
