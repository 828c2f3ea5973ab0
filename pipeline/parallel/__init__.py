"""Local and MPI pools, signals and cores."""
