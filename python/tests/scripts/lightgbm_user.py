"""A typical script for LightGBM. The tests run it as it is, and with only its import changed."""

import lightgbm as lgb
import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import d2_pinball_score, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split

X, y = make_classification(3000, 10, n_informative=6, weights=[0.85], flip_y=0.1, random_state=0)
X = pd.DataFrame(X).add_prefix("f").assign(shop=pd.Categorical(np.arange(3000) % 7))
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

history = {}
classifier = lgb.LGBMClassifier(
    objective="binary",
    boosting_type="gbdt",
    n_estimators=500,
    learning_rate=0.1,
    num_leaves=15,
    max_depth=-1,
    min_child_samples=20,
    subsample=0.8,
    subsample_freq=5,
    colsample_bytree=0.8,
    reg_alpha=0.1,
    reg_lambda=1.0,
    scale_pos_weight=3,
    random_state=42,
    n_jobs=1,
    verbose=-1,
)
classifier.fit(
    X_train,
    y_train,
    eval_set=[(X_train, y_train), (X_test, y_test)],
    eval_names=["train", "valid"],
    eval_metric="auc",
    categorical_feature=["shop"],
    callbacks=[lgb.early_stopping(20, first_metric_only=True), lgb.log_evaluation(50), lgb.record_evaluation(history)],
)
chances = classifier.predict_proba(X_test, num_iteration=classifier.best_iteration_)[:, 1]
curve = classifier.evals_result_["valid"]["auc"]
assert history == classifier.evals_result_ and len(history["train"]["binary_logloss"]) == len(curve)
assert classifier.best_iteration_ == np.argmax(curve) + 1 < len(curve) < 500
assert np.isclose(classifier.best_score_["valid"]["auc"], roc_auc_score(y_test, chances))
assert classifier.predict(X_test, pred_contrib=True).shape == (750, 12)
assert len(classifier.feature_importances_) == len(classifier.feature_name_) == 11

X, y = make_friedman1(2000, noise=1.0, random_state=0)
X_train, X_held, y_train, y_held = train_test_split(X, y, random_state=0)
search = GridSearchCV(lgb.LGBMRegressor(n_estimators=60, n_jobs=1, verbose=-1), {"num_leaves": [2, 15]}, cv=2)
regressor = search.fit(X_train, y_train).best_estimator_.fit(X_train, y_train, eval_set=[(X_held, y_held)])
assert np.isclose(regressor.evals_result_["valid_0"]["l2"][-1], np.mean((regressor.predict(X_held) - y_held) ** 2))
upper = lgb.LGBMRegressor(objective="quantile", alpha=0.8, n_jobs=1, verbose=-1).fit(X_train, y_train)

grades, held_grades = ((own // 6).astype(int) for own in (y_train, y_held))
ranker = lgb.LGBMRanker(objective="lambdarank", metric="ndcg", n_estimators=50, n_jobs=1, verbose=-1)
ranker.fit(X_train, grades, group=[20] * 75, eval_set=[(X_held, held_grades)], eval_group=[[20] * 25], eval_at=[5, 10])

scores = {
    "auc": roc_auc_score(y_test, chances),
    "mean chance": chances.mean(),
    "r2": r2_score(y_held, regressor.predict(X_held)),
    "leaves": search.best_params_["num_leaves"],
    "upper": d2_pinball_score(y_held, upper.predict(X_held), alpha=0.8),
    "ndcg": ranker.evals_result_["valid_0"]["ndcg@10"][-1],
}
