package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xrash/smetrics"

	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/store"
)

// Selection identifies the containers that a command operates on.
type Selection struct {
	// Project is a compose project. If Names is empty, all of its services are selected.
	Project string
	// Names holds names, services, IDs or ID prefixes, each with an optional "namespace/" prefix.
	Names []string
}

// IsEverything reports whether the selection has neither a project nor names.
func (s Selection) IsEverything() bool { return s.Project == "" && len(s.Names) == 0 }

var errRemoved = errors.New("it has just been removed")

// Select evaluates each container of selection once. It returns a failure for each name that it cannot resolve.
func (s *Scan) Select(ctx context.Context, selection Selection) (items []*Item, failures []error) {
	selected, failures := s.resolveSelection(selection)
	seen := map[*store.Container]bool{}
	for _, listed := range selected {
		if seen[listed.container] {
			continue
		}
		seen[listed.container] = true
		item := s.evaluateWithDependencies(ctx, listed)
		if item == nil {
			failures = append(failures, fmt.Errorf("%s: %w", listed.container.Name, errRemoved))
			continue
		}
		items = append(items, item)
	}
	return items, failures
}

// resolveSelection returns the containers that match selection, possibly with duplicates.
func (s *Scan) resolveSelection(selection Selection) (selected []listedContainer, failures []error) {
	candidates := s.containers
	if selection.Project != "" {
		members, err := s.findProject(selection.Project)
		if err != nil {
			return nil, []error{err}
		}
		if len(selection.Names) == 0 {
			// A container of compose run has no service.
			return filterContainers(members, func(c *store.Container) bool { return c.Service != "" }), nil
		}
		candidates = members
	}
	for _, name := range selection.Names {
		matches, err := findContainers(candidates, name)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		selected = append(selected, matches...)
	}
	return selected, failures
}

// RefreshItem evaluates the container of item again. It is safe for concurrent use.
func (s *Scan) RefreshItem(ctx context.Context, item *Item) (*Item, error) {
	scanCopy := *s
	scanCopy.evaluated = map[model.ContainerKey]lifecycle.Dependency{}
	refreshed := scanCopy.evaluateWithDependencies(ctx, s.byKey[item.Container.GetKey()])
	if refreshed == nil {
		return nil, errRemoved
	}
	return refreshed, nil
}

func (s *Scan) findProject(name string) ([]listedContainer, error) {
	composeContainers := filterContainers(s.containers, func(c *store.Container) bool { return c.Project != "" && c.IsManageable() })
	members := filterContainers(composeContainers, func(c *store.Container) bool { return c.Project == name })
	namespaces := listDistinct(members, func(c *store.Container) string { return c.Namespace })
	switch {
	case len(namespaces) == 1:
		return members, nil
	case len(namespaces) > 1:
		return nil, fmt.Errorf("the namespaces %s each have a project %.80q; choose one with --namespace",
			strings.Join(namespaces, ", "), name)
	case len(composeContainers) == 0:
		return nil, fmt.Errorf("no project is called %.80q; no container here was made by compose", name)
	}
	return nil, fmt.Errorf("no project is called %.80q; the projects are %.200s", name, strings.Join(s.ListProjects(), ", "))
}

// findContainers returns the one container, or all containers of the one service, that request identifies.
func findContainers(candidates []listedContainer, request string) ([]listedContainer, error) {
	request = strings.TrimSpace(request)
	name := request
	inNamespace := candidates
	if namespace, localName, isQualified := strings.Cut(request, "/"); isQualified {
		name = localName
		if namespace != "" {
			inNamespace = filterContainers(candidates, func(c *store.Container) bool { return c.Namespace == namespace })
		}
	}
	if name == "" {
		return nil, errors.New("the container's name is empty")
	}
	matches := filterContainers(inNamespace, func(c *store.Container) bool { return c.ID == name || c.Name == name })
	if len(matches) == 0 {
		// Services take precedence over ID prefixes, because a name such as db is also a valid prefix.
		matches = filterContainers(inNamespace, func(c *store.Container) bool { return c.Project != "" && c.Service == name })
		if len(listDistinct(matches, func(c *store.Container) string { return c.Namespace + "/" + c.Project })) == 1 {
			return matches, nil
		}
	}
	if len(matches) == 0 {
		matches = filterContainers(inNamespace, func(c *store.Container) bool { return strings.HasPrefix(c.ID, name) })
	}
	switch len(matches) {
	case 1:
		return matches, nil
	case 0:
		return nil, fmt.Errorf("no container is called %.80q; %s", request, suggestContainers(candidates, name))
	default:
		return nil, fmt.Errorf("%.80q could be any of %s; give one of those", request, formatContainerList(matches))
	}
}

