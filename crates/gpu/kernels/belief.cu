// Belief propagation on a pairwise graph. It repeats the CPU's arithmetic operation for operation, so the messages have
// the same bits. `Layout` in the belief crate describes the arrays.

struct Graph {
    const u32 *starts, *reverse, *receivers;
    const double* priors;
    const float* matrices;
    const u8* flips;
    float *messages, *cavities;
    // A flag for each node. Null without a queue.
    u32* queued;
    // The updates, and the bits of the greatest change.
    u64* tally;
    u32 states, width, stride, maximise;
    float tolerance, damping;
};

// Sending a message takes more registers than a larger block has for each thread.
#define MOST_THREADS 256
#define PLAIN_DEGREE 20
#define BELIEF_FLOOR 1e-27
#define CAVITY_FLOOR 1e-18f
#define ELSEWHERE 0xffffffffu
#define ENDLESS __longlong_as_double(0x7ff0000000000000ll)

template <class T> DEVICE T larger(T a, T b) { return a > b ? a : b; }
template <class T> DEVICE T within(T value, T low, T high) { return larger(value < high ? value : high, low); }

DEVICE float incoming(const Graph& g, u32 slot, u32 state) { return g.messages[(u64)g.reverse[slot] * g.width + state]; }

DEVICE double product(const Graph& g, double start, u32 first, u32 end, u32 state) {
    for (u32 slot = first; slot < end; slot++) start *= (double)incoming(g, slot, state);
    return start;
}

// One state's weight in a node's belief; its logarithm if the node has more than PLAIN_DEGREE edges.
DEVICE double weight(const Graph& g, u32 node, u32 first, u32 end, u32 state) {
    const double prior = g.priors[(u64)node * g.width + state];
    if (end - first <= PLAIN_DEGREE) return product(g, prior, first, end, state);
    double sum = prior == 0.0 ? -ENDLESS : prior == ENDLESS ? ENDLESS : same_ln(prior);
    for (u32 slot = first; slot < end; slot += PLAIN_DEGREE) sum += same_ln(product(g, 1.0, slot, min(slot + PLAIN_DEGREE, end), state));
    return sum;
}

// Writes a node's cavities.
DEVICE void gather(const Graph& g, u32 node, u32 first, u32 end) {
    const bool in_logs = end - first > PLAIN_DEGREE;
    if (g.width == 1) {
        const double ratio = weight(g, node, first, end, 0);
        const float belief = (float)within(in_logs ? same_exp(ratio) : ratio, BELIEF_FLOOR, 1.0 / BELIEF_FLOOR);
        for (u32 slot = first; slot < end; slot++) g.cavities[slot] = within(belief / incoming(g, slot, 0), CAVITY_FLOOR, 1.0f / CAVITY_FLOOR);
        return;
    }
    // The weights are found twice, so that a thread needs no room for any number of states.
    double most = -ENDLESS;
    for (u32 state = 0; state < g.states; state++) most = larger(most, weight(g, node, first, end, state));
    for (u32 state = 0; state < g.states; state++) {
        const double unscaled = weight(g, node, first, end, state);
        const float belief = (float)larger(in_logs ? same_exp(larger(unscaled - most, -100.0)) : unscaled * (1.0 / most), BELIEF_FLOOR);
        for (u32 slot = first; slot < end; slot++) g.cavities[(u64)slot * g.width + state] = belief / larger(incoming(g, slot, state), CAVITY_FLOOR);
    }
}

DEVICE float join(const Graph& g, float a, float b) { return g.maximise ? larger(a, b) : a + b; }

// L of a message's weights, from `column` on: the even rows of the matrix, and then the odd ones.
template <u32 L> DEVICE void multiply(const Graph& g, const float* matrix, const float* cavity, u32 column, float (&sums)[L]) {
    for (u32 first = 0; first < 2; first++) {
        float partial[L] = {};
        for (u32 row = first; row < g.states; row += 2) {
#pragma unroll
            for (u32 lane = 0; lane < L; lane++) partial[lane] = join(g, partial[lane], matrix[row * g.width + column + lane] * cavity[row]);
        }
#pragma unroll
        for (u32 lane = 0; lane < L; lane++) sums[lane] = first == 0 ? partial[lane] : join(g, sums[lane], partial[lane]);
    }
}

template <u32 L> DEVICE float send_vector(const Graph& g, const float* matrix, const float* cavity, float* message) {
    float sums[L], total[L] = {}, change = 0.0f;
    for (u32 column = 0; column < g.width; column += L) {
        multiply(g, matrix, cavity, column, sums);
#pragma unroll
        for (u32 lane = 0; lane < L; lane++) total[lane] += sums[lane];
    }
#pragma unroll
    for (u32 span = L / 2; span > 0; span /= 2) {
#pragma unroll
        for (u32 lane = 0; lane < span; lane++) total[lane] += total[lane + span];
    }
    const float scale = 1.0f / total[0];
    for (u32 column = 0; column < g.width; column += L) {
        if (g.width > L) multiply(g, matrix, cavity, column, sums);
#pragma unroll
        for (u32 lane = 0; lane < L; lane++) {
            const float fresh = sums[lane] * scale, old = message[column + lane];
            change = larger(change, fabsf(fresh - old));
            message[column + lane] = (1.0f - g.damping) * fresh + g.damping * old;
        }
    }
    return change;
}

