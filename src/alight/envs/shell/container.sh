# Apptainer and Singularity.

find_runtime() {
    runtime=$(type -P apptainer || type -P singularity) ||
        die "Neither apptainer nor singularity is on PATH on $host." \
            "If a module provides one, add it to the setting 'modules'."
}

# Add options to $bound that show these paths, or SOURCE:TARGET pairs, in the container.
bind_paths() {
    local path
    for path; do
        if [[ -e $path && $path == *[!A-Za-z0-9_./+@-]* ]]; then # beyond --bind's syntax
            path=${path//\"/\"\"}
            bound+=(--mount "type=bind,\"source=$path\",\"destination=$path\"")
        elif [[ -e ${path%%:*} ]]; then
            bound+=(--bind "$path")
        fi
    done
}

# Make the image runnable, using folder $1. Without FUSE or setuid it has to be unpacked.
open_image() {
    [[ -e $image ]] || die "The image $image does not exist on $host."
    "$runtime" -q exec "$image" true 2>/dev/null && return
    APPTAINER_TMPDIR=$1 SINGULARITY_TMPDIR=$1 APPTAINER_BIND='' SINGULARITY_BIND='' \
        "$runtime" -s build --force --fix-perms --sandbox "$1/root" "$image" ||
        die "$runtime can neither run nor unpack $image on $host."
}
