# Run a command inside the environment. It replaces this shell, so signals and status are its own.

# Packages that were added to a packed environment have their commands in folders of their own.
ADD_LAYERS='for bin in "$VIRTUAL_ENV"/layer-*/bin; do [ ! -d "$bin" ] || PATH=$bin:$PATH; done'

activate() {
    export PATH=$1/bin:$PATH
    unset PYTHONHOME
    if [[ -e $1/pyvenv.cfg ]]; then
        export VIRTUAL_ENV=$1
    elif [[ -d $1/conda-meta && ${CONDA_PREFIX-} != "$1" ]]; then
        unset VIRTUAL_ENV
        export CONDA_PREFIX=$1
        local hook
        for hook in "$1"/etc/conda/activate.d/*.sh; do [[ ! -e $hook ]] || source "$hook"; done
    fi
}

enter() {
    local own=$ALIGHT_NODE_TMP/.host-$host
    claim "$ALIGHT_NODE_TMP" ".host-$host"
    if [[ $packed || $image ]]; then
        bring_up
    fi
    if [[ $image ]]; then
        contain "$@"
    elif [[ $python ]]; then # a system's Python, which may have no `python` beside it
        [[ -x $python ]] || die "$python does not exist on $host."
        mkdir -p "$own/bin"
        printf '#!/bin/sh\nexec "$ALIGHT_SYSTEM_PYTHON" "$@"\n' >"$own/bin/$$"
        chmod +x "$own/bin/$$" && mv -f "$own/bin/$$" "$own/bin/python"
        export ALIGHT_SYSTEM_PYTHON=$python PATH=$own/bin:$PATH
    else
        [[ -x $prefix/bin/python ]] || die "The environment's Python does not exist on $host:" \
            "$(readlink -m "$prefix/bin/python"). Use one on a shared file system, or from a module."
        activate "$prefix"
        [[ ! $packed ]] || eval "$ADD_LAYERS"
    fi
    if [[ $1 != */* ]] && ! type -P -- "$1" >/dev/null; then
        echo "alight: $1: command not found. If a package provides it, add that to the requirements." >&2
        exit 127
    fi
    exec "$@"
}

case ${1-} in
    enter) shift && enter "$@" ;;
    start-keepers) start_keepers ;;
    keep) shift && keep "$@" ;;
    tidy) tidy "${ALIGHT_NODE_TMP:?}" ;;
    *) after_keeper ;;
esac
