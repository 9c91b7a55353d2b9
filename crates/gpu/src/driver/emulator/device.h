// CUDA C's keywords and built-ins, for a host compiler. Only what NVRTC and hipRTC both have belongs here.

#define PACELINE_EMULATOR
#define __global__ __attribute__((used))
#define __device__
#define __host__
#define __constant__ const
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Blocks run one at a time, so static data is shared by exactly one block's threads.
#define __shared__ static

typedef __SIZE_TYPE__ size_t;

#pragma GCC visibility push(hidden)
namespace emulator {
struct Index { unsigned x, y, z; };
struct Request;
extern Index thread, block, block_size, grid_size;
extern void* dynamic_shared;
void barrier();
// The values that the 32 lanes around this thread offered, once all have.
const unsigned long long* exchange(unsigned long long value);
const char* run(const Request*, const size_t* sizes, size_t count, void (*call)(void* const*));
}
#pragma GCC visibility pop

#define threadIdx emulator::thread
#define blockIdx emulator::block
#define blockDim emulator::block_size
#define gridDim emulator::grid_size
#define warpSize 32

// The emulator's own accesses are neither checked nor interrupted, which is what makes the atomics atomic.
#define UNWATCHED __attribute__((no_sanitize("thread"), noinline))

inline void __syncthreads() { emulator::barrier(); }
inline void __threadfence() {}
inline void __threadfence_block() {}
template <class T> inline T __ldg(const T* address) { return *address; }

#define VECTORS(name, T) \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; }; \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(uchar, unsigned char) VECTORS(ushort, unsigned short) VECTORS(short, short) VECTORS(int, int)
VECTORS(uint, unsigned) VECTORS(longlong, long long) VECTORS(ulonglong, unsigned long long)
VECTORS(float, float) VECTORS(double, double)

#define BIT_CAST(name, To, From) inline To name(From value) { return __builtin_bit_cast(To, value); }
BIT_CAST(__double_as_longlong, long long, double) BIT_CAST(__longlong_as_double, double, long long)
BIT_CAST(__float_as_int, int, float) BIT_CAST(__int_as_float, float, int)
BIT_CAST(__float_as_uint, unsigned, float) BIT_CAST(__uint_as_float, float, unsigned)
inline int __double2hiint(double value) { return __double_as_longlong(value) >> 32; }
inline int __double2loint(double value) { return (int)__double_as_longlong(value); }
inline double __hiloint2double(int high, int low) {
    return __longlong_as_double((unsigned long long)high << 32 | (unsigned)low);
}

extern "C" {
double fma(double, double, double), fabs(double), sqrt(double), floor(double), ceil(double), rint(double);
double trunc(double), fmin(double, double), fmax(double, double), copysign(double, double), ldexp(double, int);
// These two differ in their last bit between platforms, so a kernel that must match the CPU cannot use them.
double exp(double), log(double);
float fmaf(float, float, float), fabsf(float), sqrtf(float), floorf(float), rintf(float);
float fminf(float, float), fmaxf(float, float);
long long llabs(long long), llrint(double);
int abs(int);
}
template <class T> inline bool isnan(T value) { return value != value; }
template <class T> inline bool isinf(T value) { return __builtin_isinf(value); }
template <class T> inline bool isfinite(T value) { return __builtin_isfinite(value); }
inline long long __double2ll_rn(double value) { return llrint(value); }
inline int __double2int_rn(double value) { return (int)llrint(value); }
inline float __double2float_rn(double value) { return (float)value; }
inline double __ll2double_rn(long long value) { return (double)value; }

#define ORDERED(T) \
    inline T min(T a, T b) { return b < a || a != a ? b : a; } \
    inline T max(T a, T b) { return b > a || a != a ? b : a; }
ORDERED(int) ORDERED(unsigned) ORDERED(long long) ORDERED(unsigned long long) ORDERED(float) ORDERED(double)

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

extern "C" void __tsan_write_range(void*, size_t);
#define ATOMIC(name, T, updated) \
    static UNWATCHED __attribute__((unused)) T name(T* address, T value) { \
        __tsan_write_range(address, sizeof(T)); \
        T old = *address; \
        *address = updated; \
        return old; \
    }
#define INTEGER_ATOMICS(T) \
    ATOMIC(atomicAdd, T, (unsigned long long)old + value) ATOMIC(atomicExch, T, value) \
    ATOMIC(atomicMax, T, old > value ? old : value) ATOMIC(atomicMin, T, old < value ? old : value) \
    ATOMIC(atomicOr, T, old | value) ATOMIC(atomicAnd, T, old & value) ATOMIC(atomicXor, T, old ^ value) \
    static UNWATCHED __attribute__((unused)) T atomicCAS(T* address, T expected, T value) { \
        __tsan_write_range(address, sizeof(T)); \
        T old = *address; \
        if (old == expected) *address = value; \
        return old; \
    }
// The cards' compilers lack the signed 64-bit forms.
INTEGER_ATOMICS(int) INTEGER_ATOMICS(unsigned) INTEGER_ATOMICS(unsigned long long)
ATOMIC(atomicSub, int, (unsigned)old - value) ATOMIC(atomicSub, unsigned, old - value)
ATOMIC(atomicAdd, float, old + value) ATOMIC(atomicAdd, double, old + value)

template <class T> UNWATCHED T __shfl_sync(unsigned, T value, int lane) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8, "a shuffle moves a number of 4 or 8 bytes");
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof(T));
    __builtin_memcpy(&value, emulator::exchange(bits) + (lane & 31), sizeof(T));
    return value;
}
template <class T> UNWATCHED T __shfl_xor_sync(unsigned all, T value, int mask) {
    return __shfl_sync(all, value, threadIdx.x ^ mask);
}
template <class T> UNWATCHED T __shfl_up_sync(unsigned all, T value, unsigned by) {
    return __shfl_sync(all, value, threadIdx.x - (threadIdx.x % 32 >= by ? by : 0));
}
template <class T> UNWATCHED T __shfl_down_sync(unsigned all, T value, unsigned by) {
    return __shfl_sync(all, value, threadIdx.x + (threadIdx.x % 32 + by < 32 ? by : 0));
}
static UNWATCHED __attribute__((unused)) unsigned __ballot_sync(unsigned, bool vote) {
    const unsigned long long* votes = emulator::exchange(vote);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++) bits |= (unsigned)votes[lane] << lane;
    return bits;
}

namespace emulator {
// Unpacks a launch's untyped arguments for a kernel, whose parameters give the sizes that they must have.
template <auto kernel> struct Entry;
template <class... Parameters, void (*kernel)(Parameters...)> struct Entry<kernel> {
    template <size_t... at> static UNWATCHED void call(void* const* values) {
        if constexpr (sizeof...(at) == sizeof...(Parameters)) kernel(*(Parameters*)values[at]...);
        else call<at..., sizeof...(at)>(values);
    }
    static UNWATCHED const char* launch(const Request* request) {
        const size_t sizes[] = {sizeof(Parameters)..., 0};
        return run(request, sizes, sizeof...(Parameters), call<>);
    }
};
}

#define ENTRY(name) \
    extern "C" __attribute__((visibility("default"))) UNWATCHED \
    const char* launch_##name(const emulator::Request* request) { return emulator::Entry<name>::launch(request); }
