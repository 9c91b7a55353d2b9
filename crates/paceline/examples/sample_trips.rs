//! Writes synthetic taxi trips in the schema of the NYC Taxi and Limousine Commission's yellow-taxi files. No real trip is
//! among them. `samples/trips.parquet` is the output of
//!
//! ```text
//! cargo run --example sample_trips -- samples/trips.parquet 10000
//! ```

use std::error::Error;
use std::path::PathBuf;

use paceline_runtime::math::exp;
use paceline_runtime::random::Stream;
use paceline_table::{MISSING_CODE, OutputColumn, write_table};

/// 2024-01-01 00:00, in seconds since 1970.
const START: i64 = 1_704_067_200;
const AIRPORT_ZONE: i64 = 132;

struct Trip {
    pickup: i64,
    seconds: i64,
    miles: f64,
    zones: [i64; 2],
    /// Some vendors' records lack the passengers, the rate and the flag.
    complete: bool,
    card: bool,
    fare: f64,
    extra: f64,
    tolls: f64,
    tip: f64,
}

fn cents(dollars: f64) -> f64 {
    (dollars * 100.0).round() / 100.0
}

fn trip(row: u64) -> Trip {
    let draw = |what| Stream::new(0, 0, what);
    let pickup = draw("pickup").below(row, 91 * 86_400) as i64;
    let hour = pickup / 3600 % 24;
    let zones = ["from", "to"].map(|end| match draw(end).uniform(row) {
        airport if airport < 0.03 => AIRPORT_ZONE,
        other => 1 + (other * other * 131.0) as i64 * 2,
    });
    let airport = zones.contains(&AIRPORT_ZONE);
    let miles =
        cents(if airport { 17.0 + 1.5 * draw("miles").bell(row) } else { exp(0.5 + 0.8 * draw("miles").bell(row)) });
    let speed =
        (if (8..19).contains(&hour) { 8.0 } else { 12.0 } + 0.8 * miles) * exp(0.25 * draw("traffic").bell(row));
    let seconds = 60 + (3600.0 * miles / speed) as i64;
    let metered = 3.0 + 0.7 * (3.6 * miles + 0.55 * seconds as f64 / 60.0 + draw("meter").bell(row)).max(0.0).round();
    let (fare, card) = (if airport { 70.0 } else { cents(metered) }, draw("card").uniform(row) < 0.8);
    Trip {
        pickup: START + pickup,
        seconds,
        miles,
        zones,
        complete: draw("complete").uniform(row) > 0.04,
        card,
        fare,
        extra: if (16..20).contains(&hour) { 2.5 } else { f64::from(!(6..20).contains(&hour)) },
        tolls: if miles > 8.0 && draw("tolls").uniform(row) < 0.7 { 6.94 } else { 0.0 },
        tip: if card { cents(fare * (0.2 + 0.06 * draw("tip").bell(row)).max(0.0)) } else { 0.0 },
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, rows] = arguments.as_slice() else {
        return Err("usage: sample_trips FILE.parquet|FILE.csv ROWS".into());
    };
    let mut trips: Vec<Trip> = (0..rows.parse()?).map(trip).collect();
    trips.sort_by_key(|trip| trip.pickup);

    let numbers = |of: &dyn Fn(&Trip) -> f64| OutputColumn::Numbers(trips.iter().map(of).collect());
    let integers = |of: &dyn Fn(&Trip) -> Option<i64>| OutputColumn::Integers(trips.iter().map(of).collect());
    let times = |of: &dyn Fn(&Trip) -> i64| {
        OutputColumn::Timestamps(trips.iter().map(|trip| Some(of(trip) * 1_000_000)).collect())
    };
    let flags = trips.iter().map(|trip| if trip.complete { u32::from(trip.pickup % 199 == 0) } else { MISSING_CODE });
    let columns = [
        ("VendorID", integers(&|trip| Some(1 + i64::from(trip.pickup % 4 > 0)))),
        ("tpep_pickup_datetime", times(&|trip| trip.pickup)),
        ("tpep_dropoff_datetime", times(&|trip| trip.pickup + trip.seconds)),
        ("passenger_count", integers(&|trip| trip.complete.then_some(1 + (trip.pickup % 19 - 14).max(0)))),
        ("trip_distance", numbers(&|trip| trip.miles)),
        ("RatecodeID", integers(&|trip| trip.complete.then_some(1 + i64::from(trip.zones.contains(&AIRPORT_ZONE))))),
        (
            "store_and_fwd_flag",
            OutputColumn::Labels { codes: flags.collect(), values: ["N", "Y"].map(String::from).into() },
        ),
        ("PULocationID", integers(&|trip| Some(trip.zones[0]))),
        ("DOLocationID", integers(&|trip| Some(trip.zones[1]))),
        ("payment_type", integers(&|trip| Some(2 - i64::from(trip.card)))),
        ("fare_amount", numbers(&|trip| trip.fare)),
        ("extra", numbers(&|trip| trip.extra)),
        ("mta_tax", numbers(&|_| 0.5)),
        ("tip_amount", numbers(&|trip| trip.tip)),
        ("tolls_amount", numbers(&|trip| trip.tolls)),
        ("improvement_surcharge", numbers(&|_| 1.0)),
        ("total_amount", numbers(&|trip| cents(trip.fare + trip.extra + trip.tolls + trip.tip + 4.0))),
        ("congestion_surcharge", numbers(&|trip| if trip.complete { 2.5 } else { f64::NAN })),
    ];
    Ok(write_table(&PathBuf::from(path), columns.map(|(name, column)| (name.to_owned(), column)).into())?)
}
