#!/bin/sh
# The main job. Usage: demo.sh OUTPUT_FOLDER [DATA [TEST_DATA]]
set -eu
out=$1 data=${2:-} test=${3:-} examples=$(dirname "$0")

step() {
    printf '\n$ alberti %s\n' "$*"
    alberti "$@"
}

[ -n "$data" ] || data=$examples/tickets.csv test=$examples/tickets-test.csv
step build "$data" -o "$out/fast" --overwrite
[ -n "$test" ] || echo "Without TEST=file.csv, the scores below are on the training rows and flatter."
step evaluate "$out/fast" "${test:-$data}"
if [ -n "${2:-}" ]; then
    step predict "$out/fast" "${test:-$data}" -o "$out/answers.csv"
else
    step predict "$out/fast" -t "I was charged twice for my last order" -t "The app crashes on login"
fi
