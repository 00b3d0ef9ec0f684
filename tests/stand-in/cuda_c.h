// Enough of CUDA C for g++ to compile kernels whose threads do not wait for each other. It includes no system header,
// which keeps each compilation short.

#include "kernel.h"

#define __global__
#define __device__
#define __noinline__

extern "C" {
double sqrt(double), fabs(double), exp(double), log(double), sin(double), cos(double), copysign(double, double), fma(double, double, double);
float sqrtf(float), fabsf(float), expf(float), logf(float), sinf(float), cosf(float), copysignf(float, float), fmaf(float, float, float);
double floor(double), ceil(double), round(double), fmod(double, double);
float floorf(float), ceilf(float), roundf(float), fmodf(float, float);
}

namespace {

struct Dim {
    unsigned x, y, z;
};

thread_local Dim gridDim, blockDim, blockIdx, threadIdx;
thread_local const Services* services;

inline void __trap() { services->fail(); }
inline void __threadfence() {}
inline long long __double_as_longlong(double number) { return __builtin_bit_cast(long long, number); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline unsigned long long atomicAdd(unsigned long long* word, unsigned long long term) { return __atomic_fetch_add(word, term, 0); }
inline unsigned long long atomicOr(unsigned long long* word, unsigned long long bits) { return __atomic_fetch_or(word, bits, 0); }

template <class T> T on_host(T value) { return value; }
template <class T> T* on_host(T* pointer) { return static_cast<T*>(services->on_host(reinterpret_cast<size_t>(pointer))); }

// A table of pointers. What follows its last one is rubbish, and does no harm.
template <class T> T** on_host(T** table) {
    constexpr size_t MOST = 256;
    thread_local size_t copy[MOST];
    const size_t address = reinterpret_cast<size_t>(table), *entries = static_cast<size_t*>(services->on_host(address));
    for (size_t index = 0; index < MOST && 8 * index < services->room(address); index++) copy[index] = entries[index] & ~DEVICE_BIT;
    return reinterpret_cast<T**>(copy);
}

template <class Each> void for_each(Dim& index, Dim count, Each each) {
    // Backwards, which code that counts on an order does not expect.
    for (index.z = count.z; index.z-- > 0;)
        for (index.y = count.y; index.y-- > 0;)
            for (index.x = count.x; index.x-- > 0;) each();
}

template <size_t...> struct Indices {};

template <class... A, size_t... I> void run(void (*kernel)(A...), void** parameters, Indices<I...>) {
    [kernel](A... values) {
        for_each(blockIdx, gridDim, [&] { for_each(threadIdx, blockDim, [&] { kernel(values...); }); });
    }(on_host(*static_cast<A*>(parameters[I]))...);
}

template <auto kernel, class... A> constexpr Entry entry(void (*)(A...)) {
    return {
        [](size_t* sizes) { ((*sizes++ = sizeof(A)), ..., (*sizes = 0)); },
        [](void** parameters, const unsigned* shape, const Services* given) {
            gridDim = {shape[0], shape[1], shape[2]}, blockDim = {shape[3], shape[4], shape[5]}, services = given;
            run(kernel, parameters, Indices<__integer_pack(sizeof...(A))...>{});
        },
    };
}

}  // namespace

#define ENTRY(name) extern "C" const Entry entry_##name = entry<name>(name);
