#!/bin/sh
# The work of action.yml. Nothing is run or put on PATH before its checksum is right.
set -eu
export LC_ALL=C

# No message quotes an input that was not checked: the runner obeys a line that starts with "::".
fail() {
  printf '::error::%s\nhint: %s\n' "$1" "$2" >&2
  exit 1
}

version=${INPUT_VERSION:-$(sed -n 's/^  "version": "\(.*\)",$/\1/p' "$GITHUB_ACTION_PATH/package.json")}
version=${version#v}
case $version in
  "" | [!0-9]* | *[!0-9A-Za-z.-]*) fail "the input version is not a version" "give an exact one, such as 0.1.0" ;;
esac

expected=$(printf %s "$INPUT_SHA256" | tr A-F a-f)
case ${#INPUT_SHA256}:$(printf %s "$expected" | tr -d 0-9a-f) in
  0: | 64:) ;;
  *) fail "the input sha256 is not a SHA-256" "give its 64 hexadecimal digits" ;;
esac

[ -n "$INPUT_MIRROR$ACTION_REPOSITORY" ] ||
  fail "this copy of the action belongs to no repository" "use it as OWNER/tofucrypt@vVERSION, or set the input mirror"
releases=${INPUT_MIRROR:-$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download}
case $releases in
  *[![:graph:]]*) fail "the input mirror has a space or a special character" "percent-encode it" ;;
  https://*) ;;
  *) fail "the input mirror is not an https URL" "give a URL that starts with https://" ;;
esac

suffix=
case $RUNNER_OS in
  Windows) system=windows suffix=.exe ;;
  macOS) system=darwin ;;
  *) if ldd /bin/sh 2>&1 | grep -q ld-musl; then system=alpine; else system=linux; fi ;;
esac
name=tofucrypt-$system-$(printf %s "$RUNNER_ARCH" | tr A-Z a-z)$suffix

command -v curl >/dev/null || fail "curl is not installed" "install it first; on Alpine: apk add curl libstdc++"
folder=$(mktemp -d "$RUNNER_TEMP/tofucrypt-XXXXXX")
trap 'rm -rf "$folder"' EXIT

download() {
  curl --fail --silent --show-error --globoff --location --proto =https --retry 3 --connect-timeout 30 \
    --output "$folder/$2" --url "${releases%/}/v$version/$1" ||
    fail "cannot download $1 of release v$version" "check that the release exists, is public, and has this file"
}

if [ -z "$expected" ]; then
  download SHA256SUMS SHA256SUMS
  expected=$(awk -v name="$name" '$2 == name { print $1 }' "$folder/SHA256SUMS")
  rm "$folder/SHA256SUMS"
  [ -n "$expected" ] ||
    fail "release v$version has no checksum for $name" "if it has no executable for this system, use the npm package"
fi

path=$folder/tofucrypt$suffix
download "$name" "tofucrypt$suffix"
actual=$(if [ "$system" = darwin ]; then shasum -a 256; else sha256sum; fi <"$path" | cut -d ' ' -f 1)
[ "$actual" = "$expected" ] ||
  fail "$name of release v$version has the wrong checksum, $actual" \
    "the file is damaged or was replaced, or the input sha256 belongs to another file; nothing was installed"

chmod 755 "$path"
reported=$("$path" --version) || fail "$name does not start on this system" "on Alpine: apk add libstdc++"
[ "$reported" = "$version" ] ||
  fail "$name of release v$version reports another version" "check the files of the release or the mirror"

trap - EXIT
printf '%s\n' "$folder" >>"$GITHUB_PATH"
printf 'version=%s\npath=%s\n' "$version" "$path" >>"$GITHUB_OUTPUT"
echo "Installed tofucrypt $version, with SHA-256 $actual"
