# Wraps nerdctl's two OCI hooks. The arguments are the container's state
# directory, the event, and nerdctl's own command line up to the event.
#
# While restartd replaces a task, it holds a lock on $dir. The teardown of the
# network is then deferred, and the new task takes the network over by $dir/plan.
# At any other time nerdctl's hook runs as it always did.
#
# $dir/owed says whether a network is left with no task to tear it down:
#   empty     no
#   "now"     yes
#   a number  a task with that pid has taken it, but runc may yet fail to create it
# Only its first line counts. It is overwritten in place, so that it never seems empty in between.
dir=$1/restartd store=${1%/*/*/*} event=$2
meta=$store/etchosts${1#"$store"/containers}/meta.json
namespace=${1%/*} asked= had_meta= socket= state= pid=
cni_id=${namespace##*/}-${1##*/} holder_file=/run/nerdctl/${namespace##*/}/${1##*/}/port-reserver.pid
shift 2
[ -w "$dir/owed" ] || exec "$@" "$event"

replacing() {
	flock -ns 9 9<"$dir"
	[ $? = 1 ]
}

# The hooks of one container take turns.
take_turn() {
	exec 8<"$dir/owed"
	flock 8
	read -r owed <"$dir/owed"
}

# nerdctl's port holder outlives the hook, and must not inherit a lock.
run() { "$@" 6<&- 7<&- 8<&-; }

# nerdctl forgets a port holder when it starts the next, and leaves one after a teardown that fails half way.
free_ports() {
	holder=
	read -r holder <"$holder_file"
	[ "$holder" ] && read -r program <"/proc/$holder/comm" && [ "$program" = sleep ] && kill -9 "$holder" && rm -r "${holder_file%/*}"
} 2>/dev/null

tear_down() {
	run "$@" postStop
	status=$?
	free_ports
	return $status
}

# Runs the teardown that is owed. nerdctl's fails the next time if it finds no $meta.
settle() {
	[ "$owed" ] || return 0
	[ -e "$meta" ] && had_meta=1
	tear_down "$@" <"$dir/config.json"
	[ "$had_meta" ] && [ ! -e "$meta" ] && echo {} >"$meta"
	owed=
	true >"$dir/owed"
}

unstarted() { read -r program <"/proc/$1/comm" && [ "${program#runc:}" != "$program" ]; } 2>/dev/null

# The same, unless the task that took the network lives on. containerd deletes one whose client has died amid its creation.
settle_if_unused() {
	take_turn
	for pause in 0.1 0.2 0.5 1 2 4; do
		unstarted "$owed" || break
		flock -u 8
		sleep $pause
		take_turn
	done
	if unstarted "$owed"; then
		kill -9 "$owed" # Nobody will start it, and containerd may have forgotten it.
	else
		case $owed in [0-9]*) [ -d "/proc/$owed" ] && owed= && true >"$dir/owed" ;; esac
	fi
	settle "$@"
}

# Leaves a process behind that settles once restartd is done, or dead. restartd waits
# for its end by the first lock. The second keeps nerdctl rm from the files that it needs.
stand_by() {
	exec 4<"$dir/config.json" && flock -s 4
	[ -d "$dir/../oplock" ] && exec 5<"$dir/../oplock" && flock -ns 5
	{ wait_for_socket && flock -s 9 9<"$dir" && [ -s "$dir/owed" ] && settle_if_unused "$@"; } </dev/null >/dev/null 2>&1 &
}

# Waits up to 60 s for $socket, if that is set.
wait_for_socket() {
	attempt=0
	while [ "$socket" ] && [ ! -e "$socket" ]; do
		attempt=$((attempt + 1))
		[ $attempt -le 600 ] || return 1
		sleep 0.1
	done
}

# nerdctl's hook fails without containerd's socket. After a SIGTERM, containerd deletes stopped tasks before it
# creates the socket again, so their teardown runs in the background once the socket exists.
tear_down_or_defer() {
	error=$(tear_down "$@" 2>&1) && return
	printf '%s\n' "$error" >&2
	case $error in
	*'msg="lstat '*': no such file'*)
		socket=${error#*msg=\"lstat }
		socket=${socket%%: no such file*}
		echo now 1<>"$dir/owed"
		exec 8<&-
		stand_by "$@"
		;;
	esac
	return 1
}

# Whatever still holds the old namespace would go on answering at the address.
# If nothing does, the link is about to go by itself.
unplug() {
	for pause in 0.01 0.1 0.5 0; do
		[ -e "/sys/class/net/$1" ] || return 0
		ip link delete "$1" && return
		sleep $pause
	done
	false
}

# An IP allocation names its holder, and ends that line with a carriage return. One that a power cut has emptied names nobody.
held_by() {
	[ -e "$1" ] || return
	read -r holder <"$1"
	[ "${holder%?}" = "$2" ]
}

reclaim() { held_by "$@" && { flock 9 && held_by "$@" && rm "$1"; } 9<"${1%/*}/lock"; }

# The plugins are where nerdctl would look for them.
attach() {
	read_state
	plugins=${CNI_PATH:-/opt/cni/bin:/usr/local/libexec/cni:/usr/local/lib/cni:/usr/libexec/cni:/usr/lib/cni}
	for flag; do
		case $flag in --cni-path=*) plugins=${flag#*=} ;; esac
	done
	CNI_COMMAND=ADD CNI_CONTAINERID=restartd CNI_NETNS=/proc/$pid/ns/net CNI_IFNAME=$name CNI_PATH=$plugins PATH=$plugins GOGC=off \
		bridge >"$dir/$name.log" <<-END
		$value
	END
}

# The firewall plugin cannot undo its part of a setup that fails after it, as when the task dies meanwhile.
unblock() {
	for lease in /var/lib/cni/networks/*/"$1"; do
		[ ! -e "$lease" ] || held_by "$lease" "$cni_id" || return
	done
	case $1 in *:*) tables=ip6tables ;; *) tables=iptables ;; esac
	$tables -w -D CNI-FORWARD -s "$1" -j ACCEPT
	$tables -w -D CNI-FORWARD -d "$1" -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
}

# nerdctl's own undoing ends at the first plugin that misses the namespace, and it skips the teardown that follows a failure.
# One more is left owed, or the runtime's would release the name.
undo() {
	for teardown in skipped real; do
		owed=now
		settle "$@"
	done
	echo now 1<>"$dir/owed"
}

set_up() {
	free_ports
	run "$@" createRuntime && return
	undo "$@" >/dev/null 2>&1
	for last in /var/lib/cni/networks/*/last_reserved_ip.*; do
		{ flock 9 && read -r address <"$last"; unblock "$address"; } 9<"${last%/*}/lock"
	done >/dev/null 2>&1
	return 1
}

# Tells restartd that a plainer start may yet work.
fail() {
	echo "$step" >"$dir/failed"
	exit 1
}

# The runtime's word on the new task. A container with no network can do without.
read_state() {
	[ "$state" ] && return 0
	state=$(cat)
	pid=${state#*\"pid\":}
	pid=${pid%%,*}
}

# These start no process, and spare the disk a write that would change nothing.
slurp() {
	text=
	[ -e "$1" ] && while IFS= read -r line || [ "$line" ]; do text="$text$line
"; done <"$1"
}

copy_small() {
	slurp "$2"
	old=$text
	slurp "$1"
	[ "$text" = "$old" ] || printf %s "$text" >"$2"
}

take_steps() {
	while read -r step name value <&7; do
		case $step in
		copy) { [ ! -e "$name" ] || cat "$name"; } >"$dir/$value" ;;
		copy-small) copy_small "$name" "$dir/$value" ;;
		devices) find -H "$name" -xdev \( -type b -o -type c \) -exec stat -Lc '%t %T %f %u %g %n' {} + >"$dir/$value" 2>/dev/null ;;
		unplug) unplug "$name" || fail ;;
		lease) held_by "$name" "$value" || kept= ;;
		overlap) [ "$kept" ] && read_state && { take_steps "$@" </dev/null >/dev/null 2>&1 & exit 0; } ;;
		attach) [ -z "$kept" ] || attach "$@" || fail ;;
		keep) [ "$kept" ] && echo "$pid" 1<>"$dir/owed" && exit ;;
		queue) exec 6<"$store/containers" && flock "$name" 6 && settle "$@" ;;
		reclaim) reclaim "$name" "$value" ;;
		rewind) printf %s "$value" >"$name" ;;
		annotate) read_state && state="${state%?},\"annotations\":{\"$name\":\"$value\"}}" asked=1 ;;
		esac
	done
}

# After the step overlap, runc goes on while the links are made. restartd waits for those by the hooks' turn.
follow_plan() {
	kept=$owed
	exec 7<"$dir/plan"
	take_steps "$@"
	settle "$@"
	read_state
	step=annotate
	printf %s "$state" | set_up "$@" || { [ "$asked" ] && fail; } || exit
	echo "$pid" 1<>"$dir/owed" || true
}

case $event in
createRuntime)
	take_turn
	if replacing; then
		follow_plan "$@"
	else
		settle "$@"
		set_up "$@"
	fi
	;;
postStop)
	if replacing && echo now 1<>"$dir/owed"; then
		[ -e "$dir/last-place.json" ] && stand_by "$@"
		exit 0
	fi
	take_turn
	if [ "$owed" ]; then settle "$@"; else tear_down_or_defer "$@"; fi
	;;
settle) settle_if_unused "$@" ;;
esac
