#!/bin/sh
# Times every supported workload beside PyTorch on this machine's GPU, and prints the table.
# Arguments go to peer.py. ONLY, a regular expression, picks workloads by name.
set -eu
cd "$(dirname "$0")/.."
python3 bench/workloads.py build/graphs
graphs=$(for file in testdata/workloads/full/*.json; do echo build/graphs/full/*/"${file##*/}"; done | grep -E "${ONLY:-.}")
# shellcheck disable=SC2086
exec python3 bench/peer.py $graphs --hipdnnc bin/hipdnnc "$@"
