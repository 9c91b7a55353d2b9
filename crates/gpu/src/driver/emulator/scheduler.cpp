// Runs a grid on one host thread: each GPU thread is a fibre, and a seeded generator picks which runs next.
//
// The kernels' __shared__ arrays are all of this library's zero-initialised data, which is poisoned before each block.
// So everything here is marked KEPT, to be stored elsewhere.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define KEPT __attribute__((section(".data")))

// The linker's marks: the start of the library's image, and the bounds of its zero-initialised data.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], __bss_start[], _end[];

#if defined(__x86_64__)
// swapcontext makes a system call, which would take most of a test's time.
struct Context { void* stack; };
extern "C" __attribute__((visibility("hidden"))) void switch_context(Context* from, Context* to);
asm(".pushsection .text\nswitch_context:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov (%rsi), %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
    "pop %rax; jmp *%rax\n.popsection");
static void prepare(Context* context, char* stack, size_t bytes, void (*start)()) {
    void** top = (void**)(stack + bytes);
    top[-2] = (void*)start;
    context->stack = top - 8;
}
#else
#include <ucontext.h>
typedef ucontext_t Context;
static void switch_context(Context* from, Context* to) { swapcontext(from, to); }
static void prepare(Context* context, char* stack, size_t bytes, void (*start)()) {
    getcontext(context);
    context->uc_stack.ss_sp = stack;
    context->uc_stack.ss_size = bytes;
    makecontext(context, start, 0);
}
#endif

namespace emulator {

struct Index { unsigned x, y, z; };
struct Span { uintptr_t start, end; };

// As `Request` in mod.rs.
struct Request {
    uint32_t grid[2], block, shared_bytes;
    uint64_t seed;
    void* const* values;
    const size_t* sizes;
    size_t arguments;
    const Span* allocations;
    size_t allocation_count;
};

const int POISON = 0xff;
const unsigned MAX_THREADS = 1024, LANES = 32, HOST = MAX_THREADS;
// Not a multiple of a page, so that the stacks' tops do not compete for the same cache sets.
const size_t STACK_BYTES = 64 * 1024 + 320;

struct Warp {
    // Two sets in turn, so that a lane may offer its next value before the others have read the last.
    unsigned long long offered[2][LANES];
    unsigned turn, alive, waiting, waiters[LANES];
};

struct Machine {
    char stacks[MAX_THREADS][STACK_BYTES];
    alignas(16) char arguments[8192];
    void* values[64];
    Context contexts[MAX_THREADS + 1];
    unsigned ready[MAX_THREADS], ready_count, at_barrier[MAX_THREADS], barrier_count, alive;
    Warp warps[MAX_THREADS / LANES];
    const Request* request;
    void (*call)(void* const*);
    uint64_t random;
    Span shared, recent;
    char fault[256];
};

KEPT Index thread, block, block_size, grid_size;
KEPT void* dynamic_shared;
KEPT static Machine* machine;

static unsigned below(unsigned bound) {
    machine->random = machine->random * 6364136223846793005ull + 1442695040888963407ull;
    return (machine->random >> 32) * bound >> 32;
}

static void resume(unsigned next) {
    unsigned current = thread.x;
    thread.x = next;
    if (next != current) switch_context(machine->contexts + current, machine->contexts + next);
}

// Abandons the launch. Fibres own nothing, so their stacks need no unwinding.
static void fail(const char* problem) {
    snprintf(machine->fault, sizeof machine->fault, "thread %u of block (%u, %u) %s", thread.x, block.x, block.y, problem);
    resume(HOST);
}

// Gives way to a random thread that can run. As on a card, a barrier does not wait for threads that have returned.
static void schedule() {
    Machine& m = *machine;
    if (m.ready_count == 0) {
        if (m.alive == 0) return resume(HOST);
        if (m.barrier_count < m.alive) return fail("is stuck: some lanes wait at a shuffle and others at a barrier");
        memcpy(m.ready, m.at_barrier, m.alive * sizeof(unsigned));
        m.ready_count = m.alive;
        m.barrier_count = 0;
    }
    unsigned* pick = m.ready + below(m.ready_count);
    unsigned next = *pick;
    *pick = m.ready[--m.ready_count];
    resume(next);
}

void barrier() {
    machine->at_barrier[machine->barrier_count++] = thread.x;
    schedule();
}

const unsigned long long* exchange(unsigned long long value) {
    Warp& warp = machine->warps[thread.x / LANES];
    if (warp.alive < LANES) fail("shuffles in a warp that is not whole");
    unsigned long long* offered = warp.offered[warp.turn];
    offered[thread.x % LANES] = value;
    warp.waiters[warp.waiting++] = thread.x;
    if (warp.waiting == LANES) {
        for (unsigned waiter : warp.waiters) machine->ready[machine->ready_count++] = waiter;
        warp.waiting = 0;
        warp.turn ^= 1;
    }
    schedule();
    return offered;
}

static void fibre() {
    machine->call(machine->values);
    machine->alive--;
    machine->warps[thread.x / LANES].alive--;
    schedule();
}

static bool holds(Span span, uintptr_t address, size_t bytes) {
    return address >= span.start && address < span.end && bytes <= span.end - address;
}

static void check_allocation(uintptr_t address, size_t bytes) {
    const Span* spans = machine->request->allocations;
    size_t count = machine->request->allocation_count;
    while (count > 1) {
        size_t half = count / 2;
        if (spans[half].start <= address) spans += half;
        count -= half;
    }
    if (count == 0 || !holds(*spans, address, bytes)) fail("went out of bounds");
    machine->recent = *spans;
}

// Every load and store of a kernel comes here first.
static inline void access(void* pointer, size_t bytes, size_t alignment, bool store) {
    Machine& m = *machine;
    uintptr_t address = (uintptr_t)pointer;
    if (address - (uintptr_t)machine < sizeof(Machine)) return;
    if (address % alignment) fail("used a misaligned address");
    bool known = holds({(uintptr_t)__ehdr_start, (uintptr_t)_end}, address, bytes) || holds(m.shared, address, bytes);
    if (!known && !holds(m.recent, address, bytes)) check_allocation(address, bytes);
    // A thread stopped here has loaded what it means to update, and will overwrite what others add meanwhile.
    if (store && below(4) == 0) {
        m.ready[m.ready_count++] = thread.x;
        schedule();
    }
}

static void run_block() {
    Machine& m = *machine;
    memset(__bss_start, POISON, _end - __bss_start);
    memset(dynamic_shared, POISON, m.request->shared_bytes);
    m.ready_count = m.alive = block_size.x;
    m.barrier_count = 0;
    for (Warp& warp : m.warps) warp.alive = warp.waiting = 0;
    for (unsigned index = 0; index < block_size.x; index++) {
        m.ready[index] = index;
        m.warps[index / LANES].alive++;
        prepare(m.contexts + index, m.stacks[index], STACK_BYTES, fibre);
    }
    thread = {HOST, 0, 0};
    schedule();
}

static const char* take_arguments(const Request* request, const size_t* sizes, size_t count) {
    Machine& m = *machine;
    if (request->arguments != count) {
        snprintf(m.fault, sizeof m.fault, "it takes %zu arguments and was given %zu", count, request->arguments);
        return m.fault;
    }
    for (size_t index = 0, used = 0, total = 0; index < count; used += (sizes[index++] + 15) / 16 * 16) {
        if (request->sizes[index] != sizes[index]) {
            const char* format = "argument %zu takes %zu bytes and was given %zu";
            snprintf(m.fault, sizeof m.fault, format, index, sizes[index], request->sizes[index]);
            return m.fault;
        }
        if ((total += sizes[index]) > 4096) return "a card takes at most 4,096 bytes of arguments";
        m.values[index] = memcpy(m.arguments + used, request->values[index], sizes[index]);
    }
    return nullptr;
}

const char* run(const Request* request, const size_t* sizes, size_t count, void (*call)(void* const*)) {
    if (!machine) {
        void* pages = mmap(0, sizeof(Machine), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED) return "the host has no memory for the fibres";
        machine = (Machine*)pages;
    }
    if (const char* mismatch = take_arguments(request, sizes, count)) return mismatch;
    Machine& m = *machine;
    m.request = request;
    m.call = call;
    m.random = request->seed;
    m.recent = {0, 0};
    m.fault[0] = 0;
    dynamic_shared = aligned_alloc(16, (request->shared_bytes / 16 + 1) * 16);
    m.shared = {(uintptr_t)dynamic_shared, (uintptr_t)dynamic_shared + request->shared_bytes};
    block_size = {request->block, 1, 1};
    grid_size = {request->grid[0], request->grid[1], 1};
    // A stride that is a prime larger than either side of the grid visits every block once, out of order.
    uint64_t blocks = (uint64_t)grid_size.x * grid_size.y, at = below(~0u) % blocks;
    for (uint64_t done = 0; done < blocks && !m.fault[0]; done++, at = (at + 2654435761ull) % blocks) {
        block = {(unsigned)(at % grid_size.x), (unsigned)(at / grid_size.x), 0};
        run_block();
    }
    free(dynamic_shared);
    return m.fault[0] ? m.fault : nullptr;
}

__attribute__((destructor)) static void release() {
    if (machine) munmap(machine, sizeof(Machine));
}

}

