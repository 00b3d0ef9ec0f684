// A libcuda.so.1 for tests, with no GPU behind it. It is as strict and as disorderly as CUDA allows:
//
// - A device address has a high bit set, so the host crashes if it touches one. New memory holds rubbish, and lies
//   between two pages that cannot be touched.
// - Streams run in a seeded random order, and only while somebody asks for an event. Some work is held back for long.
// - It aborts on a copy that leaves its memory, on one from memory that is not pinned, and on a call with no context.
// - It aborts on a copy between two GPUs that have no access to each other, which a real driver would make slowly.
//
// STAND_IN_SEED, STAND_IN_GPUS, STAND_IN_MEMORY (bytes) and STAND_IN_CUDA (as 12040) describe the machine.
// STAND_IN_DEAF=N has stream N of every five ignore its waits. STAND_IN_ALLOCATIONS=N aborts at allocation N. With
// STAND_IN_COUNTS it tells at the end how many bytes were copied from the device to the host.

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "kernel.h"

namespace {

enum Code { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, NOT_FOUND = 500, NOT_READY = 600, LAUNCH_FAILED = 719 };

constexpr size_t PAGE = 4096;
// Larger work runs on a thread of its own, so that the caller goes on as it would beside a GPU.
constexpr size_t SHORT_WORK = 1 << 20;

long setting(const char* name, long usual) {
    const char* text = getenv(name);
    return text ? atol(text) : usual;
}

[[noreturn]] void refuse(const char* what) {
    fprintf(stderr, "stand-in driver: %s\n", what);
    abort();
}

using Mark = std::shared_ptr<bool>;

struct Work {
    std::function<void()> run;
    Mark awaited;
    size_t size = 0;
    unsigned long ripe = 0;
};

struct Stream {
    std::deque<Work> queue;
    bool is_busy = false, is_deaf = false;
};

struct Machine {
    std::recursive_mutex mutex;
    std::mt19937_64 dice{static_cast<unsigned long>(setting("STAND_IN_SEED", 0))};
    std::vector<Stream*> streams;
    std::map<size_t, size_t> device, pinned;  // start to length
    std::map<size_t, void*> owners;           // start to context
    std::set<std::pair<void*, void*>> peers;
    size_t used = 0, downloaded = 0;
    unsigned long queries = 0;
    bool has_failed = false;
};

// Never destroyed, since threads may still call as the process ends.
Machine& machine = *new Machine;
thread_local void* context = nullptr;

__attribute__((destructor)) void tell_counts() {
    if (setting("STAND_IN_COUNTS", 0)) fprintf(stderr, "bytes copied to the host: %zu\n", machine.downloaded);
}

struct Call {
    std::lock_guard<std::recursive_mutex> guard{machine.mutex};
    Call() { if (!context) refuse("a call with no current context"); }
};

// The bytes from this address to the end of its allocation.
size_t room(const std::map<size_t, size_t>& table, size_t address) {
    auto next = table.upper_bound(address);
    if (next == table.begin()) return 0;
    auto [start, length] = *--next;
    return address < start + length ? start + length - address : 0;
}

char* checked(size_t address, size_t length) {
    std::lock_guard guard(machine.mutex);
    if (room(address & DEVICE_BIT ? machine.device : machine.pinned, address) < std::max<size_t>(length, 1))
        refuse("memory that is freed, too short, or neither a GPU's nor pinned");
    return reinterpret_cast<char*>(address & ~DEVICE_BIT);
}

Code enqueue(Stream* stream, Work work) {
    if (machine.has_failed) return LAUNCH_FAILED;
    if (!stream) refuse("work in the default stream");
    if (work.size) work.ripe = machine.queries + (machine.dice() % 4 ? machine.dice() % 3 : 40);
    stream->queue.push_back(std::move(work));
    return SUCCESS;
}

void step() {
    std::vector<Stream*> ready;
    for (Stream* stream : machine.streams) {
        if (stream->is_busy || stream->queue.empty()) continue;
        const Work& next = stream->queue.front();
        if (next.ripe <= machine.queries && (!next.awaited || *next.awaited)) ready.push_back(stream);
    }
    if (ready.empty()) return;
    Stream* stream = ready[machine.dice() % ready.size()];
    Work work = std::move(stream->queue.front());
    stream->queue.pop_front();
    if (!work.run) return;
    if (work.size <= SHORT_WORK) return work.run();
    stream->is_busy = true;
    std::thread([stream, run = std::move(work.run)] {
        run();
        std::lock_guard guard(machine.mutex);
        stream->is_busy = false;
    }).detach();
}

// Of one stream, or of all.
void drain(Stream* only) {
    for (;; std::this_thread::yield()) {
        Call call;
        auto has_work = [&](Stream* stream) { return (!only || stream == only) && (stream->is_busy || !stream->queue.empty()); };
        if (std::none_of(machine.streams.begin(), machine.streams.end(), has_work)) return;
        machine.queries++;
        step();
    }
}

size_t pages_for(size_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

// It ends at the guard page, as nearly as its alignment allows.
size_t map(size_t bytes) {
    void* mapping = mmap(nullptr, pages_for(bytes) + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return 0;
    char* first = static_cast<char*>(mapping) + PAGE;
    if (mprotect(first, pages_for(bytes), PROT_READ | PROT_WRITE)) return 0;
    memset(first, 0xa5, pages_for(bytes));
    return reinterpret_cast<size_t>(first) + (pages_for(bytes) - bytes) / 256 * 256;
}

Code release(std::map<size_t, size_t>& table, size_t address) {
    drain(nullptr);
    Call call;
    auto found = table.find(address);
    if (found == table.end()) refuse("freeing what is not allocated");
    munmap(reinterpret_cast<void*>(((address & ~DEVICE_BIT) & ~(PAGE - 1)) - PAGE), pages_for(found->second) + 2 * PAGE);
    machine.used -= address & DEVICE_BIT ? found->second : 0;
    machine.owners.erase(address);
    table.erase(found);
    return SUCCESS;
}

const Services SERVICES = {
    [](size_t address) -> void* {
        return checked(address, 1);
    },
    [](size_t address) {
        std::lock_guard guard(machine.mutex);
        return room(machine.device, address);
    },
    [] {
        std::lock_guard guard(machine.mutex);
        machine.has_failed = true;
    },
};

}  // namespace

extern "C" {

Code cuInit(unsigned) { return setting("STAND_IN_GPUS", 1) ? SUCCESS : NO_DEVICE; }
Code cuGetErrorName(Code code, const char** name) { return *name = "CUDA_ERROR_LAUNCH_FAILED", code == LAUNCH_FAILED ? SUCCESS : INVALID_VALUE; }
// The real NVRTC looks for the driver's cache of kernels through this, and does without if it is refused.
Code cuGetExportTable(const void** table, const void*) { return *table = nullptr, NOT_FOUND; }
Code cuDriverGetVersion(int* version) { return *version = setting("STAND_IN_CUDA", 13000), SUCCESS; }
Code cuDeviceGetCount(int* count) { return *count = setting("STAND_IN_GPUS", 1), SUCCESS; }
Code cuDeviceGet(int* device, int number) { return *device = number, SUCCESS; }
Code cuDeviceGetName(char* name, int length, int) { return snprintf(name, length, "stand-in"), SUCCESS; }
Code cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = setting("STAND_IN_MEMORY", 8L << 30), SUCCESS; }
// It is asked only for the two parts of its compute capability, 9.0.
Code cuDeviceGetAttribute(int* value, int attribute, int) { return *value = attribute == 75 ? 9 : 0, SUCCESS; }
Code cuDevicePrimaryCtxRetain(void** made, int device) { return *made = reinterpret_cast<void*>(device + 1L), SUCCESS; }
Code cuCtxGetCurrent(void** current) { return *current = context, SUCCESS; }
Code cuCtxSetCurrent(void* current) { return context = current, SUCCESS; }
Code cuCtxGetStreamPriorityRange(int* least, int* most) { return *least = 0, *most = -5, SUCCESS; }

Code cuCtxEnablePeerAccess(void* peer, unsigned) {
    Call call;
    return peer != context && machine.peers.emplace(context, peer).second ? SUCCESS : INVALID_VALUE;
}

static void count_allocation() {
    static long made = 0;
    if (++made == setting("STAND_IN_ALLOCATIONS", 0)) refuse("memory is not used again");
}

Code cuMemAlloc_v2(size_t* address, size_t bytes) {
    Call call;
    count_allocation();
    size_t total, start;
    cuDeviceTotalMem_v2(&total, 0);
    if (!bytes) return INVALID_VALUE;
    if (bytes > total - machine.used || !(start = map(bytes))) return OUT_OF_MEMORY;
    machine.used += machine.device[*address = start | DEVICE_BIT] = bytes;
    machine.owners[*address] = context;
    return SUCCESS;
}

Code cuMemHostAlloc(size_t* address, size_t bytes, unsigned) {
    if (!(*address = map(bytes))) return OUT_OF_MEMORY;
    Call call;
    count_allocation();
    return machine.pinned[*address] = bytes, SUCCESS;
}

Code cuMemFree_v2(size_t address) { return release(machine.device, address); }
Code cuMemFreeHost(size_t address) { return release(machine.pinned, address); }

Code cuStreamCreateWithPriority(Stream** stream, unsigned, int priority) {
    Call call;
    thread_local long made = 0;
    if ((priority < 0) != (made % 5 == 3)) refuse("the stream for halos, and no other, has to be urgent");
    machine.streams.push_back(*stream = new Stream);
    (*stream)->is_deaf = made++ % 5 == setting("STAND_IN_DEAF", -1);
    return SUCCESS;
}

Code cuStreamSynchronize(Stream* stream) { return drain(stream), SUCCESS; }

Code cuStreamDestroy_v2(Stream* stream) {
    drain(stream);
    Call call;
    machine.streams.erase(std::find(machine.streams.begin(), machine.streams.end(), stream));
    return delete stream, SUCCESS;
}

Code cuEventCreate(Mark** event, unsigned) { return *event = new Mark(new bool(true)), SUCCESS; }

Code cuEventRecord(Mark* event, Stream* stream) {
    Call call;
    *event = std::make_shared<bool>(false);
    return enqueue(stream, {[mark = *event] { *mark = true; }, nullptr});
}

#ifndef WITHOUT_WAITS
Code cuStreamWaitEvent(Stream* stream, Mark* event, unsigned) {
    Call call;
    return stream->is_deaf ? SUCCESS : enqueue(stream, {nullptr, *event});
}
#endif

Code cuEventQuery(Mark* event) {
    Call call;
    machine.queries++;
    for (int count = machine.dice() % 6; count > 0 && !**event; count--) step();
    return machine.has_failed ? LAUNCH_FAILED : **event ? SUCCESS : NOT_READY;
}

Code cuMemcpyAsync(size_t to, size_t from, size_t bytes, Stream* stream) {
    Call call;
    checked(to, bytes), checked(from, bytes);
    auto owner = [](size_t address) { return std::prev(machine.owners.upper_bound(address))->second; };
    if (from & to & DEVICE_BIT && owner(from) != owner(to) && !machine.peers.count({owner(to), owner(from)}))
        refuse("a copy between GPUs with no peer access");
    if (from & DEVICE_BIT && !(to & DEVICE_BIT)) machine.downloaded += bytes;
    return enqueue(stream, {[=] { memcpy(checked(to, bytes), checked(from, bytes), bytes); }, nullptr, bytes});
}

Code cuMemsetD8Async(size_t address, unsigned char value, size_t bytes, Stream* stream) {
    Call call;
    checked(address, bytes);
    return enqueue(stream, {[=] { memset(checked(address, bytes), value, bytes); }, nullptr, bytes});
}

// The stand-in compiler's image is the path of a library. A real one is taken too, and its kernels do nothing.
Code cuModuleLoadData(void** module, const char* image) {
    Call call;
    *module = image[0] == '/' ? dlopen(image, RTLD_NOW | RTLD_LOCAL) : &machine;
    if (!*module) refuse(dlerror());
    return SUCCESS;
}

Code cuModuleGetFunction(const Entry** entry, void* module, const char* name) {
    static const Entry idle = {[](size_t* sizes) { *sizes = 0; }, [](void**, const unsigned*, const Services*) {}};
    *entry = module == &machine ? &idle : static_cast<Entry*>(dlsym(module, (std::string("entry_") + name).c_str()));
    return *entry ? SUCCESS : NOT_FOUND;
}

Code cuLaunchKernel(const Entry* entry, unsigned a, unsigned b, unsigned c, unsigned x, unsigned y, unsigned z, unsigned,
                    Stream* stream, char** parameters, void**) {
    Call call;
    const size_t size = size_t{a} * b * c * x * y * z;
    if (!size || a >> 31 || b > 65535 || c > 65535 || x * y * z > 1024 || z > 64) return INVALID_VALUE;
    size_t sizes[4096];
    std::vector<std::vector<char>> values;
    entry->sizes(sizes);
    for (size_t index = 0; sizes[index]; index++) values.emplace_back(parameters[index], parameters[index] + sizes[index]);
    size_t bytes = 0;
    for (auto& value : values) bytes += value.size();
    if (bytes > 4096) refuse("more parameters than CUDA 12.0 takes");
    auto run = [=]() mutable {
        std::vector<void*> pointers;
        for (auto& value : values) pointers.push_back(value.data());
        const unsigned shape[] = {a, b, c, x, y, z};
        entry->run(pointers.data(), shape, &SERVICES);
    };
    return enqueue(stream, {run, nullptr, size});
}
}
