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
else
    data=$examples/tickets.csv test=$examples/tickets-test.csv
    step fit "$data" -o "$out/model" --overwrite --epochs 6 --lr 4e-5 --time-budget 3m
fi
step quantize "$out/model" --data "$data" -o "$out/int8" --overwrite
best=$out/fast
step compress "$out/model" --data "$data" -o "$best" --overwrite --max-drop 2 --time-budget 1m || {
    [ $? = 1 ] # it found nothing good enough in a minute, so the int8 model stands
    best=$out/int8
}
[ -n "$test" ] || echo "Without TEST=file.csv, the scores below are on the training rows and flatter."
step evaluate "$best" "${test:-$data}"
if [ -n "${2:-}" ]; then
    step predict "$best" "${test:-$data}" -o "$out/answers.csv"
else
    step predict "$best" -t "I was charged twice for my last order" -t "The app crashes on login"
fi
