.PHONY: released

# The upgrade tests start from these commits.
e2e: released
released:
	@hack/released cd64abd >/dev/null
	@hack/released aaf69f7 >/dev/null
