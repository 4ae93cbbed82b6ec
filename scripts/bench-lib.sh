# shellcheck shell=bash
# What scripts/bench and scripts/soak share: building a driver, and a cluster to run it in. Sourced, not run.

root=$(realpath "${BASH_SOURCE[0]%/*}/..")
# shellcheck source=scripts/lib.sh
source "$root/scripts/lib.sh"

# build_driver TARGET ARGUMENT...: sets $driver, and stops at wrong arguments or --help before any cluster is started.
build_driver() {
  local target=$1 argument
  shift
  need_cluster_host
  need_cargo
  "$root/scripts/one-node" install
  # The driver mostly waits, so it needs no optimised build. What is measured is the image's binary.
  driver=$(cd "$root" && cargo build --locked --quiet --bench "$target" --message-format json-render-diagnostics |
    jq -r --arg target "$target" 'select(.executable and .target.name == $target) | .executable')
  "$driver" --check "$@"
  for argument; do [[ $argument != -h && $argument != --help ]] || exit 0; done
}

# Sets $cluster, which then holds busybox:test and reroll:dev, and $image_dir.
start_cluster() {
  local archive=${REROLL_ARCHIVE:-}
  [[ -n $archive ]] || archive=$("$root/scripts/image")
  # shellcheck disable=SC2034 # for the script that sources this
  image_dir=$(dirname "$(realpath "$archive")")
  cluster=${REROLL_CLUSTER:-$(mktemp -u -t reroll-bench.XXXXXX)}
  if [[ -z ${REROLL_CLUSTER:-} ]]; then
    trap '[[ ! -e $cluster ]] || "$root/scripts/one-node" down "$cluster"' EXIT
    trap 'exit 130' INT TERM
  fi
  if ! one_node exec true 2>/dev/null; then
    say "starting Kubernetes $k8s_version in $cluster"
    one_node up
  fi
  one_node image busybox:test
  one_node import "$archive"
}

# one_node VERB ARGUMENT...
one_node() { "$root/scripts/one-node" "$1" "$cluster" "${@:2}"; }
