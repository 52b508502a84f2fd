set -euo pipefail
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
umask 022
job=$PWD
files=$job/../../files
cd /

has() { command -v "$1" >/dev/null; }

# PATH MODE OWNER. Nobody else can open a new file before it has its mode.
prepare() {
  mkdir -p -- "$(dirname -- "$1")"
  (umask 077 && : >>"$1")
  chown -- "$3" "$1"
  chmod -- "$2" "$1"
}
write() { prepare "$@"; cat >"$1"; }
append() { prepare "$@"; cat >>"$1"; }

# FROM TO. By renaming, so that a program which is running can be replaced.
replace() {
  install -D -m 0755 -- "$1" "$2.new"
  mv -f -- "$2.new" "$2"
}

# ARCHIVE FOLDER [OPTION...]
unpack() {
  mkdir -p -- "$2"
  tar -xzf "$1" -C "$2" --no-same-owner --no-overwrite-dir "${@:3}"
}
