"""One use of each dependency. `.ci/floors` also runs these on the oldest versions that the package allows."""

import numpy as np
import paceline
from conftest import need, trips


def test_numpy_and_the_progress_bar(xy, capsys):
    model = paceline.train(*xy, trees=60, progress=True)
    assert np.corrcoef(model.predict(xy[0]), xy[1])[0, 1] > 0.95 and "boosting" in capsys.readouterr().err


def test_scikit_learn(xy):
    selection = need("sklearn.model_selection")
    search = selection.GridSearchCV(paceline.BoostClassifier(), {"n_estimators": [1, 40]}, cv=2, scoring="neg_log_loss")
    assert search.fit(xy[0], xy[1] > 0).best_params_ == {"n_estimators": 40}
    assert selection.cross_val_score(paceline.ElasticNet(alpha=0.01), *xy, cv=2).min() > 0.8


def test_dask(tmp_path):
    frame, options = need("pandas").DataFrame(trips(400)), dict(target="dear", features=["miles", "zone"], trees=3)
    frame.to_parquet(tmp_path / "trips.parquet")
    rows, local = need("dask.dataframe").from_pandas(frame, npartitions=4), paceline.train(frame, **options)
    loopback = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_port=0)
    with need("distributed").Client(n_workers=2, threads_per_worker=1, set_as_default=False, **loopback) as client:
        for data in (rows, tmp_path / "trips.parquet"):
            model = paceline.dask.train(client, data, **options)
            assert list(client.compute(paceline.dask.predict(client, model, data)).result()) == list(
                local.predict(frame)
            )
            chances = client.compute(paceline.dask.predict_proba(client, model, data)).result()
            assert np.array_equal(chances, local.predict_proba(frame))
