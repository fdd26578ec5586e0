#!/usr/bin/env bash
# Starts Ray on every node of an allocation, and runs or resumes one search on it. See docs/slurm.md.
#
#     sbatch --mem-per-cpu=2G configs/cluster/slurm.sbatch search.yaml runs/search [OPTION OF EVO]...
#
# No directive below requests memory, because Slurm would reject another kind of request on the command line.
# Submit it from a shell whose environment has evo, installed at a path that every node can see.
# Submit the same command again after a time limit or a failure, and the run continues.
#
#SBATCH --job-name=evo
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=12:00:00
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

usage="usage: sbatch slurm.sbatch CONFIG RUN_DIRECTORY [OPTION OF EVO]..."
config=${1:?$usage}
run_directory=${2:?$usage}

# srun passes the environment to every node, so the token is in no file and on no command line.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# By default, Ray's workers run at niceness 15.
export RAY_worker_niceness=0

# This script runs on the first node, which becomes the head. Two jobs on one host get different ports.
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address=${nodes[0]}:$port

# Slurm sets one of these, according to whether memory was requested by node, by CPU or by GPU.
gpu_count=${SLURM_GPUS_ON_NODE:-0}
memory_mb=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_PER_TASK + ${SLURM_MEM_PER_GPU:-0} * gpu_count))}

# By default, Ray claims every core and all the memory of a host, whatever was allocated.
ray_options=(--block --min-worker-port 0 --max-worker-port 0 --dashboard-agent-listen-port 0)
head_options=(--head --port "$port" --include-dashboard false --num-cpus 0 --num-gpus 0)
worker_options=(--address "$address" --num-gpus "$gpu_count")
# With --mem=0, or where Slurm does not allocate memory, the job does have all of it.
if ((memory_mb)); then
    memory_bytes=$((memory_mb * 1024 * 1024))
    head_options+=(--object-store-memory $((memory_bytes / 10)))
    worker_options+=(--memory $((memory_bytes * 7 / 10)) --object-store-memory $((memory_bytes / 5)))
fi

# A raylet exits when it loses the head for over a minute, and does not rejoin by itself.
run_worker_node() {
    local node=$1 cpu_count=$2
    while true; do
        srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --nodelist="$node" \
            ray start "${ray_options[@]}" "${worker_options[@]}" --num-cpus "$cpu_count" ||
            echo "Ray on $node exited with status $?. It restarts in 10 s." >&2
        sleep 10
    done
}

# Without cgroup process tracking, Slurm would leave the head running after the job.
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
ray start "${ray_options[@]}" "${head_options[@]}" &
head_pid=$!
until [[ $(ray status --address "$address" 2>/dev/null) == *memory* ]]; do
    if ((SECONDS > 300)) || ! kill -0 "$head_pid" 2>/dev/null; then
        echo "The Ray head did not start." >&2
        exit 1
    fi
    sleep 2
done

# The driver and Ray's head keep two cores of the first node.
run_worker_node "${nodes[0]}" $((SLURM_CPUS_PER_TASK > 2 ? SLURM_CPUS_PER_TASK - 2 : 1)) &
for node in "${nodes[@]:1}"; do
    run_worker_node "$node" "$SLURM_CPUS_PER_TASK" &
done

# Slurm sends SIGTERM to evo too. With a handler, this script waits for evo to stop.
trap : TERM
# Nodes get jobs as they join. When evo ends, so does the allocation.
if [[ -e $run_directory/run.json ]]; then
    evo resume "$run_directory" --address "$address" "${@:3}"
else
    evo run "$config" --out "$run_directory" --address "$address" "${@:3}"
fi
