#!/bin/sh
# Usage: compiler.sh auto|required|none
# Installs what Triton needs to build its C module at run time, unless the base image has it. Its wheel has ptxas and
# CUDA's headers, the driver brings libcuda.so.1, and Inductor needs no C++ compiler for graphs that stay on the GPU.
set -eu

headers=$(python3 -c 'import sysconfig; print(sysconfig.get_path("include", "posix_prefix"))')

# As Triton chooses its compiler.
can_compile() {
  echo '#include <Python.h>' |
    "${CC:-$(command -v gcc || echo clang)}" -x c - -shared -fPIC -I"$headers" -o /dev/null 2>/dev/null
}

# -qq keeps a mirror's address out of the log.
apt() {
  if [ -s /run/secrets/apt-sources ]; then
    set -- -o Dir::Etc::SourceList=/run/secrets/apt-sources -o Dir::Etc::SourceParts=- "$@"
  fi
  if [ -s /run/secrets/pip-cert ]; then
    set -- -o Acquire::https::CaInfo=/run/secrets/pip-cert -o APT::Sandbox::User=root "$@" # only root may read it
  fi
  # The lists are named after the mirror, so they stay out of the layer.
  DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dir::State::Lists="$work" -o Dir::Cache="$work" "$@" >/dev/null
}

install_compiler() {
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  chmod 755 "$work" # apt downloads as a user of its own
  set -- gcc libc6-dev
  if [ ! -f "$headers/Python.h" ]; then set -- "$@" "lib${headers##*/}-dev"; fi # a distribution's own Python
  apt update && apt install --yes --no-install-recommends "$@"
}

case $1 in
none) exit ;;
auto | required) ;;
*) echo "COMPILER must be auto, required or none, not $1." >&2 && exit 2 ;;
esac

if can_compile || { install_compiler && can_compile; }; then exit; fi

echo "No C compiler could be installed, and without one the image has no compiled kernels. Give the secret" \
  "apt-sources, or a BASE with gcc and the headers of libc and Python." >&2
[ "$1" = auto ]
