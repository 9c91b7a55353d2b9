"""PGMax on the grid that `belief.py` saved: prints its updates per CPU second, and saves its marginals."""

import json
import sys
import time

import jax
import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup

folder, sweeps = sys.argv[1], int(sys.argv[2])
grid = np.load(f"{folder}/grid.npz")
fields, edges = grid["fields"], grid["edges"]
variables = vgroup.NDVarArray(num_states=fields.shape[1], shape=(len(fields),))
graph = fgraph.FactorGraph(variable_groups=variables)
pairs = [[variables[a], variables[b]] for a, b in edges.tolist()]
graph.add_factors(fgroup.PairwiseFactorGroup(variables_for_factors=pairs, log_potential_matrix=grid["coupling"]))
inferer = infer.build_inferer(graph.bp_state, backend="bp")
start = inferer.init(evidence_updates={variables: fields})
run = jax.jit(lambda arrays: inferer.run(arrays, num_iters=sweeps, damping=0.0, temperature=1.0))
# The first call compiles.
jax.block_until_ready(run(start))
rates = []
for _ in range(3):
    started = time.process_time()
    arrays = jax.block_until_ready(run(start))
    rates.append(2 * len(edges) * sweeps / (time.process_time() - started))
np.save(f"{folder}/peer.npy", infer.get_marginals(inferer.get_beliefs(arrays))[variables])
print(json.dumps(sorted(rates)[1]))
