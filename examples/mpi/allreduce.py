"""Adds up the ranks' numbers. The job brings its own MPI, so the workstations need none."""

from mpi4py import MPI

world = MPI.COMM_WORLD
total = world.allreduce(world.rank)
if world.rank == 0:
    print(f"the numbers of {world.size} ranks add up to {total}")
