# reuse FOLDER FILE PROGRAM SHA256: takes an installed program for a download, if they are the same.
set -e
umask 077
[ "$(sha256sum <"/usr/local/bin/$3")" = "$4  -" ]
mkdir -p "$1/files"
cp "/usr/local/bin/$3" "$1/files/.$2"
mv "$1/files/.$2" "$1/files/$2"
