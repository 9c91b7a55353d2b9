//! Expressions against results worked out from SQL's rules.

use paceline_table::{Recipe, RecipeOptions, Result, ScanOptions, Table, check_predicate};

use crate::harness::*;

const ROWS: &str = "n,m,the text,t,d,user,a.b\n\
    7,2,Abc,2024-03-31 23:30:15,2024-02-29,true,1\n\
    -1.5,0,a_c é,1969-12-31 12:00:00,2023-01-01,false,2\n\
    ,1,,,,,3\n";

fn evaluate(table: &Table, expression: &str) -> Result<String> {
    let derive = names(&["one = 1", "\"twice n\" = n * 2", &format!("v = {expression}")]);
    let options = RecipeOptions { derive, features: Some(names(&["v"])), ..target("one") };
    Ok(fit(table, &options)?.features[0].join(" "))
}

#[test]
fn values_are_as_in_sql() {
    let cases = [
        ("n / m", "3.5 null null"),
        ("-n + m * 2 % 3", "-6 1.5 null"),
        ("\"Twice N\" + a.b", "15 -1 null"),
        ("n > 0 OR m = 1", "1 0 1"),
        ("n > 0 AND m = 2", "1 0 0"),
        ("NOT (n <> 7 AND m <= 1)", "1 0 null"),
        ("(n > 0) IS NOT TRUE", "0 1 1"),
        ("user IS FALSE", "0 1 0"),
        ("n IS NULL", "0 0 1"),
        ("n IS DISTINCT FROM 7", "0 1 1"),
        ("n NOT BETWEEN -1.5 AND m", "1 0 null"),
        ("n IN (1, -1.5)", "0 1 null"),
        ("m NOT IN (2, NULL)", "0 null null"),
        ("m IN ('2', a.b - 2)", "1 1 1"),
        ("\"the text\" IN ('Abc', 'x')", "1 0 null"),
        ("\"the text\" > 'B'", "0 1 null"),
        ("\"the text\" LIKE '_b%'", "1 0 null"),
        ("\"the text\" ILIKE 'a%c%'", "1 1 null"),
        ("\"the text\" LIKE 'a!_%_' ESCAPE '!'", "0 1 null"),
        ("\"the text\" LIKE 'Ab%bc'", "0 0 null"),
        ("CASE WHEN n > 0 THEN 'up' WHEN n < 0 THEN 'down' END", "'up' 'down' null"),
        ("CASE m WHEN 0 THEN user WHEN 1 THEN NULL ELSE 5 END", "5 0 null"),
        ("coalesce(n, m)", "7 -1.5 1"),
        ("nullif(m, 0)", "2 null 1"),
        ("greatest(n, m, 0.5) - least(n, m)", "5 2 0"),
        ("CAST(n AS INTEGER)", "7 -1 null"),
        ("n::text || '/' || m", "'7/2' '-1.5/0' null"),
        ("concat(upper(\"the text\"), m)", "'ABC2' 'A_C É0' '1'"),
        ("length(\"the text\") + position('c' IN \"the text\")", "6 8 null"),
        ("substring(\"the text\" FROM 2 FOR 2) || right(\"the text\", 1)", "'bcc' '_cé' null"),
        ("split_part(trim(LEADING 'a' FROM \"the text\"), ' ', 1)", "'Abc' '_c' null"),
        ("round(n) + floor(n) + ceil(n) + abs(n)", "28 -3.5 null"),
        ("round(sqrt(n), 2)", "2.65 null null"),
        ("ln(m)", "0.6931471805599453 -inf 0"),
        ("pow(n, 0) + log(2, 8)", "4 4 null"),
        ("t - d", "2763015 -1672574400 null"),
        ("EXTRACT(EPOCH FROM t - '2024-03-31')", "84615 -1711886400 null"),
        ("t >= '2024-03-31 23:30:15'", "1 0 null"),
        ("d BETWEEN DATE '2023-01-01' AND TIMESTAMP '2024-02-28 23:59:59'", "0 1 null"),
        ("hour(t) * 10000 + minute(t) * 100 + second(t)", "233015 120000 null"),
        ("EXTRACT(DOW FROM t) * 10 + isodow(t)", "7 33 null"),
        ("dayofyear(d) * 100 + week(d)", "6009 152 null"),
        ("CAST(t + INTERVAL '1 hour' AS TEXT)", "'2024-04-01 00:30:15' '1969-12-31 13:00:00' null"),
        ("CAST(date_trunc('quarter', t) AS TEXT)", "'2024-01-01' '1969-10-01' null"),
        ("date_diff('day', d, t) * 100 + date_diff('month', d, t)", "3101 -1936537 null"),
        ("hour(to_timestamp(n) AT TIME ZONE 'Asia/Tokyo')", "9 8 null"),
        ("hour(strptime('2024-01-02T03:04:05+09:00', '%+'))", "3 3 3"),
        ("t - date(t)", "84615 43200 null"),
        ("year(to_timestamp(n))", "1970 1969 null"),
    ];
    let folder = Folder::new();
    let table = folder.csv(ROWS).unwrap();
    for (expression, expected) in cases {
        assert_eq!(evaluate(&table, expression).unwrap(), expected, "{expression}");
    }
}

