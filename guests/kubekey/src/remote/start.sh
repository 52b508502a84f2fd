# start FOLDER JOB SECONDS SIZE: runs the script on standard input, detached. Its lock is the job's folder.
set -e
umask 077
mkdir -p "$1/jobs/$2"
cd "$1/jobs/$2"
script=$(mktemp script.XXXXXX)
cat >"$script"
# A dropped connection looks like the end of the input.
[ "$(wc -c <"$script")" -eq "$4" ] || { rm -f "$script"; echo 'the script was cut short' >&2; exit 1; }

# Checked under the lock, so it does not matter how often, or how late, a job is started.
setsid flock -o . sh -c '
  if [ -e final ] || [ "$(cat exit)" = 0 ]; then rm -f "$1"; exit; fi
  rm -f exit step pid
  mv "$1" script
  timeout -k 30 "$2" bash script >log 2>&1 &
  echo $! >pid
  wait $!
  echo $? >exit
  rm -f script
' sh "$script" "$3" </dev/null >/dev/null 2>&1 &
