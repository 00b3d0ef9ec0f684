// Preloaded, this makes any MPI a CUDA-aware one for the stand-in driver: it says so, and takes device addresses.

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <cstdio>
#include <cstdlib>

#include "kernel.h"

static void* on_host(const void* pointer) {
    const size_t address = reinterpret_cast<size_t>(pointer);
    if (address & DEVICE_BIT && getenv("STAND_IN_TELLS")) fputs("MPI has a device address\n", stderr);
    return reinterpret_cast<void*>(address & ~DEVICE_BIT);
}

extern "C" {

int MPIX_Query_cuda_support() { return 1; }

int MPI_Isend(const void* from, int count, MPI_Datatype type, int peer, int tag, MPI_Comm world, MPI_Request* request) {
    return PMPI_Isend(on_host(from), count, type, peer, tag, world, request);
}

int MPI_Irecv(void* to, int count, MPI_Datatype type, int peer, int tag, MPI_Comm world, MPI_Request* request) {
    return PMPI_Irecv(on_host(to), count, type, peer, tag, world, request);
}
}
