#!/usr/bin/env bash
# Checks and times a GPU, on a machine that needs neither Rust nor a network, and makes its own data. It stops at the first
# failure. Each stage takes under ten minutes, and its output is kept in $OUT/STAGE.log as it comes.
#
#   cargo build --release -p paceline --bin paceline -p paceline-gpu --example descent_step
#   bench/gpu.sh target/release/paceline target/release/examples/descent_step [cuda|rocm] [STAGE...]
#
# check     every kernel against the CPU
# sanitize  the same under each tool of compute-sanitizer
# trees     boosting, validated and wide too, and a forest, each against the CPU's model
# large     100 million rows, against the CPU's model
# threads   the CPU on 1, 2, 4 and so on of its threads
# parquet   from a Parquet file to a saved model, beside XGBoost's GPU build
# descent   a step of gradient descent, beside NumPy and PyTorch
# profile   the first trees under ncu
#
# ROWS, WIDE_ROWS, LARGE_ROWS and ROUNDS set the sizes. With PACELINE_KERNELS=crates/gpu/kernels, edited kernels need no rebuild.
# A stage whose program is absent is skipped, and fails instead if CI is set.
set -euo pipefail
usage="usage: gpu.sh PACELINE DESCENT_STEP [DEVICE] [STAGE...]"
paceline=${1:?$usage}
descent_step=${2:?$usage}
device=${3:-cuda}
stages=("${@:4}")
all=(check sanitize trees large threads parquet descent profile)
[ ${#stages[@]} -gt 0 ] || stages=("${all[@]}")
rows=${ROWS:-3000000}
out=${OUT:-gpu-results}
here=$(dirname "$0")

skip() {
    echo "skipped: $1"
    [ -z "${CI:-}" ]
}

# The first Python that has this module. Images for cards often keep PyTorch in an environment of its own.
python_with() {
    for python in ${PYTHON:-} python3 /opt/torch/.venv/bin/python /opt/conda/bin/python; do
        if "$python" -c "import $1" 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    return 1
}

# trial JOB ROWS [ARGUMENTS...] prints the timing, and sets $hash.
trial() {
    local json
    json=$(timeout 280 "$paceline" devices --json --job "$1" --bench "$2" ${ROUNDS:+--rounds "$ROUNDS"} "${@:3}")
    hash=$(sed -E 's/.*"hash":"([^"]*)".*/\1/' <<<"$json")
    echo "$* $json"
}

against_the_cpu() {
    trial "$@" --device cpu
    local expected=$hash
    trial "$@" --device "$device"
    [ "$hash" = "$expected" ] || { echo "FAILED: that is not the CPU's model"; return 1; }
}

stage_check() {
    "$paceline" devices
    timeout 540 "$paceline" devices --check --device "$device"
}

stage_sanitize() {
    [ "${device%%:*}" = cuda ] && command -v compute-sanitizer >/dev/null || { skip "no compute-sanitizer"; return; }
    # It slows kernels a hundredfold, so the tools share the time and run side by side.
    local jobs=()
    for tool in ${SANITIZERS:-memcheck racecheck initcheck synccheck}; do
        timeout 540 compute-sanitizer --tool "$tool" --error-exitcode 1 "$paceline" devices --check --device "$device" &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do
        wait "$job" || { kill "${jobs[@]}" 2>/dev/null || true; return 1; }
    done
}

stage_trees() {
    for job in squared logistic validated forest; do
        against_the_cpu "$job" "$rows"
    done
    against_the_cpu wide "${WIDE_ROWS:-1000000}"
}

stage_large() {
    against_the_cpu squared "${LARGE_ROWS:-100000000}"
}

stage_threads() {
    for ((threads = 1; threads <= $(nproc); threads *= 2)); do
        trial squared "$rows" --device cpu --threads "$threads"
    done
}

stage_parquet() {
    python=$(python_with "numpy, pyarrow") || { skip "no Python with NumPy and PyArrow"; return; }
    timeout 540 "$python" "$here/gpu_files.py" "$paceline" --device "$device" --rows "$rows" --rounds "${ROUNDS:-100}"
}

stage_descent() {
    python=$(python_with "numpy, torch" || python_with numpy) || { skip "no Python with NumPy"; return; }
    local descent=(timeout 270 "$python" "$here/descent.py" --program "$descent_step" --runs 1)
    "${descent[@]}" --dimensions "${DIMENSIONS:-1,8,64,512,4096}"
    "${descent[@]}" --dimensions "${DIMENSIONS:-1,18,256,4096}" --gpu-only --mebibytes "${MEBIBYTES:-1024}"
}

stage_profile() {
    [ "${device%%:*}" = cuda ] && command -v ncu >/dev/null || { skip "no ncu"; return; }
    timeout 540 ncu --set basic --launch-count 150 --force-overwrite --export "$out/trees" \
        "$paceline" devices --job validated --bench "$rows" --rounds 3 --device "$device"
}

for stage in "${stages[@]}"; do
    [[ " ${all[*]} " = *" $stage "* ]] || { echo "there is no stage $stage; there are ${all[*]}" >&2; exit 2; }
done
mkdir -p "$out"
for stage in "${stages[@]}"; do
    echo "== $stage"
    "stage_$stage" 2>&1 | tee "$out/$stage.log"
done
