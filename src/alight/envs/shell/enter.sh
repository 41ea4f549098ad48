# Run a command inside the environment. It replaces this shell, so signals and status are its own.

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
    local own=$ALIGHT_NODE_TMP/.host-$HOSTNAME
    claim "$ALIGHT_NODE_TMP" ".host-$HOSTNAME"
    if [[ $packed || $image ]]; then
        bring_up
    fi
    if [[ $image ]]; then
        contain "$@"
    elif [[ $python ]]; then # a system's Python, which may have no `python` beside it
        [[ -x $python ]] || die "$python does not exist on $HOSTNAME."
        mkdir -p "$own/bin"
        printf '#!/bin/sh\nexec "$ALIGHT_SYSTEM_PYTHON" "$@"\n' >"$own/bin/$$"
        chmod +x "$own/bin/$$" && mv -f "$own/bin/$$" "$own/bin/python"
        export ALIGHT_SYSTEM_PYTHON=$python PATH=$own/bin:$PATH
    else
        [[ -x $prefix/bin/python ]] || die "The environment's Python does not exist on $HOSTNAME:" \
            "$(readlink -m "$prefix/bin/python"). Use one on a shared file system, or from a module."
        activate "$prefix"
    fi
    exec "$@"
}

case ${1-} in
    enter) shift && enter "$@" ;;
    keep) shift && keep "$@" ;;
    *) tidy "${ALIGHT_NODE_TMP:?}" ;; # also the keeper's epilog, which Slurm runs even after SIGKILL
esac