// The calls that -fsanitize=thread plants in the kernels.
extern "C" {
#define HOOKS(bytes) \
    void __tsan_read##bytes(void* at) { emulator::access(at, bytes, bytes, false); } \
    void __tsan_write##bytes(void* at) { emulator::access(at, bytes, bytes, true); } \
    void __tsan_unaligned_read##bytes(void* at) { emulator::access(at, bytes, 1, false); } \
    void __tsan_unaligned_write##bytes(void* at) { emulator::access(at, bytes, 1, true); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8)
// A structure of 16 bytes comes here too, and may be aligned to only 8.
void __tsan_read16(void* at) { emulator::access(at, 16, 8, false); }
void __tsan_write16(void* at) { emulator::access(at, 16, 8, true); }
void __tsan_unaligned_read16(void* at) { emulator::access(at, 16, 1, false); }
void __tsan_unaligned_write16(void* at) { emulator::access(at, 16, 1, true); }
void __tsan_read_range(void* at, size_t bytes) { emulator::access(at, bytes, 1, false); }
void __tsan_write_range(void* at, size_t bytes) { emulator::access(at, bytes, 1, true); }
void* __tsan_memcpy(void* to, const void* from, size_t bytes) { return memcpy(to, from, bytes); }
void* __tsan_memmove(void* to, const void* from, size_t bytes) { return memmove(to, from, bytes); }
void* __tsan_memset(void* to, int value, size_t bytes) { return memset(to, value, bytes); }
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
}
