import numpy as np
import pytest
from conftest import need
from paceline.vision._metrics import measure, mistakes

peer = need("sklearn.metrics")


@pytest.mark.parametrize("levels", [4, 10**9])
def test_metrics_are_scikit_learns(levels):
    random = np.random.default_rng(0)
    labels = random.integers(0, 8, 500)
    weights = random.integers(1, levels, (500, 8)) * (1.0 + np.eye(8)[labels])
    scores = np.log(weights / weights.sum(axis=1, keepdims=True))
    found = measure(scores, labels)
    assert found["auc"] == pytest.approx(peer.roc_auc_score(np.eye(8)[labels], scores, average="macro"), abs=1e-12)
    assert found["accuracy"] == peer.accuracy_score(labels, scores.argmax(axis=1))
    assert found["logloss"] == pytest.approx(peer.log_loss(labels, np.exp(scores)))
    # scikit-learn gives a tie to the later class, so it is shown the classes in reverse.
    assert found["top5"] == peer.top_k_accuracy_score(7 - labels, scores[:, ::-1], k=5)

    table, listed = peer.confusion_matrix(labels, scores.argmax(axis=1)), mistakes(scores, labels, list(range(8)))
    wrong = sorted(table[~np.eye(8, dtype=bool)], reverse=True)
    assert [table[own["class"], own["taken_for"]] for own in listed["confusions"]] == wrong[:12]
    assert [own["recall"] for own in listed["weakest"]] == sorted(table.diagonal() / table.sum(axis=1))


def test_auc_is_over_the_classes_that_occur():
    scores = np.log([[0.6, 0.1, 0.3], [0.2, 0.1, 0.7], [0.5, 0.3, 0.2]])
    assert measure(scores, np.array([0, 2, 2]))["auc"] == 0.75
    assert measure(scores, np.array([2, 2, 2]))["auc"] is None
