//! Files that other programs wrote.

use paceline_table::{Recipe, RecipeOptions};

use crate::harness::*;

/// The expected sums were computed with pandas.
#[test]
fn drifting_taxi_files_read_together() {
    let Some(folder) = shared("taxi/drift") else { return };
    let rows = fit(&open(&[folder.join("yellow*")]).unwrap(), &target("fare_amount")).unwrap();
    let sum = |name| rows.column(name).iter().map(|cell| cell.parse::<f64>().unwrap()).sum::<f64>();
    assert_eq!(rows.target.len(), 76_698);
    assert_eq!(sum("tpep_dropoff_datetime_minus_tpep_pickup_datetime"), 74_967_301.0);
    assert_eq!([sum("tpep_pickup_datetime_hour"), sum("tpep_pickup_datetime_day")], [759_606.0, 778_237.0]);
    assert_eq!(rows.names.iter().filter(|name| name.eq_ignore_ascii_case("airport_fee")).count(), 1);
}

#[test]
fn published_tables_need_no_options() {
    let tables = [
        ("tables/adult_train.csv", "class", 32_561, 14),
        ("tables/ames_train.csv", "SalePrice", 1460, 80),
        ("tables/bank-additional-full.csv", "y", 41_188, 20),
        ("tables/winequality-white.csv", "quality", 4898, 11),
    ];
    for (path, name, count, features) in tables {
        let Some(path) = shared(path) else { return };
        let rows = fit(&open(&[path]).unwrap(), &target(name)).unwrap();
        assert_eq!((rows.target.len(), rows.names.len()), (count, features), "{name}");
    }
}

#[test]
fn every_test_file_of_the_format_reads_or_says_what_to_drop() {
    let Some(folder) = shared("parquet-testing") else { return };
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "parquet")) {
        let table = open(std::slice::from_ref(&path)).unwrap();
        let mut options = RecipeOptions { derive: names(&["one = 1", "two = 2"]), ..target("one") };
        let recipe = loop {
            match Recipe::plan(&table, &options) {
                Ok(recipe) => break recipe,
                Err(error) => {
                    let message = error.to_string();
                    let advised = message.split_once("--drop ").and_then(|(_, rest)| rest.split_once('`'));
                    options.drop.push(advised.unwrap_or_else(|| panic!("{message}")).0.into());
                }
            }
        };
        let [whole, divided] = [1, 3].map(|ranks| scan(&table, &recipe, Default::default(), ranks).unwrap());
        assert!(whole == divided && whole.target.len() as u64 == table.rows(), "{}", path.display());
    }
}

#[test]
fn delta_encodings_match_their_published_values() {
    let Some(folder) = shared("parquet-testing") else { return };
    for name in ["binary_packed", "byte_array", "encoding_optional_column", "encoding_required_column"] {
        let [parquet, csv] = [".parquet", "_expect.csv"].map(|ending| {
            let table = open(&[folder.join(format!("delta_{name}{ending}"))]).unwrap();
            fit(&table, &RecipeOptions { categorical: table.column_names().to_vec(), ..every_column() }).unwrap()
        });
        assert!(parquet.features == csv.features, "{name}");
    }
}
