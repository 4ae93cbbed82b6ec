# shellcheck shell=bash
# What the scripts share: messages, and installing what is missing. Sourced, not run.

cache=${REROLL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/reroll}
k8s_version=${K8S_VERSION:-1.34.3}
k8s_prefix=$cache/kubernetes-$k8s_version

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

need_cargo() {
  have cargo || die "cargo is missing. Install Rust 1.95 or later, for example with rustup, and run this again."
  have cc || apt_install gcc libc6-dev
}

need_cluster_host() {
  [[ $(uname -s) == Linux ]] ||
    die "the test cluster needs Linux. Use a Linux VM. Or run 'cargo test', which skips the cluster tests."
  ((EUID == 0)) ||
    die "the test cluster needs root. Run 'sudo -E env \"PATH=\$PATH\" $0'. Or run 'cargo test', which skips the cluster tests."
}

# need_program NAME FILE: NAME is the flag or variable that gave FILE.
need_program() {
  [[ -f $2 && -x $2 ]] || die "$1: $2 is not a program. Give the path of its binary."
}

need_argocd_source() {
  [[ -f ${ARGOCD_SOURCE:-}/manifests/install.yaml ]] ||
    die "ARGOCD_SOURCE is '${ARGOCD_SOURCE:-}', which has no manifests/install.yaml. Set it to a checkout of argoproj/argo-cd."
  ARGOCD_SOURCE=$(realpath "$ARGOCD_SOURCE")
}

apt_update() {
  have apt-get || die "apt is missing. Install the equivalents of these Debian packages and run this again: $*"
  ((EUID == 0)) || die "installing needs root. Run 'sudo apt-get install $*', and then run this again."
  [[ -n ${apt_is_fresh:-} ]] || apt-get update -qq >&2
  apt_is_fresh=1
}

# apt_install PACKAGE...: a policy script keeps the packages from starting services on this machine.
apt_install() {
  apt_update "$@"
  say "installing with apt: $*"
  local policy=/usr/sbin/policy-rc.d ours='' status=0
  [[ -e $policy ]] || { printf '#!/bin/sh\nexit 101\n' >$policy && chmod +x $policy && ours=1; }
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=120 install -y -qq --no-install-recommends "$@" \
    >/dev/null || status=$?
  [[ -z $ours ]] || rm $policy
  return $status
}

# apt_unpack PACKAGE PROGRAM...: takes programs out of a package without installing it, so it adds no user or service.
apt_unpack() {
  local package=$1 work program
  shift
  apt_update "$package"
  say "unpacking $* from the apt package $package into $cache/bin"
  work=$(mktemp -d)
  (cd "$work" && apt-get -o APT::Sandbox::User=root download -qq "$package" && dpkg -x ./*.deb .)
  for program; do install -D -t "$cache/bin" "$(find "$work" -type f -path "*bin/$program")"; done
  rm -r "$work"
}

# conda_install PREFIX PACKAGE...
conda_install() {
  local prefix=$1
  shift
  have micromamba || die "micromamba is missing. Install it, and run this again. It is needed to install: $*"
  say "installing from conda-forge into $prefix: $*"
  local log
  log=$(micromamba create -y -p "$prefix" -c conda-forge "$@" 2>&1) || die "micromamba failed:"$'\n'"$(tail <<<"$log")"
}

# need_tool PROGRAM [PACKAGE]: from conda-forge, unless it is on PATH already.
need_tool() {
  local prefix=$cache/tools/$1
  have "$1" && return
  [[ -x $prefix/bin/$1 ]] || conda_install "$prefix" "${2:-$1}"
  mkdir -p "$cache/bin"
  ln -sf "$prefix/bin/$1" "$cache/bin/"
}

# The cluster's own kubectl comes first, since another may be too far from its version.
export PATH=$k8s_prefix/bin:$PATH:$cache/bin
