"""One node of a parallel job, and how an MPI starts its ranks on it. docs/mpi.md tells the whole story."""
