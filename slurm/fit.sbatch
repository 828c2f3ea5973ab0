#!/bin/bash
# Fit until converged, saving and requeueing before each time limit:
#   sbatch fit.sbatch CONFIG RUN                           four cores of one node, no MPI
#   sbatch --ntasks=16 --cpus-per-task=1 fit.sbatch CONFIG RUN            sixteen MPI ranks
#   sbatch --array=0-1 fit.sbatch CONFIG0 RUN0 CONFIG1 RUN1               one job for each
#SBATCH --job-name=dustlane
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=4
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append

# Load your site's modules here, and activate the environment that has dustlane.
fit=(dustlane fit)
most_requeues=20

# ---- `dustlane submit` writes its own lines above this one ----
task=${SLURM_ARRAY_TASK_ID:-0}
pair=("${@:2 * task + 1:2}")
if ((${#pair[@]} != 2)); then
    echo "dustlane: expected the arguments CONFIG RUN, once for each array index from 0" >&2
    exit 2
fi

# srun would copy sbatch's --export=NONE, and hide the modules loaded above from the fit.
srun --export=ALL --kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
    "${fit[@]}" "${pair[0]}" -o "${pair[1]}" &
step=$!

# USR1 warns of the time limit, and srun passes it to every rank. TERM reaches the ranks by
# itself, and means that Slurm is ending the job.
warned=false ended=false
trap 'warned=true trapped=true; kill -USR1 "$step"' USR1
trap 'ended=true trapped=true' TERM
trapped=true
while $trapped; do # a trap cuts `wait` short
    trapped=false
    wait "$step"
    status=$?
done

# 75: saved and stopped. Above 128: the warning killed a rank that was still starting.
if $warned && ((status > 128)); then status=75; fi
if ((status == 75)) && ! $ended; then
    # The last task of an array shares its plain job id with the whole array.
    job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$task}
    # SLURM_RESTART_COUNT would not do: it also counts preemptions and lost nodes.
    tally=${pair[1]}/.requeues
    requeues=$(grep -csx -- "$job" "$tally")
    if [[ $(scontrol show job "$job") =~ [[:space:]]PreemptTime=[0-9] ]]; then
        scontrol requeue "$job" # it was stopped in a preemption's grace time
    elif ((${requeues:-0} < most_requeues)); then
        mkdir -p -- "${pair[1]}" && echo "$job" >>"$tally" && scontrol requeue "$job"
    else
        echo "dustlane: requeued $most_requeues times; submit again to go on" >&2
    fi
fi
exit "$status"
