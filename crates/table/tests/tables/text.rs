//! Cells as people write them give the right value, or a message.

use paceline_table::{Recipe, RecipeOptions, Result};

use crate::harness::*;

/// A column `x` beside a counter, with tabs between them.
fn column(cells: &[&str], options: &RecipeOptions) -> Result<Rows> {
    let rows: String = cells.iter().enumerate().map(|(row, cell)| format!("{row}\t{cell}\n")).collect();
    fit(&Folder::new().csv(&format!("n\tx\n{rows}"))?, options)
}

#[test]
fn numbers_and_words_are_read() {
    let cases: [(&[&str], &str); 12] = [
        (&["1", "-2.5", "+3", "1e3", ".5", "5.", "inf"], "1 -2.5 3 1000 0.5 5 inf"),
        (&["1,5", "1.234,5", "1.234", "\u{2212}2", "1,5E2"], "1.5 1234.5 1234 -2 150"),
        (&["1,234.5", "1,234", "12,345,678"], "1234.5 1234 12345678"),
        (&["1 234", "1\u{202f}234,5", "1'000"], "1234 1234.5 1000"),
        (&["1.234", "5"], "1.234 5"),
        (&["1", "NA", "", "n/a", "NULL", "NaN", "-", "?", "None"], "1 null null null null null null null null"),
        (&["TRUE", "false", "NA"], "1 0 null"),
        (&["1:00:30", "00:00:01.5"], "3630 1.5"),
        (&["a", "None", "?", "NA", " b "], "'a' 'None' '?' null 'b'"),
        (&["1", "a", "b"], "'1' 'a' 'b'"),
        (&["1st", "2Story", "1.2.10"], "'1st' '2Story' '1.2.10'"),
        (&["", "NA"], "null null"),
    ];
    for (cells, expected) in cases {
        assert_eq!(column(cells, &every_column()).unwrap().joined("x"), expected);
    }
}

#[test]
fn dates_are_read() {
    let options = RecipeOptions { derive: names(&["one = 1", "s = epoch(x)"]), ..target("one") };
    // 2024-03-25 14:05:00 in UTC.
    let spellings = [
        "2024-03-25 14:05",
        "2024-03-25T14:05:00.000Z",
        "2024-03-25 19:35:00+05:30",
        "2024-03-25T10:05:00-0400",
        "2024/3/25 14:05:00 UTC",
        "03/25/2024 2:05:00 PM",
        "25/03/24 14:05",
        "25.03.2024 14:05",
        "25-Mar-2024 14:05",
        "March 25, 2024, 2:05 pm",
    ];
    for cell in spellings {
        assert_eq!(column(&[cell], &options).unwrap().joined("s"), "1711375500", "{cell}");
    }
    let months = |cells| column(cells, &every_column()).unwrap().joined("x_month");
    assert_eq!(months(&["01/02/2024", "13/02/2024", "NA"]), "2 2 null");
    assert_eq!(months(&["01/02/2024", "02/13/2024"]), "1 2");
}

#[test]
fn doubtful_cells_are_refused_only_when_used() {
    let cases: [(&[&str], &str); 11] = [
        (&["unknown", "1.5", "unknown", "unknown", "2"], "`unknown` stands among numbers"),
        (&["1", "2", "oops"], "line 4, column `x`: `oops` stands among numbers"),
        (&["1", "2", "TRUE"], "`TRUE` stands among numbers"),
        (&["$5", "$6"], "`$5` is not a plain number"),
        (&["5 kg", "6 kg"], "`5 kg` is not a plain number"),
        (&["1,234", "5"], "`1,234` may have a decimal mark or a thousands separator"),
        (&["1.5", "2,5"], "different decimal marks"),
        (&["01/02/2024", "03/04/2024"], "line 2, column `x`: `01/02/2024` may have the day or the month first"),
        (&["13/02/2024", "02/13/2024"], "different orders"),
        (&["2024-01-01", "2024-02-30", "2024-01-02"], "`2024-02-30` stands among dates"),
        (&["2024-01-01 10:00 EST"], "zone name"),
    ];
    for (cells, cause) in cases {
        assert_refused(column(cells, &every_column()), &[cause, "--drop x", "--categorical x"]);
        assert_eq!(column(cells, &RecipeOptions { drop: names(&["x"]), ..every_column() }).unwrap().names, ["n"]);
        assert!(column(cells, &RecipeOptions { categorical: names(&["x"]), ..every_column() }).is_ok());
    }
}

