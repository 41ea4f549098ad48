# Build an environment on local disk, pack it, and publish it in $shelf by renaming.
# Progress goes to standard error. Standard output gets the new name, or a cause and a fix.

NO_ROOM='Free some space, or set TMPDIR (for building) or ALIGHT_STORE to a disk with room.'

die() {
    printf '%s\n' "$@"
    exit 1
}

# Run a program quietly. If it fails, say $1, its last words and the fix $2.
attempt() {
    local said
    said=$("${@:3}" 2>&1 </dev/null) && return
    [[ $said == *'No space left'* || $said == *'uota exceeded'* ]] && set -- "$1" "$NO_ROOM"
    die "$1" "$(tail -n 25 <<<"$said")" "$2"
}

begin() {
    if [[ $disk == /tmp && -w /var/tmp ]] && (($(room /tmp) < 20000000 && $(room /var/tmp) > $(room /tmp))); then
        disk=/var/tmp
    fi
    ALIGHT_NODE_TMP=${disk%/}/alight-job-$$-$RANDOM
    claim "$ALIGHT_NODE_TMP" ".host-$HOSTNAME"
    work=$ALIGHT_NODE_TMP/.host-$HOSTNAME draft=$shelf/.draft-$HOSTNAME-$$-$RANDOM
    prefix=$work/env
    if [[ $in_job ]]; then
        trap 'remove "$draft" "$orders"; tidy "$ALIGHT_NODE_TMP"' EXIT
    else # in the background, as it takes a second, and so that it also follows SIGKILL
        (
            set -m
            { trap 'remove "$draft"' EXIT && keep $$; } </dev/null &>/dev/null &
        )
        trap 'remove "$draft"' EXIT
    fi
    cores=$(count_cores 8)
    # Caches hold as many files as the environment, and must not count against a quota.
    export UV_CACHE_DIR=$work/uv CONDA_PKGS_DIRS=$work/conda TMPDIR=$work
    export {APPTAINER,SINGULARITY}_{TMPDIR,CACHEDIR}="$work"
    unset VIRTUAL_ENV PYTHONHOME PYTHONPYCACHEPREFIX PYTHONOPTIMIZE SOURCE_DATE_EPOCH UV_PYTHON
    unset UV_COMPILE_BYTECODE UV_LINK_MODE
}

# Each of the next functions sets $layer and $python, the command that starts the base's Python.

from_image() {
    local bound=()
    find_runtime
    open_image "$work"
    [[ ! -d $work/root ]] || image=$work/root
    bind_paths "${binds[@]}" "$work" "$orders" "$uv"
    export ALIGHT_HOST_PIP_CONFIG=$(awk 1 /dev/null "${pip_files[@]}")
    layer=image python=("$runtime" -q "$verb" "${bound[@]}" "$image" python3)
    attempt "The image has no python3 that works:" "Choose an image with Python 3.8 or later." \
        "${python[@]}" -c ''
}

