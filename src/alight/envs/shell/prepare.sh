# Make the packed environment usable on this machine, once for all its tasks.

# Run a command unless another task has. Locks are numbered, so none is ever broken.
once() {
    local turn=0 holder
    until is_ready; do
        if (set -C && echo $$ >"$place/lock.$turn") 2>/dev/null; then
            is_ready || "$@"
            rm -f "$place"/lock.*
            return
        fi
        [[ -e $place/lock.$turn ]] || is_ready || : >"$place/pid.$$" || die "Cannot write in $place."
        if read -r holder 2>/dev/null <"$place/lock.$turn" && ! kill -0 "$holder" 2>/dev/null; then
            turn=$((turn + 1))
        else
            sleep 0.05
        fi
    done
}

# `begun` is the oldest file and is never read, so a purge by age takes it before any other.
is_ready() {
    [[ -e $place/begun && -e $place/ready ]] &&
        [[ ! $packed || -e $place/bound || -d $place/env/bin ]]
}

# A program of SquashFS's: on PATH, among Apptainer's helpers, or the copy beside the packed file.
tool() {
    local helpers
    helpers=$(type -P apptainer) && helpers=${helpers%/bin/*}/libexec/apptainer/bin
    PATH=$PATH:/usr/sbin:${helpers:-/usr/sbin}:$packed type -P "$@"
}

by_bind() {
    [[ $image && $file == *.sqsh && ! -d $place/root && $file != *[,:]* ]] &&
        "$runtime" -q exec --bind "$file:/alight-env:image-src=/" "$image" \
            test -d /alight-env/bin 2>/dev/null && : >"$place/bound"
}

by_mount() {
    local fuse
    [[ $file == *.sqsh && ! $lasting ]] && ! is_conda || return
    fuse=$(tool squashfuse_ll || tool squashfuse) && mkdir -p "$place/env" || return
    : >"$place/mounted"
    # It must outlive the notice that a job gets before its end, so that checkpoints can be saved.
    (trap '' TERM INT HUP USR1 USR2 && exec "$fuse" "$file" "$place/env") </dev/null &>/dev/null
}

by_unpack() {
    remove "$place/env"
    case $file in
        *.sqsh) # Its buffers would take 512 MB of the job's memory.
            "$(tool unsquashfs)" -n -no-xattrs -p "$cores" -da 32 -fr 32 -d "$place/env" "$file" ;;
        *.zst) mkdir "$place/env" && (set -o pipefail && zstd -qdc "$file" | tar -xC "$place/env" -f -) ;;
        *) mkdir "$place/env" && tar -xzC "$place/env" -f "$file" ;;
    esac >/dev/null || {
        remove "$place/env"
        return 1
    }
    ! is_conda || move_prefix "$place/env"
}

# Conda writes its prefix into scripts and binaries. A path of the same length can replace it.
move_prefix() {
    local old new=$1
    read -r old <"$1/.alight-prefix"
    [[ ${#new} -le ${#old} && $new != *[!A-Za-z0-9_./+@-]* ]] ||
        die "A conda environment cannot live in $1. Set TMPDIR to a shorter, plainer path."
    while ((${#new} < ${#old})); do new=${1%/*}/${new#"${1%/*}"}; done
    (cd "$1" && LC_ALL=C xargs -0r sed -i "s|$old|$new|g" <.alight-prefixed)
}

# Unpacking gives the fastest imports, unless it would fill the disk, use the job's memory or drag.
ways() {
    local size
    size=$(($(wc -c <"$file") / 1024))
    [[ ! ${ALIGHT_ENV_METHOD-} =~ ^(bind|mount|unpack)$ ]] || echo "$ALIGHT_ENV_METHOD"
    if in_memory || ((size * 8 > $(room "$place") || size / cores > 1000000)); then
        echo bind mount unpack
    else
        echo bind unpack mount
    fi
}

room() { df -Pk "$1" | awk 'NR == 2 {print $4}'; }

# The cores that we may use, up to $1. nproc would take OMP_NUM_THREADS for the answer.
count_cores() {
    local cores
    cores=$(env -u OMP_NUM_THREADS nproc 2>/dev/null || echo 4)
    echo $((cores > $1 ? $1 : cores))
}

is_conda() { [[ ${file##*/} == env.conda.* ]]; }

in_memory() { [[ $(stat -f -c %T "$place" 2>/dev/null) == *[mp]fs ]]; }

prepare() {
    local way cores
    if [[ -e $place/mounted ]]; then # an earlier step's mount, whose daemon ended with it
        fusermount3 -uz "$place/env" || fusermount -uz "$place/env"
    fi 2>/dev/null
    rm -f "$place"/{ready,bound,mounted} && : >"$place/begun"
    [[ ! $lasting ]] || forget_old_copies
    [[ ! $image ]] || open_image "$place"
    if [[ $packed ]]; then
        [[ -s $file ]] || die "The environment $packed is gone, perhaps purged." \
            "'alight retry' builds it again."
        cores=$(count_cores 16)
        for way in $(ways) fail; do "by_$way" && break; done
        if [[ $way == unpack ]] && in_memory; then
            echo "alight: The environment was unpacked in ${place%/*} on $host, which is memory:" \
                "$(du -sh "$place/env" | cut -f1)B counts towards the job's." >&2
        fi
    fi
    echo "${way-}" >"$place/ready"
}

by_fail() {
    die "The environment could not be mounted or unpacked in ${place%/*} on $host." \
        "It needs about $(($(wc -c <"$file") / 250000)) MB there: set TMPDIR to a local disk with room."
}

forget_old_copies() {
    local copy
    ls -td "${place%/*}"/*/ | tail -n +4 | while IFS= read -r copy; do
        in_use "$copy" || { rm -f "$copy/ready" && remove "$copy"; }
    done
}

# Sets $place, $file and $prefix. Outside a cluster's jobs the copy lasts, so the next run is quick.
bring_up() {
    place=$own file=''
    if [[ $lasting ]]; then
        claim "${lasting%/*}" "${lasting##*/}"
        place=$lasting
        forget_ended "$place"
    fi
    if [[ $packed ]]; then
        for file in "$packed"/env.*; do break; done
        prefix=$place/env
    fi
    [[ ! $image ]] || find_runtime
    once prepare
    ! is_conda || export PYTHONNOUSERSITE=1
}

forget_ended() {
    local pid ended=()
    for pid in "$1"/pid.*; do kill -0 "${pid##*.}" 2>/dev/null || ended+=("$pid"); done
    ((${#ended[@]} < 20)) || rm -f "${ended[@]}"
}

contain() {
    local bound=()
    bind_paths "${binds[@]}" "$PWD" "${ALIGHT_RUN_FOLDER-}" "$ALIGHT_NODE_TMP" \
        "${TMPDIR-}" "${HF_HOME-}" "${HF_HUB_CACHE-}" "${SCRATCH-}"
    if [[ -e $place/bound ]]; then
        bound+=(--bind "$file:/alight-env:image-src=/")
        prefix=/alight-env
    else
        bind_paths "$prefix"
    fi
    [[ ! -d $place/root ]] || image=$place/root
    exec "$runtime" -q "${container[@]}" "${bound[@]}" "$image" \
        sh -c 'export VIRTUAL_ENV="$0" PATH="$0/bin:$PATH"; '"$ADD_LAYERS"'; exec "$@"' "$prefix" "$@"
}
