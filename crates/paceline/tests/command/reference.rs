//! The manual keeps step with the command. The table of training's options comes from their declarations.

use paceline::{Declaration, Declared, Shape, Train};

use crate::desk::{Desk, repository};

const HEAD: &str = "| Option | Learners | Meaning |\n|---|---|---|\n";

fn row(declared: &Declaration) -> String {
    let learners = declared.scope;
    let mut meaning = declared.help.to_owned();
    if !declared.choices.is_empty() {
        meaning += &format!(" One of `{}`.", declared.choices.join("`, `"));
    }
    if declared.shape == Shape::Repeated {
        meaning += " May be repeated.";
    }
    let usage = format!("--{} {}", declared.flag, declared.value_name);
    format!(
        "| `{}` | {} | {meaning} |\n",
        usage.trim_end(),
        if learners.is_empty() { "all".into() } else { learners.join(", ") }
    )
}

#[test]
fn the_table_of_options_is_in_step() {
    let path = repository().join("docs/commands.md");
    let page = std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let (before, rest) = page.split_once(HEAD).unwrap();
    let after: String = rest.split_inclusive('\n').skip_while(|line| line.starts_with('|')).collect();
    let expected = format!("{before}{HEAD}{}{after}", Train::OPTIONS.iter().map(row).collect::<String>());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, expected).unwrap();
    } else {
        assert!(page == expected, "run `UPDATE_DOCS=1 cargo test -p paceline --test command reference`");
    }
}

fn flags(text: &str) -> impl Iterator<Item = &str> {
    text.split(|own: char| !own.is_ascii_alphanumeric() && own != '-').filter(|word| word.starts_with("--"))
}

#[test]
fn every_command_and_flag_is_in_the_manual() {
    let pages = repository().join("docs").read_dir().unwrap();
    let manual: String = pages.map(|page| std::fs::read_to_string(page.unwrap().path()).unwrap()).collect();
    let (desk, documented) = (Desk::new(), Vec::from_iter(flags(&manual)));
    let overview = desk.run("--help");
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<&str> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(commands.contains(&"train") && commands.contains(&"tune"));
    for command in commands.into_iter().filter(|command| !["", "help"].contains(command)) {
        assert!(manual.contains(&format!("[`{command}")), "{command}");
        let help = desk.run(&format!("{command} --help"));
        let absent: Vec<&str> = flags(&help).filter(|flag| *flag != "--help" && !documented.contains(flag)).collect();
        assert!(absent.is_empty(), "{command} {absent:?}");
    }
}
