#!/bin/sh
# The main job. Usage: demo.sh OUTPUT_FOLDER [DATA [TEST_DATA]]
set -eu
out=$1 data=${2:-} test=${3:-} examples=$(dirname "$0")

step() {
    printf '\n$ alberti %s\n' "$*"
    alberti "$@"
}

if [ -n "$data" ]; then
    step fit "$data" -o "$out/model" --overwrite
    step compress "$out/model" --data "$data" -o "$out/fast" --overwrite --time-budget 20m
else
    data=$examples/tickets.csv test=$examples/tickets-test.csv
    step fit "$data" -o "$out/model" --overwrite --epochs 6 --lr 4e-5 --time-budget 150s
    step compress "$out/model" --data "$data" -o "$out/fast" --overwrite --max-drop 2 --time-budget 2m
fi
[ -n "$test" ] || echo "Without TEST=file.csv, the scores below are on the training rows and flatter."
step evaluate "$out/fast" "${test:-$data}"
if [ -n "${2:-}" ]; then
    step predict "$out/fast" "${test:-$data}" -o "$out/answers.csv"
else
    step predict "$out/fast" -t "I was charged twice for my last order" -t "The app crashes on login"
fi
