//! Writing results.

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampMicrosecondType};
use paceline_table::{
    Kept, MISSING_CODE, Output, OutputColumn, OutputKind, Purpose, Recipe, RecipeOptions, Scan, ScanOptions,
    write_table,
};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::harness::*;

const INPUT: &str = "id,zip,at,local,note,x\n\
    9007199254740993,00123,2024-01-02 03:04:05,2024-01-02T03:04+01:00,NA,1\n\
    ,4,,,\"a,\"\"b\",2\n";

fn write_predictions(folder: &Folder, path: &Path) {
    let table = folder.csv(INPUT).unwrap();
    let recipe = Recipe::plan(&table, &RecipeOptions { features: Some(names(&["x"])), ..every_column() }).unwrap();
    let keep = names(&["ID", "zip", "at", "local", "note"]);
    let scan = Scan::new(&table, &recipe, ScanOptions { purpose: Purpose::Predict, keep, filter: None }).unwrap();
    let mut output = Output::create(Some(path), &[("p".into(), OutputKind::Number)], scan.kept_columns()).unwrap();
    for (rank, prediction) in [0.1 + 0.2, -1e-300].into_iter().enumerate() {
        let mut write = |batch: paceline_table::Batch| {
            let chunk = output.encoder().encode(vec![OutputColumn::Numbers(vec![prediction])], batch.kept);
            output.write(chunk.unwrap()).unwrap();
            ControlFlow::Continue(())
        };
        scan.read(&table.parts(rank, 2)[0], &mut write).unwrap();
    }
    output.finish().unwrap();
}

#[test]
fn kept_columns_and_results_arrive_unharmed() {
    let folder = Folder::new();
    let expected = "id,zip,at,local,note,p\n\
        9007199254740993,00123,2024-01-02 03:04:05,2024-01-02T03:04+01:00,NA,0.30000000000000004\n\
        ,4,,,\"a,\"\"b\",-1e-300\n";
    for name in ["out.csv", "out.csv.gz"] {
        write_predictions(&folder, &folder.path(name));
        assert_eq!(paceline_files::read_text(&folder.path(name)).unwrap(), expected);
    }
    assert_ne!(fs::read(folder.path("out.csv.gz")).unwrap(), expected.as_bytes());

    write_predictions(&folder, &folder.path("out.parquet"));
    let mut reader = ParquetRecordBatchReader::try_new(File::open(folder.path("out.parquet")).unwrap(), 9).unwrap();
    let batch = reader.next().unwrap().unwrap();
    assert!(batch["id"].as_primitive::<Int64Type>().iter().eq([Some(9007199254740993), None]));
    assert!(batch["zip"].as_string::<i32>().iter().eq([Some("00123"), Some("4")]));
    assert!(batch["at"].as_primitive::<TimestampMicrosecondType>().iter().eq([Some(1_704_164_645_000_000), None]));
    assert_eq!(batch["p"].as_primitive::<Float64Type>().values()[..], [0.1 + 0.2, -1e-300]);
}

#[test]
fn text_stays_text_in_a_spreadsheet() {
    let folder = Folder::new();
    let values = names(&["=1+1", "-1", "+2.5", "-2+3", "@a", " =b", "-", "x;=y", "<=50K", "-1,5", "-inf", "x|=y"]);
    let codes = (0..values.len() as u32).chain([MISSING_CODE]).collect();
    write_table(&folder.path("o.csv"), vec![("=name".into(), OutputColumn::Labels { codes, values: values.into() })])
        .unwrap();
    let expected = "'=name\n'=1+1\n-1\n+2.5\n'-2+3\n'@a\n' =b\n-\n\"x;=y\"\n<=50K\n\"-1,5\"\n'-inf\n\"x|=y\"\n\"\"\n";
    assert_eq!(fs::read_to_string(folder.path("o.csv")).unwrap(), expected);
}

#[test]
fn nothing_is_replaced_before_the_end() {
    let (folder, columns) = (Folder::new(), [("p".to_string(), OutputKind::Number)]);
    for path in [folder.text("o.csv", "old"), folder.text("o.parquet", "old")] {
        let mut output = Output::create(Some(&path), &columns, &[]).unwrap();
        output
            .write(output.encoder().encode(vec![OutputColumn::Numbers(vec![1.0])], Kept::default()).unwrap())
            .unwrap();
        assert_refused(output.encoder().encode(vec![OutputColumn::Integers(vec![])], Kept::default()), &["differ"]);
        drop(output);
        assert_eq!(fs::read(path).unwrap(), b"old");
    }
    assert_eq!(folder.path("o.csv").parent().unwrap().read_dir().unwrap().count(), 2);
    assert_refused(Output::create(Some(&folder.path("o.xlsx")), &columns, &[]), &["end its name with .csv"]);
    assert_refused(Output::create(None, &columns, &columns), &["two columns named `p`"]);
}
