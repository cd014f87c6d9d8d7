package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// DependencyCondition is what a dependency must have reached, as in compose's depends_on.
type DependencyCondition string

// The conditions.
const (
	// ConditionNone is a bare name: running, and healthy if it has a health check.
	ConditionNone      DependencyCondition = ""
	ConditionStarted   DependencyCondition = "started"
	ConditionHealthy   DependencyCondition = "healthy"
	ConditionCompleted DependencyCondition = "completed"
)

// Dependency is one entry of the setting after.
type Dependency struct {
	Name      string
	Condition DependencyCondition
}

// Dependencies is the value of the setting after.
type Dependencies []Dependency

// String formats the list as a label value.
func (list Dependencies) String() string {
	entries := make([]string, len(list))
	for i, dependency := range list {
		entries[i] = dependency.Name
		if dependency.Condition != ConditionNone {
			entries[i] += ":" + string(dependency.Condition)
		}
	}
	return strings.Join(entries, ",")
}

const maxDependencies = 32

func newDependenciesValue(field func(*Settings) *Dependencies) valueType {
	accepts := fmt.Sprintf(
		"up to %d names of at most %d characters, with commas between, each of which may end in :started, :healthy or :completed",
		maxDependencies, maxNameLength)
	return newValue(accepts, field, parseDependencies, Dependencies.String)
}

var explicitConditions = []DependencyCondition{ConditionStarted, ConditionHealthy, ConditionCompleted}

// parseDependencies parses a comma-separated list. It skips empty and duplicate entries.
func parseDependencies(input string) (Dependencies, error) {
	var list Dependencies
	for entry := range strings.SplitSeq(input, ",") {
		name, condition, hasCondition := strings.Cut(entry, ":")
		dependency := Dependency{
			Name:      strings.TrimSpace(name),
			Condition: DependencyCondition(strings.ToLower(strings.TrimSpace(condition))),
		}
		if strings.TrimSpace(entry) == "" || slices.Contains(list, dependency) {
			continue
		}
		switch {
		case !IsName(dependency.Name):
			return nil, fmt.Errorf("%.30q is not a name", dependency.Name)
		case hasCondition && !slices.Contains(explicitConditions, dependency.Condition):
			return nil, fmt.Errorf("%.30q is not a condition", dependency.Condition)
		case slices.ContainsFunc(list, func(other Dependency) bool { return other.Name == dependency.Name }):
			return nil, fmt.Errorf("%.30q has two conditions", dependency.Name)
		case len(list) == maxDependencies:
			return nil, errors.New("too many names")
		}
		list = append(list, dependency)
	}
	return list, nil
}
