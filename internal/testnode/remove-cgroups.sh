# Removes the cgroups in $@ once their processes, which have already been killed, have exited.

for _ in $(seq 1200); do
	left=()
	for group in "$@"; do
		[[ -d $group ]] && left+=("$group")
	done
	((${#left[@]})) || exit 0
	# A frozen process does not exit, even on SIGKILL, until it is thawed.
	find "${left[@]}" -name freezer.state | while read -r state; do echo THAWED >"$state"; done
	find "${left[@]}" -depth -type d -delete || sleep 0.05
done 2>/dev/null
echo "cgroups still in use: ${left[*]}" >&2
exit 1
