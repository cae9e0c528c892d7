#!/bin/sh
# usage: sbatch [OPTION...] count.sbatch PROGRAM [ARGUMENT...]
# Counts each task of the job into cpcd-JOB.TASK.json.
#
# cpcctl goes inside srun. Outside, it would count only srun, since the tasks are children of slurmstepd.
# shellcheck disable=SC2016 # Each task's shell expands it.
exec srun sh -c 'exec cpcctl stat --json -o "cpcd-$SLURM_JOB_ID.$SLURM_PROCID.json" -- "$@"' count "$@"
