//! The same rows give the same values in every format and under every division.

use std::fmt::Write;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::types::Int16Type;
use arrow_array::*;
use chrono::{DateTime, Datelike, Timelike};
use paceline_table::{Column, OwnedColumn, Recipe, RecipeOptions, Scan, ScanOptions, Source, Table};
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::harness::*;

struct Trip {
    start: i64,
    zone: i64,
    miles: Option<f64>,
    city: Option<&'static str>,
    paid: bool,
    cents: i64,
}

fn trips(count: usize) -> Vec<Trip> {
    let mut draw = draws(1);
    let cities = [Some("Oslo"), Some("São Paulo"), Some("a \"b\",\nc"), None];
    let trip = |_| Trip {
        start: draw(2_000_000_000) as i64 - 100_000_000,
        zone: draw(300) as i64,
        miles: (draw(10) > 0).then(|| draw(1 << 30) as f64 / 7.0),
        city: cities[draw(4) as usize],
        paid: draw(2) == 1,
        cents: draw(10_000) as i64 - 500,
    };
    (0..count).map(trip).collect()
}

fn plain(trips: &[Trip]) -> RecordBatch {
    let columns: [(&str, ArrayRef); 6] = [
        ("start", Arc::new(TimestampMicrosecondArray::from_iter_values(trips.iter().map(|t| t.start * 1_000_000)))),
        ("zone", Arc::new(Int64Array::from_iter_values(trips.iter().map(|t| t.zone)))),
        ("miles", Arc::new(Float64Array::from_iter(trips.iter().map(|t| t.miles)))),
        ("city", Arc::new(StringArray::from_iter(trips.iter().map(|t| t.city)))),
        ("paid", Arc::new(BooleanArray::from_iter(trips.iter().map(|t| Some(t.paid))))),
        ("fare", Arc::new(Float64Array::from_iter_values(trips.iter().map(|t| t.cents as f64 / 100.0)))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn drifted(trips: &[Trip]) -> RecordBatch {
    let start = TimestampNanosecondArray::from_iter_values(trips.iter().map(|t| t.start * 1_000_000_000));
    let fare = Decimal128Array::from_iter_values(trips.iter().map(|t| t.cents.into()));
    let columns: [(&str, ArrayRef); 6] = [
        ("start", Arc::new(start.with_timezone("UTC"))),
        ("zone", Arc::new(Float32Array::from_iter_values(trips.iter().map(|t| t.zone as f32)))),
        ("miles", Arc::new(Float64Array::from_iter(trips.iter().map(|t| t.miles)))),
        ("city", Arc::new(trips.iter().map(|t| t.city).collect::<DictionaryArray<Int16Type>>())),
        ("paid", Arc::new(BooleanArray::from_iter(trips.iter().map(|t| Some(t.paid))))),
        ("fare", Arc::new(fare.with_precision_and_scale(9, 2).unwrap())),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn csv(header: &str, trips: &[Trip]) -> String {
    let mut text = format!("{header}\n");
    for t in trips {
        let start = DateTime::from_timestamp(t.start, 0).unwrap();
        let (half, hour) = (if start.hour12().0 { "PM" } else { "AM" }, start.hour12().1);
        let date = format!("{}/{}/{}", start.month(), start.day(), start.year());
        let miles = t.miles.map_or("NA".into(), |miles| miles.to_string());
        let city = t.city.unwrap_or("").replace('"', "\"\"");
        write!(text, "{date} {hour}:{:02}:{:02} {half},", start.minute(), start.second()).unwrap();
        writeln!(text, "{}.0,{miles},\"{city}\",{},{}", t.zone, t.paid, t.cents as f64 / 100.0).unwrap();
    }
    text
}

#[test]
fn formats_and_divisions_agree() {
    let (folder, trips) = (Folder::new(), trips(40_000));
    let (batch, header) = (drifted(&trips), "start,zone,miles,city,paid,fare");
    let slices = vec![batch.slice(0, 3), batch.slice(3, 0), batch.slice(3, 39_997)];
    let stream = RecordBatchIterator::new(slices.clone().into_iter().map(Ok), batch.schema());
    let small_groups = WriterProperties::builder().set_max_row_group_row_count(Some(999)).build();
    folder.parquet("cut/a.parquet", &plain(&trips[..7]), None);
    folder.text("cut/b.csv", csv(" START,Zone,miles ,CITY,paid,Fare", &trips[7..20_000]));
    folder.parquet("cut/c.parquet", &drifted(&trips[20_000..]), Some(small_groups));
    let tables = [
        open(&[folder.parquet("one.parquet", &plain(&trips), None)]).unwrap(),
        open(&[folder.text("one.csv", csv(header, &trips))]).unwrap(),
        open(&[folder.path("cut")]).unwrap(),
        Table::open(&Source::arrow(batch.schema(), slices).unwrap()).unwrap(),
        Table::open(&Source::arrow_stream(FFI_ArrowArrayStream::new(Box::new(stream))).unwrap()).unwrap(),
    ];
    let options =
        RecipeOptions { categorical: names(&["zone"]), derive: names(&["far = miles > 1e7"]), ..target("fare") };
    let read = |table: &Table, ranks| {
        let recipe = Recipe::plan(table, &options).unwrap();
        let stored = serde_json::to_string(&recipe.to_stored()).unwrap();
        let loaded = Recipe::from_stored(serde_json::from_str(&stored).unwrap()).unwrap();
        // The recipes differ only in what they remember of how the times were written.
        let stored = stored.replace(r#""order":"month_first""#, "").replace(r#""zone":"UTC""#, "");
        let stored = stored.replace(r#","read":{,}"#, "").replace(r#","read":{}"#, "");
        (stored, scan(table, &loaded, filtered("fare >= 0 AND zone <> 7"), ranks).unwrap())
    };
    let first = read(&tables[0], 1);
    let kept: Vec<&Trip> = trips.iter().filter(|t| t.cents >= 0 && t.zone != 7).collect();
    let expected = |value: fn(&Trip) -> String| kept.iter().map(|t| value(t)).collect::<Vec<_>>();
    fn time(trip: &Trip) -> DateTime<chrono::Utc> {
        DateTime::from_timestamp(trip.start, 0).unwrap()
    }
    let rows = &first.1;
    assert!(rows.target == expected(|t| (t.cents as f64 / 100.0).to_string()));
    assert!(rows.column("zone") == expected(|t| format!("'{}'", t.zone)));
    assert!(rows.column("miles") == expected(|t| t.miles.map_or("null".into(), |miles| miles.to_string())));
    assert!(rows.column("city") == expected(|t| t.city.map_or("null".into(), |city| format!("'{city}'"))));
    assert!(rows.column("start_hour") == expected(|t| time(t).hour().to_string()));
    assert!(rows.column("start_weekday") == expected(|t| time(t).weekday().number_from_monday().to_string()));
    assert!(rows.column("start_day") == expected(|t| time(t).day().to_string()));
    assert_eq!(rows.filtered_out, trips.len() - kept.len());
    for (index, table) in tables.iter().enumerate() {
        assert!(read(table, 3) == first, "table {index}");
    }
}

#[test]
fn parts_of_one_row_group_are_even_and_read_in_any_order() {
    const ROWS: i32 = 300_001;
    let value = |row: i32| (row % 11 != 0).then_some(row);
    let x: ArrayRef = Arc::new(Int32Array::from_iter((0..ROWS).map(value)));
    let batch = RecordBatch::try_from_iter([("x", x)]).unwrap();
    let codecs = [
        Compression::SNAPPY,
        Compression::GZIP(Default::default()),
        Compression::ZSTD(Default::default()),
        Compression::LZ4_RAW,
        Compression::BROTLI(Default::default()),
    ];
    for (index, codec) in codecs.into_iter().enumerate() {
        let version = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][index % 2];
        let properties = WriterProperties::builder().set_compression(codec).set_writer_version(version);
        let folder = Folder::new();
        let properties = properties.set_dictionary_page_size_limit(200_000).build();
        let table = open(&[folder.parquet("t.parquet", &batch, Some(properties))]).unwrap();
        let scan = Scan::new(&table, &Recipe::plan(&table, &every_column()).unwrap(), ScanOptions::default()).unwrap();
        let shares = [0, 1, 2].map(|rank| table.parts(rank, 3).iter().map(|part| part.rows()).sum::<usize>());
        assert_eq!(shares, [100_000, 100_000, 100_001]);
        let (whole, halves) = (table.parts(0, 1), [table.parts(0, 2), table.parts(1, 2)].concat());
        assert_eq!(whole.len(), 3);
        for part in whole.iter().chain(whole.iter().rev()).chain(&halves) {
            let mut rows = part.first_row() as i32..;
            let mut compare = |batch: paceline_table::Batch| {
                let Column::Numbers(found) = &batch.features[0] else { panic!("not numbers") };
                assert!(
                    found.iter().zip(&mut rows).all(|(&x, row)| value(row).map_or(x.is_nan(), |v| x == f64::from(v)))
                );
                ControlFlow::Continue(())
            };
            scan.read(part, &mut compare).unwrap();
            assert_eq!(rows.start as u64, part.first_row() + part.rows() as u64);
        }
    }
}

#[test]
fn dictionaries_are_shared_while_unchanged_and_stay_small() {
    let (folder, rows) = (Folder::new(), 0..80_000);
    let few: ArrayRef = Arc::new(StringArray::from_iter_values(rows.clone().map(|row| format!("k{}", row % 5))));
    let many: ArrayRef = Arc::new(StringArray::from_iter_values(rows.clone().map(|row| format!("id{row}"))));
    let batch = RecordBatch::try_from_iter([("few", few), ("many", many)]).unwrap();
    let text: String = rows.map(|row| format!("k{},id{row}\n", row % 5)).collect();
    let files = [folder.parquet("t.parquet", &batch, None), folder.text("t.csv", format!("few,many\n{text}"))];
    for table in [in_memory(&batch), open(&files[..1]).unwrap(), open(&files[1..]).unwrap()] {
        let scan = Scan::new(&table, &Recipe::plan(&table, &every_column()).unwrap(), ScanOptions::default()).unwrap();
        let (mut first, mut row) = (None, 0);
        let mut compare = |batch: paceline_table::Batch| {
            let [Column::Categories { values: few, .. }, Column::Categories { codes, values }] = &batch.features[..]
            else {
                panic!("not categories")
            };
            assert!(Arc::ptr_eq(first.get_or_insert_with(|| few.clone()), few));
            assert!(values.len() <= 8192 && values[codes[0] as usize] == format!("id{row}"));
            row += batch.rows;
            ControlFlow::Continue(())
        };
        scan.read(&table.parts(0, 1)[0], &mut compare).unwrap();
    }
}

#[test]
fn other_arrow_types_become_numbers_or_categories() {
    let columns: [(&str, ArrayRef); 7] = [
        ("wait", Arc::new(DurationMillisecondArray::from(vec![Some(9), Some(1500), None]))),
        ("clock", Arc::new(Time32SecondArray::from(vec![9, 60, 61]))),
        ("day", Arc::new(Date32Array::from(vec![9, -1, 59]))),
        ("id", Arc::new(UInt64Array::from(vec![9, u64::MAX, u64::MAX - 1]))),
        ("view", Arc::new(StringViewArray::from(vec!["9", " 1 ", "NA"]))),
        ("bytes", Arc::new(BinaryArray::from_vec(vec![b"9", b"ok", b"\xff"]))),
        ("nothing", Arc::new(NullArray::new(3))),
    ];
    let table = in_memory(&RecordBatch::try_from_iter(columns).unwrap().slice(1, 2));
    let rows = fit(&table, &RecipeOptions { categorical: names(&["id"]), ..every_column() }).unwrap();
    let found: Vec<String> = rows.names.iter().map(|name| format!("{name}: {}", rows.joined(name))).collect();
    let expected = [
        "wait: 1.5 null",
        "clock: 60 61",
        "day_weekday: 3 7",
        "day_day: 31 1",
        "day_month: 12 3",
        "day_year: 1969 1970",
        "id: '18446744073709551615' '18446744073709551614'",
        "view: '1' 'NA'",
        r"bytes: 'ok' '\xff'",
        "nothing: null null",
    ];
    assert_eq!(found, expected);
}

#[test]
fn plain_vectors_are_a_source() {
    let x = ("x".to_string(), OwnedColumn::Numbers(vec![1.0, f64::NAN, 3.0]));
    let y = ("y".to_string(), OwnedColumn::Text(vec![Some("a".into()), Some("b".into()), None]));
    let rows = fit(&Table::open(&Source::columns(vec![x.clone(), y]).unwrap()).unwrap(), &target("y")).unwrap();
    assert_eq!((rows.joined("x"), rows.target.join(" "), rows.without_target), ("1 null".into(), "'a' 'b'".into(), 1));
    assert_refused(Source::columns(vec![x, ("z".into(), OwnedColumn::Numbers(vec![]))]), &["`z` has 0 values"]);
}

#[test]
fn folders_and_globs_give_partition_columns() {
    let folder = Folder::new();
    folder.text("run=1/year=2024/city=S%C3%A3o/p.csv", "x\n2\n");
    folder.text("run=1/year=2023/city=__HIVE_DEFAULT_PARTITION__/p.CSV", "x\n1\n");
    for passed_over in ["_SUCCESS", ".hidden.csv", "_temporary/a/p.csv", "year=2024/.p.csv.crc"] {
        folder.text(&format!("run=1/{passed_over}"), "junk");
    }
    let root = folder.path("run=1");
    for paths in [
        vec![root.clone()],
        vec![root.join("*")],
        vec![root.join("**/p.*")],
        vec![root.join("year=2023"), root.join("year=2024")],
    ] {
        let rows = fit(&open(&paths).unwrap(), &every_column()).unwrap();
        assert_eq!(rows.names, ["x", "year", "city"], "{paths:?}");
        assert_eq!(rows.features, [["1", "2"], ["2023", "2024"], ["null", "'São'"]]);
    }
    let recipe = Recipe::plan(&open(std::slice::from_ref(&root)).unwrap(), &every_column()).unwrap();
    assert_eq!(predict(&open(&[root.join("year=2024")]).unwrap(), &recipe).unwrap().joined("year"), "2024");
    assert_refused(open(&[root.join("*.parquet")]), &["no Parquet or CSV file"]);
    assert_refused(open(&["hdfs://host/trips".into()]), &["hdfs://", "s3://"]);
    assert_refused(open(&[root.join("absent.csv")]), &["cannot read", "absent.csv"]);
}

#[test]
fn damaged_parquet_is_an_error_or_a_table_but_never_a_panic() {
    let folder = Folder::new();
    let whole = std::fs::read(folder.parquet("good.parquet", &drifted(&trips(60)), None)).unwrap();
    let read = |bytes: &[u8]| {
        let table = open(&[folder.text("bad.parquet", bytes)])?;
        scan(&table, &Recipe::plan(&table, &every_column())?, ScanOptions::default(), 2)
    };
    assert_refused(read(&whole[..whole.len() / 2]), &["bad.parquet", "truncated"]);
    assert_refused(read(b"a,b\n1,2\n"), &["not a Parquet file"]);
    let mut draw = draws(2);
    for _ in 0..400 {
        let mut bytes = whole.clone();
        bytes[draw(whole.len() as u64) as usize] = draw(256) as u8;
        assert!(read(&bytes).err().is_none_or(|error| !error.to_string().contains('\n')));
    }
}
