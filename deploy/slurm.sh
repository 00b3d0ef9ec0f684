#!/bin/bash
# Runs a program until it is done, over as many allocations as that takes:
#
#   sbatch --nodes 4 deploy/slurm.sh heat --size 512x512x512 --steps 1000000 --checkpoint heat --every 5000
#
# The signal has to come early enough for a save. Slurm may send it up to a minute before the time given.
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

is_out_of_time=
trap 'is_out_of_time=1; kill -USR1 "$step"' USR1
srun --kill-on-bad-exit=1 "$@" &
step=$!

# A signal ends a wait early.
while kill -0 "$step" 2>/dev/null; do
    wait "$step"
done
wait "$step" || exit
[ -z "$is_out_of_time" ] || scontrol requeue "$SLURM_JOB_ID"
