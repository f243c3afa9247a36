/* Counts the primes below a limit. Each rank takes its share of the numbers, and an all-reduce adds up the counts. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int is_prime(long number) {
    for (long divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0) return 0;
    return number > 1;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    long limit = argc > 1 ? atol(argv[1]) : 1000000, mine = 0, total;
    for (long number = limit * rank / ranks; number < limit * (rank + 1) / ranks; number++) mine += is_prime(number);
    MPI_Allreduce(&mine, &total, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);

    if (rank == 0) printf("%d ranks found %ld primes below %ld\n", ranks, total, limit);
    return MPI_Finalize();
}
