import itertools

import numpy as np
import paceline
import pytest
from conftest import command, need, shared

NETWORKS = "asia alarm andes cancer earthquake hailfinder insurance pigs sachs survey water".split()


@pytest.mark.parametrize("name", NETWORKS)
def test_bayesian_networks_match_pyagrum(name):
    gum, path = need("pyagrum"), shared(f"belief/bif/{name}.bif")
    network, graph = gum.loadBN(str(path)), paceline.Graph.read(path)
    # The likeliest assignment is possible, so any part of it is too.
    likeliest = paceline.infer(graph, task="map")
    for evidence in [{}, {variable: likeliest[variable] for variable in graph.variables[-3:]}]:
        engine = gum.LazyPropagation(network)
        engine.setEvidence(evidence)
        engine.makeInference()
        found = paceline.infer(graph, evidence=evidence)
        assert found.method == "exact" and found.converged
        assert found.log10_z == pytest.approx(np.log10(engine.evidenceProbability()), abs=1e-4)
        for variable in graph.variables:
            expected = dict(zip(network.variable(variable).labels(), engine.posterior(variable).tolist(), strict=True))
            assert found[variable] == pytest.approx(expected, abs=2e-6), variable


def test_soft_evidence_matches_pyagrum():
    gum, path = need("pyagrum"), shared("belief/bif/asia.bif")
    engine = gum.LazyPropagation(gum.loadBN(str(path)))
    engine.setEvidence({"xray": [0.8, 0.1]})
    for weights in ([0.8, 0.1], np.array([8, 1]), {"no": 0.1, "yes": 0.8}):
        found = paceline.infer(path, evidence={"XRay": weights})
        assert list(found["lung"].values()) == pytest.approx(engine.posterior("lung").tolist(), abs=1e-6)


@pytest.mark.parametrize("method", ["auto", "node", "edge", "node-queue", "edge-queue", "residual", "loopy", "exact"])
def test_graphs_from_arrays_match_numpy(method):
    random = np.random.default_rng(0)
    priors, matrices = np.asfortranarray(random.random((4, 3))), random.random((3, 3, 3))
    graph = paceline.Graph.from_edges([[0, 1], [2, 1], [1, 3]], priors=priors, coupling=matrices)
    joint = np.einsum("a,b,c,d,ab,cb,bd->abcd", *priors, *matrices)
    found = paceline.infer(graph, method=method)
    expected = [joint.sum(others) / joint.sum() for others in reversed(list(itertools.combinations(range(4), 3)))]
    np.testing.assert_allclose(found.marginals, expected, atol=1e-6)
    assert found.log10_z == pytest.approx(np.log10(joint.sum()))
    assert tuple(paceline.infer(graph, method=method, task="map").assignment) == np.unravel_index(
        joint.argmax(), joint.shape
    )

    table = random.random((4, 2, 3))
    found = paceline.infer(paceline.Graph.from_factors([2, 3, 4], [((2, 0, 1), table)]), evidence={1: 2}, method=method)
    given = table[:, :, 2] / table[:, :, 2].sum()
    np.testing.assert_allclose(found.marginals, [[*given.sum(0), 0, 0], [0, 0, 1, 0], given.sum(1)], atol=1e-9)


def test_a_graph_keeps_its_evidence_and_continues_from_its_messages():
    nodes = np.arange(6400).reshape(80, 80)
    edges = np.concatenate(
        [np.stack([a.ravel(), b.ravel()], 1) for a, b in [(nodes[1:], nodes[:-1]), (nodes.T[1:], nodes.T[:-1])]]
    )
    graph = paceline.Graph.from_edges(edges, priors=np.exp(np.random.default_rng(0).normal(size=(6400, 2))))
    plain = paceline.infer(graph, method="node-queue")
    graph.observe({3000: 1})
    warm, cold = (paceline.infer(graph, method="node-queue", warm_start=own) for own in (True, False))
    assert warm[3000] == {"0": 0, "1": 1} and 2 * warm.updates < cold.updates
    np.testing.assert_allclose(warm.marginals, cold.marginals, atol=1e-5)
    assert paceline.infer(graph, evidence={3000: 0})[3000]["0"] == 1 == paceline.infer(graph)[3000]["1"]
    graph.forget()
    np.testing.assert_allclose(paceline.infer(graph).marginals, plain.marginals, atol=1e-5)
    with pytest.warns(paceline.PacelineWarning, match="did not converge.*`iterations`"):
        assert not paceline.infer(graph, iterations=1, warm_start=False).converged


def test_files_give_the_commands_bytes(tmp_path):
    edges, labels = tmp_path / "edges.csv", tmp_path / "labels.csv"
    edges.write_text("source,target\na,b\nb,c\nc,a\nc,d\n")
    labels.write_text("node,label\na,cat\nd,dog\n")
    found = paceline.infer(edges, labels=labels, coupling=1, out=tmp_path / "own.csv")
    assert command("infer", edges, "--labels", labels, "--coupling", 1, "--out", tmp_path / "cli.csv").returncode == 0
    assert (tmp_path / "own.csv").read_bytes() == (tmp_path / "cli.csv").read_bytes()
    found.save(tmp_path / "own.parquet")
    rows = need("pyarrow.parquet").read_table(tmp_path / "own.parquet").to_pylist()
    assert rows[2] == {"variable": "b", "state": "cat", "probability": found["b"]["cat"]}
    found.save_report(tmp_path / "page.html")
    assert "Confidence" in (tmp_path / "page.html").read_text()


def test_faults_are_named():
    graph = paceline.Graph.from_edges([[0, 1]], coupling=np.eye(2))
    for error, words, call in [
        (paceline.DataError, "impossible", lambda: paceline.infer(graph, evidence={0: 0, 1: 1})),
        (paceline.UsageError, "no variable `5`", lambda: graph.observe({5: 0})),
        (paceline.UsageError, "no state `2`", lambda: graph.observe({0: 2})),
        (paceline.UsageError, "`method` takes", lambda: paceline.infer(graph, method="gibbs")),
        (paceline.DataError, "negative", lambda: paceline.Graph.from_edges([[0, 1]], coupling=-np.eye(2))),
        (paceline.DataError, "from -1", lambda: paceline.Graph.from_edges([[0, -1]])),
        (paceline.DataError, "edge 0 joins", lambda: paceline.Graph.from_edges([[0, 2]], priors=np.ones((2, 2)))),
        (paceline.DataError, "shape", lambda: paceline.Graph.from_factors([2, 3], [((0, 1), np.ones((3, 2)))])),
        (paceline.FileError, "absent.uai", lambda: paceline.infer("absent.uai")),
    ]:
        with pytest.raises(error, match=words):
            call()
