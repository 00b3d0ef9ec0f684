/* An MPI program that calls the Rust library in lib.rs once a step, on its odd ranks.
 *
 *   cargo build --release --features mpi --example embedded
 *   mpicc examples/embedded/host.c -L target/release/examples -l embedded -o host
 *   LD_LIBRARY_PATH=target/release/examples mpirun -n 2 ./host
 */

#include <mpi.h>
#include <stddef.h>
#include <stdio.h>

int drift_start(MPI_Fint communicator, size_t cells);
double drift_step(void);
int drift_finish(void);

int main(int argc, char **argv) {
    int rank, size, total;
    MPI_Comm half;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
    MPI_Comm_size(half, &size);
    const int drifts = rank % 2;
    if (drifts && drift_start(MPI_Comm_c2f(half), 10)) MPI_Abort(MPI_COMM_WORLD, 1);

    /* The library works on a duplicate communicator, so this receive matches none of its messages. */
    int word = -1, own;
    MPI_Request pending;
    MPI_Comm_rank(half, &own);
    MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, half, &pending);

    for (int step = 1; step <= 25; step++) {
        double place = drifts ? drift_step() : 0;
        MPI_Bcast(&place, 1, MPI_DOUBLE, 1, MPI_COMM_WORLD);
        if (rank == 0) printf("step %d: the 1 is in cell %g\n", step, place);
    }
    if (drifts && drift_finish()) MPI_Abort(MPI_COMM_WORLD, 1);

    MPI_Send(&rank, 1, MPI_INT, (own + 1) % size, 0, half);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    MPI_Allreduce(&word, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("the ranks add up to %d\n", total);
    MPI_Comm_free(&half);
    return MPI_Finalize();
}
