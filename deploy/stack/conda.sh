# shellcheck shell=bash
# For other scripts to source.

# conda_env DIR PACKAGE... installs conda-forge's packages in DIR, unless just those are there.
conda_env() {
  local dir=$1 installer
  shift
  [ "$(cat "$dir/packages" 2>/dev/null)" != "$*" ] || return 0
  installer=$(command -v micromamba mamba conda | head -n 1) || true
  if [ -z "$installer" ]; then
    echo "$* come from conda-forge: install micromamba (https://mamba.readthedocs.io) and try again" >&2
    return 1
  fi
  echo "Fetching $*" >&2
  rm -rf "$dir"
  "$installer" create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "$@" >&2 || return
  echo "$*" >"$dir/packages"
}
