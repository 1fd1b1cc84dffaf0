#!/bin/sh
# The main job. Usage: demo.sh OUTPUT_FOLDER [DATA [TEST_DATA]]
set -eu
out=$1 data=${2:-} test=${3:-}

step() {
    printf '\n$ alberti %s\n' "$*"
    alberti "$@"
}

if [ -z "$data" ]; then
    examples=$(dirname "$0")
    step fit "$examples/tickets.csv" -o "$out/model" --overwrite --epochs 4 --time-budget 170s
    step quantize "$out/model" --data "$examples/tickets.csv" -o "$out/int8" --overwrite
    step compress "$out/model" --data "$examples/tickets.csv" -o "$out/fast" --overwrite --time-budget 1m
    step evaluate "$out/int8" "$examples/tickets-test.csv"
    step evaluate "$out/fast" "$examples/tickets-test.csv"
    step predict "$out/fast" -t "I was charged twice for my last order" -t "The app crashes on login"
    exit
fi

step fit "$data" -o "$out/model" --overwrite
step quantize "$out/model" --data "$data" -o "$out/int8" --overwrite
step compress "$out/model" --data "$data" -o "$out/fast" --overwrite --time-budget 1m ||
    echo "compress found nothing in a minute; the int8 model stands."
[ -n "$test" ] || echo "Without TEST=file.csv, the scores below are on the training rows and flatter."
step evaluate "$out/int8" "${test:-$data}"
step predict "$out/int8" "${test:-$data}" -o "$out/answers.csv"