#[test]
fn expressions_rescue_doubtful_columns() {
    let rescued = |cells, expression: &str| {
        let derive = names(&["one = 1", &format!("v = {expression}")]);
        column(cells, &RecipeOptions { derive, drop: names(&["x"]), ..target("one") }).map(|rows| rows.joined("v"))
    };
    assert_eq!(rescued(&["1", "2", "oops"], "TRY_CAST(x AS DOUBLE)").unwrap(), "1 2 null");
    assert_refused(rescued(&["1", "2", "oops"], "CAST(x AS DOUBLE)"), &["line 4", "`oops`", "TRY_CAST"]);
    assert_eq!(rescued(&["$5", "$6.5"], "CAST(replace(x, '$', '') AS DOUBLE)").unwrap(), "5 6.5");
    assert_eq!(rescued(&["01/02/2024"], "month(strptime(x, '%d/%m/%Y'))").unwrap(), "2");
    assert_eq!(rescued(&["20180130"], "day(strptime(x, '%Y%m%d'))").unwrap(), "30");
}

#[test]
fn a_type_is_settled_from_the_whole_of_every_file() {
    let folder = Folder::new();
    let late = format!("x,y\n{}oops,2\n", "1000.25,2000.75\n".repeat(200_000));
    assert_refused(fit(&folder.csv(&late).unwrap(), &target("y")), &["line 200002", "`oops`"]);
    let changed = format!("x,y\n{}{}", "1,2\n".repeat(1000), "word,2\n".repeat(5000));
    assert_refused(fit(&folder.csv(&changed).unwrap(), &target("y")), &["line 1002", "`word`"]);
    let files = [folder.text("a.csv", "d,y\n01/02/2024,1\n"), folder.text("b.csv", "d,y\n13/02/2024,1\n")];
    assert_eq!(fit(&open(&files).unwrap(), &target("y")).unwrap().joined("d_month"), "2 2");
}

#[test]
fn other_columns_show_the_decimal_mark() {
    let x = |text| fit(&Folder::new().csv(text)?, &target("y")).map(|rows| rows.joined("x"));
    assert_eq!(x("x;y\n1.234;2,5\n").unwrap(), "1234");
    assert_eq!(x("x;y\n1,234;2,5\n").unwrap(), "1.234");
    assert_eq!(x("x;y\n1.234;2.5\n").unwrap(), "1.234");
    assert_eq!(x("x,y\n\"1,234\",2.5\n").unwrap(), "1234");
    assert_refused(x("x;y\n1.234;2\n"), &["`1.234` may have"]);
    assert_refused(x("x,y\na,1\nb,2\nTotal,3\n"), &["line 4", "`Total`"]);
}

#[test]
fn lines_inside_a_quoted_cell_are_not_rows() {
    let row = |row| format!("{row},\"{}\"\n", "7,seven\n".repeat(1000));
    let folder = Folder::new();
    let table = folder.csv(&format!("x,note\n{}", (0..400).map(row).collect::<String>())).unwrap();
    let recipe = Recipe::plan(&table, &RecipeOptions { drop: names(&["note"]), ..every_column() }).unwrap();
    let rows = scan(&table, &recipe, Default::default(), 7).unwrap();
    assert_eq!(rows.column("x"), (0..400).map(|row| row.to_string()).collect::<Vec<_>>());
}

#[test]
fn marked_numbers_have_one_spelling_and_codes_their_own() {
    let marked = |cells| column(cells, &RecipeOptions { categorical: names(&["X"]), ..every_column() }).unwrap();
    assert_eq!(
        marked(&["132", "132.0", "1.5", "9007199254740993"]).joined("x"),
        "'132' '132' '1.5' '9007199254740993'"
    );
    assert_eq!(marked(&["132", "0132", "+132", "1.50", "12E3"]).joined("x"), "'132' '0132' '+132' '1.50' '12E3'");
}

#[test]
fn any_text_is_a_table_or_one_line_of_error() {
    let pieces =
        [",", ",", ";", "\n", "\n", "\r", "\"", " ", "1", "2024", "-", "/", ".", ":", "é", "e", "Mar", "NA", "$"];
    let (folder, mut draw) = (Folder::new(), draws(3));
    for _ in 0..800 {
        let text: String = (0..draw(24)).map(|_| pieces[draw(pieces.len() as u64) as usize]).collect();
        let read = folder.csv(&format!("a\n{text}")).and_then(|table| fit(&table, &every_column()));
        assert!(read.err().is_none_or(|error| !error.to_string().contains('\n')), "{text:?}");
    }
}
