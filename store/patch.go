package store

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/restartd/restartd/restart"
)

// diffLabels keeps only what differs from the container's labels, so that an idle
// container costs no write and a label that was rolled back gets one.
func (c *Container) diffLabels(desired Patch) Patch {
	maps.DeleteFunc(desired, func(key, value string) bool { return c.Labels[key] == value })
	return desired
}

// SaveState returns the changes that store a state.
func (c *Container) SaveState(state *State) Patch {
	desired := Patch{
		stateKey:        c.encodeState(state),
		historyKey:      c.encodeHistory(state.Lifetime.History),
		countKey:        strconv.Itoa(state.Boot.Count),
		releasedKey:     "",
		withdrawnKey:    "",
		stopRequestKey:  "",
		startRequestKey: "",
	}
	if c.isOneOff {
		desired[policyKey] = c.Policy.String()
	}
	return c.diffLabels(desired)
}

// ClearError returns the change that removes nerdctl's error label.
func (c *Container) ClearError() Patch { return c.diffLabels(Patch{errorKey: ""}) }

// SetRestartCount returns the change that sets the count label of containerd's restart plugin.
func (c *Container) SetRestartCount(count int) Patch {
	return c.diffLabels(Patch{countKey: strconv.Itoa(count)})
}

// Merge returns a new Patch with the changes of p and other. other takes precedence.
func (p Patch) Merge(other Patch) Patch {
	merged := Patch{}
	maps.Copy(merged, p)
	maps.Copy(merged, other)
	return merged
}

// ApplyTo returns labels as they are after the changes.
func (p Patch) ApplyTo(labels map[string]string) map[string]string {
	after := Patch(labels).Merge(p)
	maps.DeleteFunc(after, func(_, value string) bool { return value == "" })
	return after
}

// GetRemovalPatch returns the changes that remove the labels that p sets.
func (p Patch) GetRemovalPatch() Patch {
	removal := Patch{}
	for key := range p {
		removal[key] = ""
	}
	return removal
}

// SetStopFlag returns the change that sets or clears the stop flag.
func SetStopFlag(isSet bool) Patch { return Patch{stopFlagKey: strconv.FormatBool(isSet)} }

// WithdrawStop returns the changes that cancel a stale stop of the running task with the given pid.
// Clearing the flag is not sufficient, since the daemon cannot distinguish that from a rollback.
func (c *Container) WithdrawStop(pid uint32) Patch {
	if c.Excluded != Included {
		return nil
	}
	return CancelStop().Merge(Patch{withdrawnKey: fmt.Sprint(pid)})
}

// IsStopWithdrawn reports whether WithdrawStop was written for the task with the given pid, and no stop has followed.
func (c *Container) IsStopWithdrawn(pid uint32) bool {
	return c.Labels[withdrawnKey] == fmt.Sprint(pid) && !c.StopFlag
}

// ApplyAssignments returns the changes for assignments such as "policy=always" and
// "max-delay=5m". An empty value resets a setting to its default.
func (c *Container) ApplyAssignments(assignments []string) (Patch, error) {
	desired := Patch{}
	for _, assignment := range assignments {
		if err := c.applyAssignment(desired, assignment); err != nil {
			return nil, fmt.Errorf("%.60q: %w", assignment, err)
		}
	}
	updated := c.ContainerRecord
	updated.Labels = desired.ApplyTo(c.Labels)
	// An existing problem is not an error, unless an assignment sets its label.
	isTolerated := map[Problem]bool{}
	for _, problem := range ParseContainer(c.ContainerRecord, DefaultSettings()).Problems {
		isTolerated[problem] = desired[problem.Label] == ""
	}
	for _, problem := range ParseContainer(updated, DefaultSettings()).Problems {
		if !isTolerated[problem] {
			return nil, problem
		}
	}
	return c.diffLabels(desired), nil
}

// applyAssignment adds the changes for one assignment to desired.
func (c *Container) applyAssignment(desired Patch, assignment string) error {
	key, input, found := strings.Cut(assignment, "=")
	if !found {
		return errors.New("not key=value, such as max-delay=5m")
	}
	name := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(key)), labelPrefix)
	input = strings.TrimSpace(input)
	existingKeys := c.findSettingKeys(name)
	for _, existingKey := range existingKeys {
		desired[existingKey] = ""
	}
	if input == "" && len(existingKeys) > 0 {
		return nil // A label can be removed even if its name is unknown.
	}
	if isPolicyName(name) {
		return applyPolicyAssignment(desired, input)
	}
	setting, err := lookupSetting(name)
	if err != nil || input == "" {
		return err
	}
	parsed := DefaultSettings()
	if err := parsed.set(name, input, FromLabel); err != nil {
		return err
	}
	desired[setting.GetLabelKey()], _ = setting.GetValue(parsed)
	return nil
}

// findSettingKeys returns the keys of the labels that refer to the setting name, in any letter case or with wrong separators.
func (c *Container) findSettingKeys(name string) []string {
	var keys []string
	for key := range c.Labels {
		settingName, isSetting := parseSettingName(key)
		if (isSetting && settingName == name) || suggestLabel(key) == labelPrefix+name {
			keys = append(keys, key)
		}
	}
	return keys
}

func applyPolicyAssignment(desired Patch, input string) error {
	if input == "" {
		return errors.New("no value; use policy=no to turn restarts off")
	}
	policy, err := restart.ParsePolicy(input)
	if err != nil {
		return err
	}
	desired[policyKey] = policy.String() // nerdctl inspect fails on any other spelling.
	return nil
}
