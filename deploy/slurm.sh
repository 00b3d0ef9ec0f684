#!/bin/bash
# Runs a program until it is done, over as many allocations as that takes. `ranktor` must be on the PATH.
#
#   sbatch --nodes 4 deploy/slurm.sh heat --size 512x512x512 --steps 1000000 --checkpoint heat --every 5000
#
# The signal has to come early enough for a save. Slurm may send it up to a minute before the time given.
#SBATCH --exclusive
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Without --ntasks or --ntasks-per-node, Slurm would start one rank on each node. Its list of the nodes' CPUs has the
# form 32(x3),16.
ranks=${SLURM_NTASKS:-$((${SLURM_NTASKS_PER_NODE:-0} * ${SLURM_JOB_NUM_NODES:-1}))}
if ((ranks == 0)); then
    for nodes in ${SLURM_JOB_CPUS_PER_NODE//,/ }; do
        [[ $nodes =~ ^([0-9]+)(\(x([0-9]+)\))?$ ]]
        ((ranks += BASH_REMATCH[1] / ${SLURM_CPUS_PER_TASK:-1} * ${BASH_REMATCH[3]:-1}))
    done
fi
# Since Slurm 22.05, srun does not inherit this option.
[ -z "${SLURM_CPUS_PER_TASK:-}" ] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

is_out_of_time=
trap 'is_out_of_time=1; kill -USR1 "$step"' USR1
ranktor run --launcher srun -n "$ranks" -- "$@" &
step=$!

# A signal ends a wait early.
while kill -0 "$step" 2>/dev/null; do
    wait "$step"
done
wait "$step" || exit
[ -z "$is_out_of_time" ] || scontrol requeue "$SLURM_JOB_ID"