DEVICE void enqueue(const Graph& g, u32 node) {
    if (node != ELSEWHERE) atomicExch(&g.queued[node], 1u);
}

// Replaces a slot's message, queues whom that concerns, and returns how far it would move undamped.
DEVICE float send(const Graph& g, u32 slot) {
    const float* matrix = g.matrices + (u64)slot * g.stride + (g.flips && g.flips[slot] ? g.states * max(g.width, 2u) : 0);
    const float* cavity = g.cavities + (u64)slot * g.width;
    float *message = g.messages + (u64)slot * g.width, change;
    if (g.width == 1) {
        const float fresh = join(g, matrix[1], matrix[3] * *cavity) / join(g, matrix[0], matrix[2] * *cavity), old = *message;
        const float new_share = (1.0f - g.damping) * (1.0f + old), old_share = g.damping * (1.0f + fresh);
        change = fabsf(fresh - old) / ((1.0f + fresh) * (1.0f + old));
        *message = g.damping == 0.0f ? fresh : (new_share * fresh + old_share * old) / (new_share + old_share);
    } else {
        change = g.width == 4   ? send_vector<4>(g, matrix, cavity, message)
                 : g.width == 8 ? send_vector<8>(g, matrix, cavity, message)
                                : send_vector<16>(g, matrix, cavity, message);
    }
    if (g.queued && change > g.tolerance) {
        enqueue(g, g.receivers[slot]);
        if (g.damping > 0.0f) enqueue(g, g.receivers[g.reverse[slot]]);
    }
    return change;
}

// Every thread of the block must call it. Floats that are not negative are ordered as their bits.
DEVICE void add_to_tally(const Graph& g, u32 updates, float change) {
    for (int mask = LANES / 2; mask > 0; mask /= 2) {
        updates += shuffle_xor(updates, mask);
        change = larger(change, shuffle_xor(change, mask));
    }
    if (threadIdx.x % LANES == 0 && updates > 0) {
        atomicAdd(&g.tally[0], (u64)updates);
        atomicMax(&g.tally[1], (u64)__float_as_uint(change));
    }
}

// Takes a node out of the queue. Without a queue, every node is due.
DEVICE bool is_due(const Graph& g, u32 node) { return !g.queued || atomicExch(&g.queued[node], 0u); }

// By node: a thread for each node of one colour.
KERNEL __launch_bounds__(MOST_THREADS, 1) by_node(Graph g, u32 first_node, u32 end_node) {
    u32 updates = 0;
    float change = 0.0f;
    for (u64 node = first_node + grid_thread(); node < end_node; node += grid_threads()) {
        if (!is_due(g, node)) continue;
        const u32 first = g.starts[node], end = g.starts[node + 1];
        gather(g, node, first, end);
        for (u32 slot = first; slot < end; slot++) change = larger(change, send(g, slot));
        updates += end - first;
    }
    add_to_tally(g, updates, change);
}

// By edge, first half: a thread for each node. With a queue, it appends the node's slots to `due`, after their count.
KERNEL gather_nodes(Graph g, u32 nodes, u32* due) {
    for (u64 node = grid_thread(); node < nodes; node += grid_threads()) {
        if (!is_due(g, node)) continue;
        const u32 first = g.starts[node], end = g.starts[node + 1];
        gather(g, node, first, end);
        if (!due) continue;
        u32* place = due + 1 + atomicAdd(due, end - first);
        for (u32 slot = first; slot < end; slot++) *place++ = slot;
    }
}

// By edge, second half: a thread for each directed edge, or for each that is due.
KERNEL __launch_bounds__(MOST_THREADS, 1) by_edge(Graph g, u32 slots, const u32* due) {
    u32 updates = 0;
    float change = 0.0f;
    for (u64 index = grid_thread(), count = due ? due[0] : slots; index < count; index += grid_threads(), updates++)
        change = larger(change, send(g, due ? due[1 + index] : index));
    add_to_tally(g, updates, change);
}

// Copies the messages that leave for other ranks into `parcel`.
KERNEL export_messages(Graph g, u32 count, const u32* indices, float* parcel) {
    for (u64 at = grid_thread(); at < (u64)count * g.width; at += grid_threads())
        parcel[at] = g.messages[(u64)indices[at / g.width] * g.width + at % g.width];
}

KERNEL import_messages(Graph g, u32 count, const u32* indices, const float* parcel) {
    for (u64 index = grid_thread(); index < count; index += grid_threads()) {
        float *message = g.messages + (u64)indices[index] * g.width, change = 0.0f;
        for (u32 state = 0; state < g.width; state++) {
            const float fresh = parcel[index * g.width + state], old = message[state];
            change = larger(change, fabsf(fresh - old) / (g.width == 1 ? (1.0f + fresh) * (1.0f + old) : 1.0f));
            message[state] = fresh;
        }
        if (g.queued && change > g.tolerance * (1.0f - g.damping)) enqueue(g, g.receivers[indices[index]]);
    }
}