# A module is the base only if it brings a Python or packages; CUDA alone does not.
from_module() {
    local name
    ((${#modules[@]})) || return
    (module unload "${modules[@]}" &>/dev/null; type -P python3 python; echo "${PYTHONPATH-}") >"$work/without"
    for name in python3 python; do
        python=("$(type -P $name)")
        [[ $python ]] && ! grep -qxF "$python" "$work/without" && layer=module && return
    done
    python=(python3)
    [[ ${PYTHONPATH-} != "$(tail -n 1 "$work/without")" ]] && layer=module
}

find_conda() {
    conda=$(type -P micromamba || type -P "${MAMBA_EXE-}" || type -P mamba || type -P "${CONDA_EXE-}" || type -P conda)
}

from_conda() {
    find_conda || die "environment.yml needs micromamba, mamba or conda, and none is on PATH." \
        "Install micromamba, or add the site's conda module to the setting 'modules'."
    echo "Creating the conda environment with ${conda##*/}" >&2
    while ((${#prefix} < 200)); do prefix+=_; done # room for any other path to replace it
    export {CONDA,MAMBA}_ALWAYS_YES=true CONDA_REGISTER_ENVS=false MAMBA_REGISTER_ENVS=false
    attempt "${conda##*/} could not create the environment:" "Correct environment.yml." \
        "$conda" env create --quiet --prefix "$prefix" --file "$orders/environment.yml"
    layer=conda python=("$prefix/bin/python" -E)
}

from_plain_python() {
    local find=("$uv" python find --system --no-project --no-python-downloads "$request")
    layer=''
    if ! "${find[@]}" &>/dev/null; then
        find_conda && from_conda && return
        echo "Downloading Python $request" >&2
        attempt "Python $request is not installed, and could not be downloaded:" \
            "Add a module that has it to the setting 'modules', or change the setting 'python'." \
            "$uv" python install --no-bin "$request"
    fi
    python=("$("${find[@]}" 2>/dev/null)" -E)
}

find_base() {
    if [[ $image ]]; then from_image; elif [[ $uses_conda ]]; then from_conda; else
        from_module || from_plain_python
    fi
    attempt "The base's Python is older than 3.8:" "Choose a newer module or image." \
        "${python[@]}" -c 'import sys; sys.exit(sys.version_info < (3, 8) and sys.version)'
}

builder() {
    "${python[@]}" -s -B "$orders/run.py" "$1" "$orders" "$work" "$prefix" "$layer" || exit
}

is_whole() {
    local size files=("$1"/env.*)
    [[ -s $1/manifest.json && -s $1/lock.txt && -s $1/size && -s $files ]] &&
        read -r size <"$1/size" && (($(wc -c <"$files") == size))
}

pack() {
    local packer unpacker stem=env failed="The environment could not be packed into $shelf:"
    echo "Packing" >&2
    attempt "$failed" "$NO_ROOM" mkdir -m 700 "$draft"
    if [[ $layer == conda ]]; then
        stem=env.conda # which tells a node that it cannot be mounted
        (cd "$prefix" && LC_ALL=C grep -rlFZ -- "$prefix" . >"$work/prefixed")
        mv "$work/prefixed" "$prefix/.alight-prefixed" &&
            echo "$prefix" >"$prefix/.alight-prefix" || die "$failed" "$NO_ROOM"
    fi
    if packer=$(tool mksquashfs) && unpacker=$(tool unsquashfs); then
        local how=(-comp zstd -Xcompression-level 3)
        "$packer" "$orders" "$work/trial" "${how[@]}" -e wheels uv &>/dev/null ||
            how=(-comp gzip -Xcompression-level 1)
        attempt "$failed" "$NO_ROOM" "$packer" "$prefix" "$draft/$stem.sqsh" "${how[@]}" \
            -b 1M -no-progress -no-xattrs -no-duplicates -processors "$cores" -mem 256M
        attempt "$failed" "$NO_ROOM" "$unpacker" -s "$draft/$stem.sqsh"
        attempt "$failed" "$NO_ROOM" cp "$unpacker" "$draft/unsquashfs" # nodes often have less
    elif type -P zstd >/dev/null; then
        attempt "$failed" "$NO_ROOM" bash -o pipefail -c 'tar -cC "$0" -f - . | zstd -q "$@"' \
            "$prefix" -3 -T"$cores" -o "$draft/$stem.tar.zst"
    else
        attempt "$failed" "$NO_ROOM" tar -czC "$prefix" -f "$draft/$stem.tar.gz" .
    fi
    wc -c "$draft"/env.* | awk '{print $1; exit}' >"$work/size"
    attempt "$failed" "$NO_ROOM" cp "$work"/{manifest.json,lock.txt,size} "$draft"
}

# Of two builds at once the first stays, as a job may be reading it. A purged one makes way.
publish() {
    if [[ -e $1 ]] && ! is_whole "$1"; then
        mv "$1" "$draft.purged" 2>/dev/null && remove "$draft.purged"
    fi
    [[ -e $1 ]] || mv "$draft" "$1" 2>/dev/null
    remove "$1/${draft##*/}" # where mv puts it if the other build got there just now
    is_whole "$1" || die "The environment could not be written to $1." "$NO_ROOM"
}

build() {
    local seed file place=$work packed
    if [[ ! $name ]] || ! is_whole "$shelf/$name"; then
        find_base
        builder resolve
        read -r name <"$work/name"
    fi
    if is_whole "$shelf/$name"; then
        echo "reused $name"
        return
    fi
    if read -r seed 2>/dev/null <"$work/seed" && is_whole "$seed"; then
        packed=$seed # unpacking it is quicker than downloading and compiling again
        for file in "$seed"/env.*; do by_unpack 2>/dev/null; done
    fi
    builder install
    pack
    publish "$shelf/$name"
    echo "built $name"
}

download() {
    find_base
    builder download
}

# Turn a registry's address or a definition file into the image $name.
build_image() {
    local options=()
    find_runtime
    unset {APPTAINER,SINGULARITY}_{BIND,BINDPATH}
    if [[ -f $image ]]; then
        cd "${image%/*}" && options=(build --fakeroot) # %files are relative to it
    else
        options=(pull ${arch:+--arch "$arch"})
    fi
    attempt "The store cannot be written to:" "$NO_ROOM" mkdir -m 700 "$draft"
    attempt "The image $image could not be made:" "Correct it, or build it elsewhere and copy the .sif here." \
        "$runtime" "${options[@]}" "$draft/image.sif" "$image"
    mkdir -p "$shelf/$name" && mv -n "$draft/image.sif" "$shelf/$name/" || die "$shelf cannot be written to." "$NO_ROOM"
}

begin
"$1"
