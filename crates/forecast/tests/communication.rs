//! The model of collectives, against known costs and the timings of two supercomputers.

use std::path::{Path, PathBuf};

use paceline_forecast::{Communication, Exchange, read_imb};

fn shared(name: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/scaling").join(name);
    if !path.exists() {
        assert!(std::env::var_os("CI").is_none(), "{} is absent", path.display());
        eprintln!("skipped: {} is absent", path.display());
    }
    path.exists().then_some(path)
}

fn sampled(ranks: &[usize], cost: impl Fn(f64, f64) -> f64) -> Communication {
    let cases = ranks.iter().flat_map(|&ranks| [8, 512, 1 << 15, 1 << 21].map(|bytes| (ranks, bytes)));
    let samples = cases.map(|(ranks, bytes)| Exchange { ranks, bytes, seconds: cost(ranks as f64, bytes as f64) });
    Communication::fit(&samples.collect::<Vec<_>>()).unwrap()
}

#[test]
fn known_costs_are_recovered_from_many_rank_counts_or_one() {
    let tree = |ranks: f64, bytes: f64| ranks.log2() * (2e-6 + bytes / 5e9);
    let halving = |ranks: f64, bytes: f64| ranks.log2() * 2e-6 + 2.0 * (1.0 - 1.0 / ranks) * bytes / 5e9;
    for (measured, cost) in [(&[2, 4, 16][..], tree as fn(f64, f64) -> f64), (&[2], halving), (&[64], halving)] {
        let model = sampled(measured, cost);
        for (ranks, bytes) in [(2, 100), (3, 8), (12, 100_000), (24, 1), (1024, 1 << 26)] {
            let (found, expected) = (model.seconds(ranks, bytes), cost(ranks as f64, bytes as f64));
            assert!((found / expected - 1.0).abs() < 0.01, "{measured:?} {ranks} {bytes}: {found} for {expected}");
        }
        assert_eq!(model.seconds(1, 1 << 20), 0.0);
        assert_eq!(serde_json::from_str::<Communication>(&serde_json::to_string(&model).unwrap()).unwrap(), model);
    }
}

#[test]
fn unusable_samples_are_refused_and_a_falling_trend_is_not_followed() {
    assert!(Communication::fit(&[Exchange { ranks: 1, bytes: 8, seconds: 1.0 }]).is_err());
    assert!(serde_json::from_str::<Communication>(r#"[{"ranks":2,"bytes":8,"seconds":-1}]"#).is_err());
    assert!(sampled(&[2, 4], |ranks, _| 1.0 / ranks).seconds(1 << 20, 64) >= 0.25);
}

#[test]
fn the_largest_all_reduce_of_each_system_is_predicted_from_the_smaller_ones() {
    let Some(path) = shared("archer_imb_allreduce.csv") else { return };
    assert!(read_imb(&path, None).unwrap_err().to_string().contains("ARCHER, ARCHER2"));
    for system in ["ARCHER", "archer2"] {
        let samples = read_imb(&path, Some(system)).unwrap().0;
        let most = samples.iter().map(|sample| sample.ranks).max().unwrap();
        let (unseen, seen): (Vec<_>, Vec<_>) = samples.into_iter().partition(|sample| sample.ranks == most);
        let model = Communication::fit(&seen).unwrap();
        let error = |sample: &Exchange| (model.seconds(most, sample.bytes) / sample.seconds - 1.0).abs();
        let mut errors: Vec<f64> = unseen.iter().filter(|sample| sample.bytes > 0).map(error).collect();
        errors.sort_by(f64::total_cmp);
        println!("{system}, {most} ranks: median {:.3}, worst {:.3}", errors[10], errors[20]);
        assert!(errors.len() == 21 && errors[10] <= 0.12, "{system}: {errors:?}");
    }
}

#[test]
fn raw_output_gives_what_the_table_made_from_it_does() {
    let Some(raw) = shared("raw") else { return };
    let mut table = read_imb(&raw.join("../archer_imb_allreduce.csv"), Some("ARCHER2")).unwrap().0;
    table.retain(|sample| sample.ranks == 512);
    assert_eq!(read_imb(&raw.join("IMB_Allreduce_4nodes_CrayMPICH_202011141335.out"), None).unwrap(), (table, vec![]));
    let (pings, warnings) =
        read_imb(&raw.join("IMB_PingPong_2nodes_CrayMPICH_internode_202012171727.out"), None).unwrap();
    assert!(
        pings.len() > 20 && pings.iter().all(|ping| ping.ranks == 2) && warnings[0].to_string().contains("PingPong")
    );
}

#[test]
fn other_benchmarks_and_abandoned_sizes_are_passed_over() {
    let table = |name: &str, body: &str| {
        format!(
            "# Benchmarking {name}\r\n# #processes = 4\r\n #bytes #repetitions t_min[usec] t_max[usec] t_avg[usec]\r\n{body}"
        )
    };
    let read = |body: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, table("Bcast", "8 10 1 1 1\r\n") + &table("Allreduce", body)).unwrap();
        read_imb(file.path(), None)
    };
    assert_eq!(
        read("8 10 1 3 2\r\n16 time-out.; Time limit\r\n").unwrap().0,
        [Exchange { ranks: 4, bytes: 8, seconds: 2e-6 }]
    );
    assert!(read("8 10 1").unwrap_err().to_string().contains("line 8"));
}
