// What the stand-in driver and a kernel that g++ has compiled know of each other.

#pragma once

using size_t = decltype(sizeof 0);

constexpr size_t DEVICE_BIT = size_t{1} << 54;

struct Services {
    void* (*on_host)(size_t address);
    // The bytes from a device address to the end of its allocation.
    size_t (*room)(size_t address);
    void (*fail)();
};

struct Entry {
    // Of the parameters, and then 0.
    void (*sizes)(size_t*);
    // The shape is the blocks and then the threads.
    void (*run)(void** parameters, const unsigned* shape, const Services*);
};
