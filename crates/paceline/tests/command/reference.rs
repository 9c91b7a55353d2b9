//! The table of options in `docs/commands.md` comes from their declarations.

use paceline_jobs::options::{DECLARATIONS, Declaration, Shape};

use crate::desk::repository;

const HEAD: &str = "| Option | Learners | Meaning |\n|---|---|---|\n";

fn row(declared: &Declaration) -> String {
    let learners: Vec<String> = declared.learners.iter().map(ToString::to_string).collect();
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
    let expected = format!("{before}{HEAD}{}{after}", DECLARATIONS.iter().map(row).collect::<String>());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, expected).unwrap();
    } else {
        assert!(page == expected, "run `UPDATE_DOCS=1 cargo test -p paceline --test command reference`");
    }
}
