import numpy as np
import paceline
import pytest
from conftest import need, shared


def grid(side):
    nodes = np.arange(side * side).reshape(side, side)
    edges = [np.stack([lines[1:].ravel(), lines[:-1].ravel()], 1) for lines in (nodes, nodes.T)]
    return paceline.Graph.from_edges(np.concatenate(edges), coupling=1.0)


def test_an_answer_does_not_depend_on_earlier_questions():
    graph = grid(60)
    paceline.infer(graph, evidence={0: 1})
    second, fresh = (paceline.infer(asked, evidence={0: 0}) for asked in (graph, grid(60)))
    assert (second.marginals == fresh.marginals).all() and not second.exact and second.exact_bytes > 1e18
    assert second.marginals[:, 0].mean() == pytest.approx(0.956, abs=2e-3)


@pytest.mark.parametrize("method", ["auto", "loopy"])
def test_fixed_points_that_disagree_are_weighed(method):
    found = paceline.infer(grid(40), method=method, memory="1MB")
    assert np.abs(found.marginals - 0.5).max() < 1e-3 and found.fixed_points == 2 and not found.exact


def test_a_pedigree_that_defeats_propagation_is_close_to_exact_in_little_memory():
    graph = paceline.Graph.read(shared("belief/bif/link.bif"))
    evidence = dict(line.split("=") for line in shared("../faults/loopy-unflagged/link.ev").read_text().split())
    found, exact = (paceline.infer(graph, evidence=evidence, memory=memory) for memory in ("20MB", "4GB"))
    assert exact.exact and found.exact_bytes > 20e6
    assert (
        max(abs(found[name][state] - share) for name in graph.variables for state, share in exact[name].items()) < 0.1
    )
    assert np.isfinite(paceline.infer(graph, evidence=evidence, memory="20MB", task="map").log10_weight)


@pytest.mark.parametrize(("name", "memory"), [("alarm", "1GB"), ("alarm", "20kB"), ("insurance", "1GB")])
def test_joints_and_cases_match_pyagrum(name, memory):
    gum, pandas, path = need("pyagrum"), need("pandas"), shared(f"belief/bif/{name}.bif")
    network, graph, random = gum.loadBN(str(path)), paceline.Graph.read(path), np.random.default_rng(0)
    query, seen = [graph.variables[at] for at in (9, 0, 14)], graph.variables[-4:]
    frame = pandas.DataFrame({column: random.choice([*graph.states(column), None], 21) for column in seen})
    marginals = paceline.infer(graph, cases=frame, memory=memory)
    joints = paceline.infer(graph, cases=frame, query=query, joint=True)
    assert marginals.exact and marginals.possible.sum() > 5
    for row in np.flatnonzero(marginals.possible):
        engine, evidence = gum.LazyPropagation(network), frame.iloc[row].dropna().to_dict()
        engine.setEvidence(evidence)
        engine.addJointTarget(set(query))
        expected = engine.jointPosterior(set(query)).reorganize(query[::-1]).toarray()
        np.testing.assert_allclose(joints.values[row, 1:], expected.ravel(), atol=2e-6)
        alone = paceline.infer(graph, evidence=evidence, query=query, joint=True)
        np.testing.assert_allclose(alone.joint, expected, atol=2e-6)
        np.testing.assert_allclose(marginals[query[0]][row], expected.sum((1, 2)), atol=2e-6)
        # With a target, pyAgrum leaves out the evidence that does not bear on it.
        whole = gum.VariableElimination(network)
        chance = 1.0
        for at, name in enumerate(evidence):
            whole.setEvidence(dict(list(evidence.items())[:at]))
            chance *= whole.posterior(name)[{name: evidence[name]}]
        assert marginals.log10_z[row] == pytest.approx(np.log10(chance), abs=1e-4)


def test_a_frame_of_one_column_is_a_case_for_each_row():
    graph = paceline.Graph.from_edges([[0, 1]], coupling=[[3, 1], [1, 1]])
    found = paceline.infer(graph, evidence=need("pandas").DataFrame({0: [0, 1, None]}))
    np.testing.assert_allclose(found[1], [[0.75, 0.25], [0.5, 0.5], [4 / 6, 2 / 6]])
    assert list(found.to_pandas()) == ["possible", "log10_z", "0=0", "0=1", "1=0", "1=1"]


def test_a_network_is_learned_saved_and_asked(tmp_path):
    rows = need("pandas").DataFrame({"rain": ["no", "no", "no", "<yes>"], "wet": [False, False, True, True]})
    network = paceline.Network.learn(rows, {"wet": ["rain"]}, prior=0.5)
    np.testing.assert_allclose(network.table("rain"), [1.5 / 5, 3.5 / 5])
    np.testing.assert_allclose(network.table("wet"), [[0.5 / 2, 1.5 / 2], [2.5 / 4, 1.5 / 4]])
    network.save(tmp_path / "n.xml")
    for model in (network, tmp_path / "n.xml"):
        assert paceline.infer(model, evidence={"wet": True})["rain"]["no"] == pytest.approx(0.2625 / 0.4875)
    states, even = {"a": ["x", "y"], "b": ["x", "y"]}, np.full((2, 2), 0.5)
    for words, call in [
        ("complete rows", lambda: paceline.Network.learn({"a": ["x", None]}, {"a": []})),
        ("cycle", lambda: paceline.Network(states, {"a": ["b"], "b": ["a"]}, {"a": even, "b": even})),
        ("add up to 1", lambda: paceline.Network(states, None, {"a": [1, 1], "b": [1, 0]})),
        ("no variable", lambda: paceline.Network(states, {"a": ["c"]}, {"a": even, "b": [1, 0]})),
    ]:
        with pytest.raises(paceline.DataError, match=words):
            call()
