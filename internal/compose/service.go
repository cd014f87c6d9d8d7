package compose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// service holds the state of the translation of one compose service.
type service struct {
	types.ServiceConfig
	serviceOverride
	// container is the result of parsing the labels that the service declares.
	container store.Container
	policy    restart.Policy
	notes     []string
}

// translateProject builds the override for project. It includes the services of every profile, so that one
// override is valid for all profiles. isInterpolated reports whether a value may come from a variable.
func translateProject(project *types.Project, isInterpolated func(string) bool) (*Override, error) {
	override := &Override{Files: project.ComposeFiles, services: map[string]serviceOverride{}}
	graph := newDependencyGraph(project)
	for _, name := range slices.Sorted(maps.Keys(graph.services)) {
		s := &service{ServiceConfig: graph.services[name], serviceOverride: serviceOverride{labels: store.Patch{}}}
		s.container = s.predictContainer()
		if err := s.translatePolicy(); err != nil {
			return nil, fmt.Errorf("service %s: %w", name, err)
		}
		s.translateDependencies(graph)
		if !isInterpolated(s.ContainerName) { // One override must be valid for any value of the variable.
			s.declareContainerName()
		}
		s.checkLabels()
		s.checkHealthCheck()

		if s.restart != "" || len(s.labels) > 0 {
			override.services[name] = s.serviceOverride
		}
		for _, note := range s.notes {
			override.Notes = append(override.Notes, name+": "+note)
		}
	}
	return override, nil
}

// predictContainer returns the container that nerdctl would create for the service. It assumes
// a health check unless the file disables it, since the image may define one.
func (s *service) predictContainer() store.Container {
	check := s.HealthCheck
	hasHealthCheck := check == nil || (!check.Disable && !slices.Equal(check.Test, []string{"NONE"}))
	return store.PredictNerdctlContainer(s.Labels, hasHealthCheck)
}

// declareContainerName adds the label that distinguishes the service's containers from those of compose run --name.
// It also pins container_name, so that the name and the label still match when the override is outdated.
func (s *service) declareContainerName() {
	isRestarted := s.policy.Mode() != restart.No || s.restart == jobPolicy
	if !isRestarted || s.container.Settings.Ignore || (s.ContainerName != "" && !store.IsName(s.ContainerName)) {
		return
	}
	s.labels[store.ComposeNameKey] = store.FormatComposeName(s.Name, s.ContainerName)
	s.containerName = &s.ContainerName
}

// addNote records a note for the user. args must not contain a value from the file, which may be an interpolated secret.
func (s *service) addNote(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func getSetting(name string) store.Setting {
	settings := store.ListSettings()
	return settings[slices.IndexFunc(settings, func(setting store.Setting) bool { return setting.Name == name })]
}

// translateSetting assigns value, read from composeKey, to setting, unless the service has a label for setting.
func (s *service) translateSetting(composeKey, setting, value string) {
	switch labelValue, origin := getSetting(setting).GetValue(s.container.Settings); {
	case origin != store.FromLabel:
		s.setSetting(composeKey, setting, value)
	case labelValue != value:
		s.addNote("%s is not translated, since the label %s is set", composeKey, getSetting(setting).GetLabelKey())
	}
}

// suggestSetting is translateSetting for a value that the file only implies. An existing label causes no note.
func (s *service) suggestSetting(setting, value string) {
	if _, origin := getSetting(setting).GetValue(s.container.Settings); origin != store.FromLabel {
		s.setSetting(setting, setting, value)
	}
}

func (s *service) setSetting(composeKey, setting, value string) {
	definition := getSetting(setting)
	patch, err := s.container.ApplyAssignments([]string{setting + "=" + value})
	if err != nil {
		s.addNote("%s is not translated, since the value is invalid for %s, which takes %s", composeKey, definition.GetLabelKey(), definition.DescribeValues())
	}
	// If the service spells the key differently, override that key: a second label for the setting would be rejected.
	for key := range patch {
		s.labels[key] = value
	}
	if len(patch) > 1 {
		delete(s.labels, definition.GetLabelKey())
	}
}

func (s *service) checkLabels() {
	for _, problem := range s.container.Problems {
		if s.labels[problem.Label] == "" {
			s.addNote("restartd cannot use the label %.60s; restartd set --help lists the settings, and restartd doctor says more once it runs", problem.Label)
		}
	}
}

func (s *service) checkHealthCheck() {
	check := s.HealthCheck
	if check == nil || check.Disable || len(check.Test) == 0 || check.Test[0] != "CMD" {
		return
	}
	if slices.ContainsFunc(check.Test, func(arg string) bool { return arg == "" || strings.ContainsAny(arg, " \t\n\"'\\$`;&|<>()") }) {
		s.addNote("nerdctl joins the arguments of healthcheck.test into a shell command without quoting them, which changes this command; write it as CMD-SHELL")
	}
}
