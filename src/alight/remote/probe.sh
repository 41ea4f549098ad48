# Say what installing alight needs to know of this login node. Each fact is a line `@name value`.

in_login_shell() { bash -lc "echo; $1" bash "${@:2}" </dev/null 2>/dev/null | sed -n 's/^@//p'; }

# A Python that needs its module loaded would break whenever the user's modules change.
try() {
    env -i "$1" -I -c '
import os, ssl, sys, sysconfig, venv, zlib
assert sys.version_info >= (3, 11) and not sysconfig.get_config_var("Py_GIL_DISABLED")
assert sys.implementation.name == "cpython"
print("@python", os.path.realpath(sys.executable))
print("@version %d.%d" % sys.version_info[:2])' 2>/dev/null && exit
}

probe() {
    echo
    echo "@system $(uname -s)"
    echo "@machine $(uname -m)"
    echo "@libc $(getconf GNU_LIBC_VERSION)"
    echo "@libraries" $(ls "$1/libraries" 2>/dev/null)

    # The system's own comes first: it does not vanish with somebody's conda environment.
    local python PATH=/usr/bin:$PATH:$(in_login_shell 'echo "@$PATH"')
    while read -r python; do try "$python"; done < <(type -aP python3 python3.{11..15})
    for python in "$1"/python/"$HOSTTYPE"/*/bin/python3; do try "$python"; done
    for module in $(in_login_shell 'module -t avail 2>&1 | sed "s/^/@/; s/(.*//"' |
        grep -iE 'python[^/]*/3\.(1[1-9]|[2-9][0-9])' | head -8); do
        try "$(in_login_shell 'module load "$1" && echo "@$(type -P python3)"' "$module")"
    done
}
