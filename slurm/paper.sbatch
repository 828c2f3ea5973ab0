#!/bin/bash
# The paper's job: 113 walkers and the Monte Carlo engine on 256 MPI ranks.
#   sbatch --partition=NAME --account=NAME paper.sbatch configs/fgc79_paper.yaml runs/fgc79
#SBATCH --job-name=dustlane-paper
#SBATCH --ntasks=256
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Load your site's MPI here, and activate the environment that has dustlane and mpi4py.
# If srun's default does not suit that MPI: export SLURM_MPI_TYPE=pmix

# The rest is fit.sbatch, which the package holds: Slurm runs a copy of this file, elsewhere.
script=$(dustlane submit --template) || exit
eval "$script"
