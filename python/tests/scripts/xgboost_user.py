"""A typical script for XGBoost. The tests run it as it is, and with only its import changed."""

import numpy as np
import xgboost as xgb
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import cross_val_score, train_test_split

X, y = make_classification(3000, 10, n_informative=6, n_classes=3, flip_y=0.1, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

classifier = xgb.XGBClassifier(
    objective="multi:softprob",
    num_class=3,
    n_estimators=500,
    learning_rate=0.2,
    max_depth=4,
    min_child_weight=3,
    gamma=0.1,
    subsample=0.8,
    colsample_bytree=0.8,
    reg_lambda=2,
    tree_method="hist",
    eval_metric=["merror", "mlogloss"],
    early_stopping_rounds=10,
    random_state=42,
    n_jobs=1,
    verbosity=0,
)
classifier.fit(X_train, y_train, eval_set=[(X_train, y_train), (X_test, y_test)], verbose=False)
results, best = classifier.evals_result(), classifier.best_iteration
labels = classifier.predict(X_test, iteration_range=(0, best + 1))
assert best == np.argmin(results["validation_1"]["mlogloss"]) < 490
assert np.isclose(classifier.best_score, results["validation_1"]["mlogloss"][best])
assert np.isclose(results["validation_1"]["merror"][best], 1 - accuracy_score(y_test, labels))
assert np.isclose(results["validation_0"]["merror"][best], 1 - classifier.score(X_train, y_train))

X, y = make_friedman1(2000, noise=1.0, random_state=0)
X_train, X_held, y_train, y_held = train_test_split(X, y, random_state=0)
regressor = xgb.XGBRegressor(
    objective="reg:squarederror",
    n_estimators=60,
    max_depth=3,
    monotone_constraints="(0,0,0,1,1,0,0,0,0,0)",
    interaction_constraints="[[0, 1], [2, 3, 4]]",
    n_jobs=1,
)
folds = cross_val_score(regressor, X_train, y_train, cv=2)
regressor.fit(X_train, y_train, eval_set=[(X_held, y_held)], verbose=20)
both = xgb.XGBRegressor(n_estimators=40, multi_strategy="multi_output_tree", n_jobs=1)
both.fit(X_train, np.c_[y_train, 9 * X_train[:, 3]])

grades, held_grades = ((own // 6).astype(int) for own in (y_train, y_held))
ranker = xgb.XGBRanker(objective="rank:ndcg", eval_metric="ndcg@10", n_estimators=50, n_jobs=1)
queries, held_queries = np.arange(1500) // 20, np.arange(500) // 20
ranker.fit(X_train, grades, qid=queries, eval_set=[(X_held, held_grades)], eval_qid=[held_queries], verbose=False)

scores = {
    "accuracy": accuracy_score(y_test, labels),
    "log loss": classifier.best_score,
    "folds": folds.mean(),
    "r2": r2_score(y_held, regressor.predict(X_held)),
    "both": r2_score(np.c_[y_held, 9 * X_held[:, 3]], both.predict(X_held)),
    "ndcg": ranker.evals_result()["validation_0"]["ndcg@10"][-1],
}
