/* Reduces until the file `go` is in rank 0's folder. Every rank checks every sum, and then writes a file that says where it ran. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT 65536

static void note(const char *what, int rank) {
    char name[32];
    snprintf(name, sizeof name, "%s.%d", what, rank);
    FILE *file = fopen(name, "w");
    fprintf(file, "node %s\n", getenv("_CONDOR_PROCNO"));
    fclose(file);
}

/* A blocking call would spin, and take the cores from the ranks that it waits for. */
static void doze_until(MPI_Request *request) {
    for (int is_done; MPI_Test(request, &is_done, MPI_STATUS_IGNORE), !is_done;) usleep(2000);
}

int main(int argc, char **argv) {
    static long mine[COUNT], sums[COUNT];
    int rank, ranks, is_over = 0;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc > 1) { /* Rank 1 of two exits with this status, and rank 0 never notices. */
        MPI_Bcast(&is_over, 1, MPI_INT, 0, MPI_COMM_WORLD);
        while (rank == 0) pause();
        return atoi(argv[1]);
    }
    for (long round = 0; !is_over; round++) {
        for (int at = 0; at < COUNT; at++) mine[at] = rank + 1 + round * at;
        MPI_Iallreduce(mine, sums, COUNT, MPI_LONG, MPI_SUM, MPI_COMM_WORLD, &request);
        doze_until(&request);
        for (int at = 0; at < COUNT; at++)
            if (sums[at] != ranks * (ranks + 1) / 2 + ranks * round * at) MPI_Abort(MPI_COMM_WORLD, 9);
        note("rank", rank);
        usleep(50000);
        is_over = access("go", F_OK) == 0;
        MPI_Ibcast(&is_over, 1, MPI_INT, 0, MPI_COMM_WORLD, &request);
        doze_until(&request);
    }
    /* Rank 0 is still in here when rank 1 begins to finalize, which makes an uncured MPICH 4.0 hang. */
    long own = rank + 1, sum;
    if (rank == ranks - 1) usleep(300000);
    MPI_Reduce(&own, &sum, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("sum %ld\n", sum);
    return MPI_Finalize();
}
