#!/usr/bin/env bash
# Checks and times a GPU, on a machine that needs neither Rust nor a network. It makes its own data, and takes under five
# minutes. Python, NumPy, PyTorch and compute-sanitizer are used where they are present.
#
#   cargo build --release -p paceline --bin paceline -p paceline-gpu --example descent_step
#   bench/gpu.sh target/release/paceline target/release/examples/descent_step [cuda|rocm]
set -uo pipefail
paceline=${1:?usage: gpu.sh PACELINE DESCENT_STEP [DEVICE]}
descent_step=${2:?usage: gpu.sh PACELINE DESCENT_STEP [DEVICE]}
device=${3:-cuda}
rows=${ROWS:-3000000}
large=${LARGE_ROWS:-100000000}
table=""
failed=0

row() { table+=$(printf '%-44s %s' "$1" "$2")$'\n'; }
fail() { row "$1" "FAILED"; failed=1; }
field() { sed -E "s/.*\"$1\":\"?([^,\"}]*).*/\1/" <<<"$json"; }

# check NAME SECONDS [WRAPPER...]
check() {
    timeout "$2" "${@:3}" "$paceline" devices --check --device "$device"
    case $? in
        0) row "$1" "passed" ;;
        124) fail "$1 (not done in $2 s)" ;;
        *) fail "$1" ;;
    esac
}

# trial NAME ROWS [ARGUMENTS...] sets $hash, and fails if $expected is set and differs.
trial() {
    hash=""
    json=$(timeout 40 "$paceline" devices --json --bench "${@:2}") || { fail "$1"; return; }
    echo "$1: $json"
    hash=$(field hash)
    [ "${expected:-$hash}" = "$hash" ] || { fail "$1 (not the CPU's model)"; return; }
    row "$1" "$(printf '%8.3f s, and %.3f s to load' "$(field rounds)" "$(sed -E 's/.*"trial_seconds":\{"load":([^,]*).*/\1/' <<<"$json")")"
}

"$paceline" devices
check "every kernel against the CPU" 30
if [ "$failed" = 0 ] && [ "${device%%:*}" = cuda ] && command -v compute-sanitizer >/dev/null; then
    for tool in memcheck racecheck initcheck synccheck; do
        check "the same under $tool" 25 compute-sanitizer --tool "$tool" --error-exitcode 1
    done
fi

cores=$(nproc)
for job in squared logistic forest; do
    expected=""
    trial "$job, $rows rows, $cores threads" "$rows" --job "$job"
    expected=$hash
    trial "$job, $rows rows, $device" "$rows" --job "$job" --device "$device"
    if [ "$job" = squared ]; then
        for ((threads = 1; threads < cores; threads *= 2)); do
            trial "$job, $rows rows, $threads threads" "$rows" --threads "$threads"
        done
    fi
done
expected=""
trial "squared, $large rows, $device" "$large" --device "$device"

if python3 -c 'import numpy' 2>/dev/null; then
    descent=(timeout 30 python3 "$(dirname "$0")/descent.py" --program "$descent_step" --runs 1)
    table+=$'\n'$("${descent[@]}" --dimensions 1,8,64,512,4096)$'\n' || failed=1
    table+=$'\n'$("${descent[@]}" --dimensions 1,18,256,4096 --gpu-only --mebibytes 1024)$'\n' || failed=1
else
    row "descent" "skipped: no NumPy"
fi

printf '\n%s' "$table"
exit "$failed"
