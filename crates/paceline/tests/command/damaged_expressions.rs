//! A model file carries expressions, so they too may be anything. Each must be refused or work, and never panic or hang.

use paceline::{Data, Model, Runner, Train};
use paceline_runtime::random::Stream;

use crate::damage::survives;
use crate::desk::Desk;
use crate::mutants::fuzz_with;

const ROWS: &str = "n,m,s,t,d,b,y\n\
    7,2,Abc,2024-03-31 23:30:15,2024-02-29,true,1\n\
    -1.5,0,İß_ é🚕,1969-12-31 12:00:00,0001-01-01,false,2\n\
    1e308,-9223372036854775808,9223372036854775807,9999-12-31 23:59:59,9999-12-31,true,4\n\
    ,,,,,,3\n";

/// Each `@` is an operand.
const FORMS: &str = "@ + @; @ - @; @ * @; @ % @; - @; NOT @; @ <= @; @ || @; @ AND @; @ IN (@, @); @ BETWEEN @ AND @; \
    @ IS NOT DISTINCT FROM @; @ IS NOT TRUE; @ LIKE @; @ ILIKE @ ESCAPE @; CASE WHEN @ THEN @ ELSE @ END; \
    CASE @ WHEN @ THEN @ END; if(@, @, @); coalesce(@, @); greatest(@, @); nullif(@, @); round(@, @); log(@, @); \
    floor(@); ceil(@); upper(@); length(@); concat(@, @); trim(@, @); trim(LEADING @ FROM @); substr(@, @, @); \
    substring(@ FROM @ FOR @); right(@, @); replace(@, @, @); split_part(@, @, @); position(@ IN @); week(@); epoch(@); \
    EXTRACT(year FROM @); date_part(@, @); date_trunc('week', @); date_trunc(@, @); to_timestamp(@); date(@); \
    strptime(@, @); @ + INTERVAL @ DAY; CAST(@ AS TEXT); CAST(@ AS DATE); TRY_CAST(@ AS TIMESTAMP); @::INT; @::BOOLEAN; \
    CAST(to_timestamp(@) AS TEXT); convert(@, INT); overlay(@ PLACING @ FROM @); ARRAY[@]; (SELECT @); (@, @)";

const OPERANDS: &str = "n; m; s; t; d; b; n; m; s; t; NULL; TRUE; 0; 1; -1; 2.5; 1e308; 1e999; 8.9e12; -8.9e12; 1e19; ''; 'é'; \
    '%_'; '%s'; '%Y-%m-%d %H:%M:%S%z'; '%'; 'year'; '2024-01-01'; '-262144-01-01'; '1e30'";

fn expression(seed: Stream) -> Vec<u8> {
    fn grow(pick: &mut impl FnMut(usize) -> usize, depth: u32) -> String {
        let choices: Vec<&str> = if depth == 0 { OPERANDS } else { FORMS }.split("; ").collect();
        let form = choices[pick(choices.len())];
        let mut operand = || match pick(depth as usize) {
            0 => grow(pick, 0),
            below => format!("({})", grow(pick, below as u32)),
        };
        form.chars().map(|c| if c == '@' { operand() } else { c.into() }).collect()
    }
    let mut draws = 0..;
    let mut pick = |bound: usize| seed.below(draws.next().unwrap(), bound as u64) as usize;
    let depth = 1 + pick(3) as u32;
    let mut text: Vec<char> = grow(&mut pick, depth).chars().collect();
    let (at, other) = (pick(text.len()), pick(text.len()));
    match pick(12) {
        0 => text.truncate(at),
        1 => text.swap(at, other),
        2 => text.insert(at, ['(', ')', '\'', '"', '\\', '\0', 'é', '.', ':', '$'][pick(10)]),
        _ => {}
    }
    String::from_iter(text).into_bytes()
}

#[test]
fn random_expressions() {
    let desk = Desk::with(ROWS);
    let (data, runner) = (Data::files([desk.path("data.csv")]).unwrap(), Runner::new().threads(1));
    fuzz_with(expression, 1000, |bytes| {
        let derived = format!("v = {}", String::from_utf8_lossy(bytes));
        let train = Train::new(&data, "y").derive(derived).features(["v"]).trees(1).min_leaf_rows(1);
        let Ok(trained) = runner.train(&train) else { return false };
        let loaded = Model::from_bytes(&trained.model.to_bytes()).unwrap();
        runner.predict_to_file(&loaded, &data, desk.path("out.csv"), &["v"]).unwrap();
        true
    });
}

/// A parser that tries one reading and then another can take twice as long for each level.
#[test]
fn every_form_nested_deeply_around_a_mistake() {
    let desk = Desk::with(ROWS);
    for form in FORMS.split("; ").filter(|form| !form.starts_with('@')) {
        let (before, after) = form.split_once('@').unwrap();
        let [before, after] = [before, &after.replace('@', "n")].map(|part| part.repeat(40));
        for nested in [format!("{before}n +"), format!("{before}n + ){after}"), format!("{before}n, n, n, n{after}")] {
            survives(&desk, &format!(r#"train data.csv --target y --trees 1 --where "{nested}" --out m"#));
        }
    }
}

#[test]
fn depth_is_limited_whatever_form_lies_at_the_limit() {
    let desk = Desk::with(ROWS);
    let chain = format!("EXTRACT(EPOCH FROM n{}){}", " + 1".repeat(1500), " + 1".repeat(256));
    desk.check(&format!(r#"train data.csv --target y --derive "v = {chain}" --out m"#), 2, &["nested too deeply"]);
}
