//! The public crate.

use paceline::{Column, Data, ErrorKind, Learner, Loss, Model, Runner, Stop, Train};

use crate::desk::{Desk, assert_close};
use crate::shops;

fn training(desk: &Desk, target: &str) -> (Data, Train) {
    let data = Data::files([desk.path("data.csv")]).unwrap();
    (data.clone(), Train::new(&data, target).features(["x", "z", "kind"]))
}

#[test]
fn it_gives_what_the_command_gives() {
    let (desk, runner) = (shops::desk(500), Runner::new().threads(3));
    let (data, train) = training(&desk, "y");
    let trained = runner.train(&train.filter("x > 1").trees(5).loss(Loss::Huber).holdout(0.2).seed(9)).unwrap();
    let expected = desk.model(
        r#"data.csv --target y --features x,z,kind --where "x > 1" --trees 5 --loss huber --holdout 0.2 --seed 9"#,
    );
    assert!(trained.model.to_bytes() == expected.as_bytes());
    assert_eq!((trained.model.learner(), trained.model.loss(), trained.curve.len()), (Learner::Boost, Loss::Huber, 5));
    assert_eq!(runner.predict(&trained.model, &data).unwrap().columns, [desk.predictions("data.csv")]);
    let found = runner.eval(&trained.model, &data, None).unwrap();
    assert_eq!(found.metrics["mae"], desk.json("eval model.json data.csv")["metrics"]["mae"]);
    runner.predict_to_file(&trained.model, &data, desk.path("out.csv"), &["id"]).unwrap();
    assert_eq!(desk.read("out.csv"), desk.run("predict model.json data.csv --keep id"));
    assert_eq!(runner.explain(&trained.model, &data).unwrap().names, ["base", "shap_x", "shap_z", "shap_kind"]);
    trained.model.save_report(desk.path("own.html")).unwrap();
    desk.run("explain model.json --report page.html");
    assert_eq!(desk.read("own.html"), desk.read("page.html"));
}

#[test]
fn predictions_have_the_same_bits_after_saving_and_loading() {
    let (desk, runner) = (shops::desk(500), Runner::new());
    for target in ["y", "busy"] {
        let (data, train) = training(&desk, target);
        for train in [
            train.clone().trees(8),
            train.clone().learner(Learner::Forest).trees(3),
            train.clone().learner(Learner::ElasticNet).alpha(0.01),
            train.learner(Learner::Descent).l2(0.01),
        ] {
            let model = runner.train(&train).unwrap().model;
            model.save(desk.path("model.json")).unwrap();
            let loaded = Model::load(desk.path("model.json")).unwrap();
            let bits = |model: &Model| -> Vec<u64> {
                runner.predict(model, &data).unwrap().columns.concat().into_iter().map(f64::to_bits).collect()
            };
            assert!(bits(&loaded) == bits(&model) && loaded.to_bytes() == model.to_bytes());
        }
    }
}

#[test]
fn columns_in_memory_train() {
    let (x, y) = ([1.0, 2.0, 3.0, 1.0, 2.0, 3.0], [3.0, 5.0, 7.0, 13.0, 15.0, 17.0]);
    let kinds = ["a", "a", "a", "b", "b", "b"].map(Some);
    let data = Data::columns([("x", Column::Numbers(&x)), ("kind", Column::Text(&kinds)), ("y", Column::Numbers(&y))])
        .unwrap();
    let model = Runner::new().train(&Train::new(&data, "y").learner(Learner::Descent)).unwrap().model;
    assert_close(&[model.coefficients().unwrap().terms[0].1], &[2.0], 1e-6);
    assert_close(&Runner::new().predict(&model, &data).unwrap().columns[0], &y, 1e-6);
    assert!(Data::columns([("x", Column::Numbers(&x)), ("y", Column::Numbers(&y[1..]))]).is_err());
}

#[test]
fn a_job_can_be_watched_stopped_and_resumed() {
    let (desk, stop) = (shops::desk(500), Stop::default());
    let train = training(&desk, "y").1.trees(30).row_sample(0.5);
    let runner = Runner::new().ranks(2).stop_on(&stop).on_progress(move |progress| {
        if progress.stage == "boosting" && progress.done >= 4 {
            stop.stop();
        }
    });
    let saving = train.clone().checkpoint(desk.path("saved.json"));
    assert_eq!(runner.train(&saving).unwrap_err().kind(), ErrorKind::Interrupted);
    assert!(desk.path("saved.json").exists());
    let bytes = |train: &Train| Runner::new().train(train).unwrap().model.to_bytes();
    assert!(bytes(&saving.resume(true)) == bytes(&train));
}

#[test]
fn errors_say_where_the_remedy_lies() {
    let desk = shops::desk(50);
    let train = training(&desk, "y").1;
    let kind = |runner: Runner, train: &Train| runner.train(train).unwrap_err().kind();
    assert_eq!(kind(Runner::new(), &train.clone().alpha(1.0)), ErrorKind::Usage);
    assert_eq!(kind(Runner::new(), &train.clone().filter("x < 0")), ErrorKind::Data);
    assert_eq!(kind(Runner::new().device("cuda:999"), &train), ErrorKind::Device);
    assert_eq!(Model::from_bytes(b"{}").unwrap_err().kind(), ErrorKind::Format);
    assert_eq!(Model::load(desk.path("absent")).unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn its_types_can_cross_threads() {
    use paceline::{Error, Evaluation, Graph, GraphFiles, Infer, Inferred, Predictions, Trained};
    fn shared<T: Send + Sync + Clone + std::fmt::Debug + 'static>() {}
    shared::<(Data, Error, Evaluation, Model, Predictions, Runner, Stop, Train, Trained)>();
    shared::<(Graph, GraphFiles, Infer, Inferred)>();

    let (desk, runner) = (shops::desk(100), Runner::new().threads(1));
    let (data, train) = training(&desk, "y");
    let model = runner.train(&train.trees(2)).unwrap().model;
    let predict = || runner.predict(&model, &data).unwrap().columns;
    std::thread::scope(|scope| assert_eq!(scope.spawn(predict).join().unwrap(), predict()));
}
