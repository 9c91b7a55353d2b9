// What every kernel source may assume, under NVRTC, hipRTC and the emulator.
//
// Multiplications and additions are never fused unless a kernel calls fma(), so arithmetic has the CPU's bits.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;

// KERNEL name(arguments) { ... }, with __launch_bounds__(threads) before the name if wanted.
#define KERNEL extern "C" __global__ void
#define DEVICE __device__ __forceinline__

// Declares `type* name`, the launch's dynamic shared memory, aligned to 16 bytes.
#ifdef PACELINE_EMULATOR
#define DYNAMIC_SHARED(type, name) type* const name = (type*)emulator::dynamic_shared
#else
extern __shared__ uint4 paceline_dynamic_shared[];
#define DYNAMIC_SHARED(type, name) type* const name = (type*)paceline_dynamic_shared
#endif

// Exchanges within each run of 32 threads, all of which must take part. AMD's 64-lane warps act as two such runs, so
// that no kernel depends on the vendor. They do not order memory: only __syncthreads() does.
#define LANES 32
#if defined(__HIPCC_RTC__)
template <class T> DEVICE T shuffle(T value, int lane) { return __shfl(value, lane, LANES); }
template <class T> DEVICE T shuffle_xor(T value, int mask) { return __shfl_xor(value, mask, LANES); }
template <class T> DEVICE T shuffle_up(T value, u32 by) { return __shfl_up(value, by, LANES); }
template <class T> DEVICE T shuffle_down(T value, u32 by) { return __shfl_down(value, by, LANES); }
DEVICE u32 ballot(bool vote) { return (u32)(__ballot(vote) >> (__lane_id() & LANES)); }
#else
template <class T> DEVICE T shuffle(T value, int lane) { return __shfl_sync(~0u, value, lane); }
template <class T> DEVICE T shuffle_xor(T value, int mask) { return __shfl_xor_sync(~0u, value, mask); }
template <class T> DEVICE T shuffle_up(T value, u32 by) { return __shfl_up_sync(~0u, value, by); }
template <class T> DEVICE T shuffle_down(T value, u32 by) { return __shfl_down_sync(~0u, value, by); }
DEVICE u32 ballot(bool vote) { return __ballot_sync(~0u, vote); }
#endif

// This thread's number in the grid's x direction, and the number of such threads.
DEVICE u64 grid_thread() { return (u64)blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE u64 grid_threads() { return (u64)gridDim.x * blockDim.x; }