// listDistinct returns the distinct results of getValue for containers, sorted.
func listDistinct(containers []listedContainer, getValue func(*store.Container) string) (values []string) {
	for _, listed := range containers {
		values = append(values, getValue(listed.container))
	}
	slices.Sort(values)
	return slices.Compact(values)
}

func filterContainers(containers []listedContainer, isMatch func(*store.Container) bool) []listedContainer {
	return slices.DeleteFunc(slices.Clone(containers), func(listed listedContainer) bool { return !isMatch(listed.container) })
}

// suggestContainers returns the hint for a name that matches none of candidates.
func suggestContainers(candidates []listedContainer, name string) string {
	members := filterContainers(candidates, func(c *store.Container) bool { return c.Project == name && c.Service != "" })
	if len(members) > 0 {
		services := listDistinct(members, func(c *store.Container) string { return c.Service })
		return fmt.Sprintf("that is a compose project, so give it with --project, or name a service: %.200s",
			strings.Join(services, ", "))
	}
	similar := filterContainers(candidates, func(c *store.Container) bool { return hasSimilarName(c, name) })
	if len(similar) > 0 {
		return "did you mean " + formatContainerList(similar) + "?"
	}
	withPolicy := filterContainers(candidates, func(c *store.Container) bool { return c.Excluded == store.Included })
	if len(withPolicy) > 0 {
		return "those with a restart policy are " + formatContainerList(withPolicy)
	}
	return "there is none with a restart policy"
}

// hasSimilarName reports whether name is a substring or a misspelling of the container's name, or a misspelling of its service.
func hasSimilarName(container *store.Container, name string) bool {
	const maxLength, maxTypos = 100, 2
	normalize := func(value string) string { return strings.ToLower(value[:min(len(value), maxLength)]) }
	name = normalize(name)
	getDistance := func(other string) int { return smetrics.WagnerFischer(name, normalize(other), 1, 1, 1) }
	if strings.Contains(normalize(container.Name), name) || getDistance(container.Name) <= maxTypos {
		return true
	}
	return container.Service != "" && getDistance(container.Service) <= min(maxTypos, len(name)/2)
}

func formatContainerList(containers []listedContainer) string {
	const maxNames = 10
	var names []string
	for _, listed := range containers[:min(len(containers), maxNames)] {
		name := listed.container.Namespace + "/" + listed.container.Name
		if listed.container.Name != listed.container.ID {
			name += " (" + text.ShortenID(listed.container.ID) + ")"
		}
		names = append(names, name)
	}
	if len(containers) > maxNames {
		names = append(names, fmt.Sprintf("and %d more", len(containers)-maxNames))
	}
	return strings.Join(names, ", ")
}

// ListNames lists the names and services for shell completion.
func (s *Scan) ListNames() []string {
	return append(s.listCompletions(func(c *store.Container) string { return c.Name }),
		s.listCompletions(func(c *store.Container) string { return c.Service })...)
}

// ListProjects lists the compose projects.
func (s *Scan) ListProjects() []string {
	return s.listCompletions(func(c *store.Container) string { return c.Project })
}

// listCompletions returns the shell-safe results of getValue for the manageable containers.
func (s *Scan) listCompletions(getValue func(*store.Container) string) []string {
	isCompletable := func(c *store.Container) bool { return c.IsManageable() && store.IsName(getValue(c)) }
	return listDistinct(filterContainers(s.containers, isCompletable), getValue)
}
