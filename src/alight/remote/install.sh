# Put alight in place from an unpacked upload. Each part appears by one rename, or not at all.
set -eu
base=$1 tool=$1/tools/$2-$HOSTTYPE libraries=$1/libraries/$3 version=$4 python=${5-}
mkdir -p "$base/tools" "$base/libraries"
[ ! -d libraries ] || mv -T libraries "$libraries" 2>/dev/null || [ -d "$libraries" ]

# The login shell has the site's proxy settings, and perhaps a conda.
fetch_python() {
    local folder=$base/python/$HOSTTYPE
    bash -lc '
        "$1" python install --no-bin --install-dir "$2" "$3" ||
            "$(type -P micromamba mamba conda | head -1)" create --yes --quiet --override-channels \
                --channel conda-forge --prefix "$2/conda" "python=$3"
    ' bash "$libraries/bin/uv" "$folder" "$version" </dev/null >&2 || true
    for python in "$folder"/*/bin/python"$version"; do [ ! -x "$python" ] || return 0; done
    echo "It has no Python 3.11 or newer, and none could be downloaded." >&2
    return 1
}
[ -n "$python" ] || fetch_python

"$python" -I -m venv --without-pip tool
packages=$(echo tool/lib/python*/site-packages)
mv packages/* "$packages"
mv agent.py tool
echo "$libraries" >"$packages/libraries.pth"
ln -s "$libraries/bin/uv" tool/bin/uv
tool/bin/python -I -c 'import alight.remote.agent'
"$tool/bin/python" -I -c 'import alight.remote.agent' 2>/dev/null || rm -rf "$tool"
mv -T tool "$tool" 2>/dev/null || [ -d "$tool" ]

# The agent touches its folder at each use.
find "$base/tools" "$base/uploads" -mindepth 1 -maxdepth 1 -mtime +30 -exec rm -rf {} +
for old in $(find "$base/libraries" -mindepth 1 -maxdepth 1 -ctime +30 -printf '%f\n'); do
    grep -qsF "$old" "$base"/tools/*/lib/*/site-packages/libraries.pth ||
        rm -rf "$base/libraries/$old"
done