#[test]
fn mistakes_are_named() {
    let cases = [
        ("n +", "Expected"),
        ("n m", "`m` follows a complete expression"),
        ("n > 1) OR (1 = 1", "`)` follows"),
        ("n -- half", "comments"),
        ("usr", "did you mean `user`?"),
        ("\"the text\" = \"Zzz\"", "single quotes"),
        ("sqr(n)", "did you mean `sqrt`?"),
        ("sqrt(n, m)", "takes one number"),
        ("n ^ 2", "pow(x, y)"),
        ("t > 5", "a number stands where a timestamp is needed"),
        ("d + 7", "INTERVAL"),
        ("d - d > 30", "date_diff('day', d, e)"),
        ("t + t", "a timestamp stands where a number is needed"),
        ("t > '01/02/2024'", "YYYY-MM-DD"),
        ("n AND user", "compare it with something"),
        ("t + INTERVAL '1 month'", "not supported"),
        ("(SELECT 1)", "not supported"),
    ];
    let folder = Folder::new();
    let table = folder.csv(ROWS).unwrap();
    for (expression, cause) in cases {
        assert_refused(evaluate(&table, expression), &[cause]);
    }
}

#[test]
fn size_is_limited_without_exhausting_the_stack() {
    let folder = Folder::new();
    let table = folder.csv(ROWS).unwrap();
    assert_eq!(evaluate(&table, &format!("m{}", " + 1".repeat(250))).unwrap(), "252 250 251");
    assert_eq!(evaluate(&table, &format!("{}m{}", "abs(".repeat(60), ")".repeat(60))).unwrap(), "2 0 1");
    assert_eq!(evaluate(&table, &format!("m IN ({}0)", "2, ".repeat(50_000))).unwrap(), "1 1 0");
    for step in ["(", "NOT ", "- ", "1 + ", "abs(", "CASE WHEN user THEN "] {
        for count in [600, 100_000] {
            assert!(check_predicate(&format!("{}1", step.repeat(count))).is_err(), "{step}");
        }
    }
    assert_refused(check_predicate(&format!("ARRAY[1{}]", " + 1".repeat(1900))), &["not supported"]);
    let doubling = format!("{}\"the text\"{}", "replace(".repeat(40), ", 'c', 'cc')".repeat(40));
    assert_refused(evaluate(&table, &doubling), &["longer than"]);
}

#[test]
fn a_filter_and_its_complement_divide_the_rows() {
    let folder = Folder::new();
    let table = folder.csv(ROWS).unwrap();
    let options = RecipeOptions { derive: names(&["half = n / 2"]), features: Some(names(&["t"])), ..target("a.b") };
    let recipe = Recipe::plan(&table, &options).unwrap();
    let targets = |options: ScanOptions| scan(&table, &recipe, options, 1).map(|rows| rows.target);
    assert_eq!(targets(filtered("(m >= 0) AND (half > 1)")).unwrap(), ["1"]);
    assert_eq!(targets(filtered("(m >= 0) AND ((half > 1) IS NOT TRUE)")).unwrap(), ["2", "3"]);
    assert_refused(targets(filtered("m")), &["true or false"]);
}

#[test]
fn random_expressions_never_panic() {
    fn grow(draw: &mut impl FnMut(u64) -> u64, depth: u32) -> String {
        let leaves = ["n", "m", "t", "d", "user", "\"the text\"", "NULL", "1e308", "-3", "'x'", "'2024-01-01'", "TRUE"];
        let forms = [
            "(@ + @)",
            "(@ - @)",
            "(@ / @)",
            "(@ < @)",
            "(@ || @)",
            "(@ OR @)",
            "(@ IN (@, @))",
            "(@ IS NULL)",
            "-(@)",
            "(@ BETWEEN @ AND @)",
            "(@ IS DISTINCT FROM @)",
            "coalesce(@, @)",
            "least(@, @)",
            "nullif(@, @)",
            "week(@)",
            "if(@, @, @)",
            "CASE @ WHEN @ THEN @ END",
            "round(@, @)",
            "epoch(@)",
            "to_timestamp(@)",
            "substr(@, 2)",
            "date_trunc('week', @)",
            "TRY_CAST(@ AS DATE)",
            "CAST(@ AS TEXT)",
            "CAST(@ AS INT)",
            "CAST(@ AS BOOLEAN)",
        ];
        if depth == 0 || draw(4) == 0 {
            return leaves[draw(leaves.len() as u64) as usize].into();
        }
        let form = forms[draw(forms.len() as u64) as usize];
        form.chars().map(|c| if c == '@' { grow(draw, depth - 1) } else { c.into() }).collect()
    }
    let (folder, mut draw) = (Folder::new(), draws(4));
    let table = folder.csv(ROWS).unwrap();
    let accepted = (0..600).filter(|_| evaluate(&table, &grow(&mut draw, 2)).is_ok()).count();
    assert!(accepted > 120, "{accepted}");
}
