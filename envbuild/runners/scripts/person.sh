# person.sh ROOTLESS FOLDER [DEVICE...]: print the options that start a container as you, quoted for a shell.
# `envbuild run` and the Makefile both use it.
#   ROOTLESS  docker or podman, if that engine is rootless; otherwise empty
#   FOLDER    gets a passwd and a group file that know you. If empty, the container keeps the image's user
#   DEVICE    the files of the GPUs that it gets
rootless=$1 folder=$2
shift 2

# replaced TEXT OLD NEW
replaced() {
    rest=$1
    while [ "${rest#*"$2"}" != "$rest" ]; do
        printf '%s%s' "${rest%%"$2"*}" "$3"
        rest=${rest#*"$2"}
    done
    printf '%s' "$rest"
}

quoted() {
    printf "'%s' " "$(replaced "$1" "'" "'\\''")"
}

# mount_file NAME TEXT. A running container may hold the file, so it is replaced whole, and only if it differs.
mount_file() {
    new=$folder/$1.$$
    if [ "$(cat "$folder/$1" 2>/dev/null)" != "$2" ]; then
        { mkdir -p "$folder" && printf '%s\n' "$2" >"$new" && mv -f "$new" "$folder/$1"; } 2>/dev/null || return 0
    fi
    printf '%s ' --mount
    quoted "type=bind,\"source=$(replaced "$folder" '"' '""')/$1\",destination=/etc/$1,ro"
}

# Some systems open the devices to one group only, such as video. A rootless engine maps no other group of the host.
owners=
[ $# = 0 ] || owners=$(ls -lnLd "$@" 2>/dev/null | while read -r mode _ _ group _; do
    case $mode in d* | ???????rw*) ;; *) echo "$group" ;; esac
done | sort -u)
if [ -z "$rootless" ]; then
    for group in $owners; do printf '%s ' --group-add "$group"; done
elif [ "$rootless" = podman ] && [ -n "$owners" ]; then
    printf '%s ' --group-add keep-groups
fi
[ -n "$folder" ] || exit 0

uid=$(id -u) gid=$(id -g)
name=$(id -un 2>/dev/null) || name=dev
case $rootless in
    docker) uid=0 gid=0 name=root ;;  # it shows your files as root's
    podman) printf '%s ' --userns keep-id ;;
esac
printf '%s ' --user "$uid:$gid" --security-opt label=disable --env  # SELinux would hide the mounts
quoted "USER=$name"

users='root:x:0:0::/home/dev:/bin/bash
nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin'
groups='root:x:0:
nogroup:x:65534:'
case $uid in 0 | 65534) ;; *) users="$users
$name:x:$uid:$gid::/home/dev:/bin/bash" ;; esac
case $gid in 0 | 65534) ;; *) groups="$groups
$name:x:$gid:" ;; esac
# A shared dataset is often readable through one of your other groups.
for group in $(id -G); do
    [ "$group" != "$gid" ] || continue
    [ -n "$rootless" ] || printf '%s ' --group-add "$group"
    case $group in 0 | 65534) ;; *) groups="$groups
group$group:x:$group:" ;; esac
done
mount_file passwd "$users"
mount_file group "$groups"
