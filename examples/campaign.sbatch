#!/bin/sh
# A fuzzing campaign as a Slurm array, with one shard for each task. The folder must be one that all nodes share.
#   sbatch examples/campaign.sbatch --seed 2 --cases 100000000 --out campaign
#   sylvite fuzz --report campaign
# To resume some tasks, submit the whole array again: finished shards end at once, and a smaller array would divide the
# campaign in another way, which the folder refuses.
#SBATCH --array=1-100
#SBATCH --cpus-per-task=4
#SBATCH --requeue
exec sylvite fuzz --jobs "$SLURM_CPUS_PER_TASK" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" "$@"
