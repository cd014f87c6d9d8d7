// Package compose generates an override file that translates the Docker Compose keys that
// nerdctl ignores, such as depends_on and deploy.restart_policy, into restart policies and labels.
package compose

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/sirupsen/logrus"
)

// Options are the flags of nerdctl compose that select a project.
type Options struct {
	Files, Profiles                 []string
	Name, ProjectDirectory, EnvFile string
}

// errorReplacer rewrites compose-go's messages for common mistakes.
var errorReplacer = strings.NewReplacer(
	"character that cannot start any token", "a tab, a backtick or another character that YAML does not allow there",
	"mapping values are not allowed in this context", "a key is not allowed here; check the indentation, and that a plain space follows each colon",
	`strconv.Atoi: parsing "": invalid syntax`, "it is empty; is its variable set?",
	" false schema", " is not a key that compose knows",
	" into cli.named", " into a compose file, which has keys such as services:")

// BuildOverride loads the project that flags select, as nerdctl compose does, and returns its override.
// The values of variables are redacted from errors.
func BuildOverride(ctx context.Context, flags Options) (*Override, error) {
	// compose-go's warnings can quote part of a password, and nerdctl prints the same warnings.
	logrus.SetOutput(io.Discard)
	secrets := newSecrets()
	project, err := loadProject(ctx, flags, secrets)
	if err != nil {
		return nil, errors.New(errorReplacer.Replace(secrets.redact(err.Error())))
	}
	override, err := translateProject(project, secrets.isInterpolated)
	if err != nil {
		return nil, errors.New(secrets.redact(err.Error()))
	}
	return override, nil
}

// loadProject loads the project that flags select, without generated overrides. It records interpolated values in secrets.
func loadProject(ctx context.Context, flags Options, secrets *secrets) (*types.Project, error) {
	// The options are in nerdctl's order: COMPOSE_FILE is not read from .env, .env takes
	// precedence over --env-file, and COMPOSE_PROFILES is ignored.
	options, err := cli.NewProjectOptions(slices.Clone(flags.Files),
		cli.WithOsEnv, cli.WithWorkingDirectory(flags.ProjectDirectory),
		func(p *cli.ProjectOptions) error {
			if flags.EnvFile != "" {
				p.EnvFiles = []string{flags.EnvFile}
			}
			return nil
		},
		cli.WithConfigFileEnv, cli.WithDefaultConfigPath, cli.WithEnvFiles(), cli.WithDotEnv,
		cli.WithName(flags.Name), cli.WithProfiles(flags.Profiles),
		cli.WithoutEnvironmentResolution, // A service's env_file does not affect restarts.
		cli.WithLoadOptions(func(l *loader.Options) {
			if l.Interpolate != nil { // Interpolate is nil during file discovery.
				l.Interpolate.Substitute = secrets.substitute
			}
		}))
	if err != nil {
		return nil, err
	}
	if len(options.ConfigPaths) == 0 {
		return nil, errors.New("there is no compose.yaml or docker-compose.yml in this directory or its parents; specify a file with -f")
	}
	var files []string
	for _, path := range options.ConfigPaths {
		content, isRegular := readRegularFile(path)
		// Skip a generated override, which would mask the keys that it translated, and an
		// empty file, which is the output file after the shell's redirection has truncated it.
		if len(files) > 0 && isRegular && (len(content) == 0 || bytes.HasPrefix(content, []byte(overrideHeader))) {
			continue
		}
		files = append(files, path)
		secrets.allow(path + " " + string(content))
	}
	options.ConfigPaths = files
	project, err := loadWithRecovery(ctx, options)
	if err != nil && !slices.ContainsFunc(files, func(path string) bool { return strings.Contains(err.Error(), path) }) {
		err = fmt.Errorf("%s: %w", strings.Join(files, " with "), err)
	}
	return project, err
}

// loadWithRecovery calls options.LoadProject and converts a panic to an error.
// compose-go asserts some types before it has validated them.
func loadWithRecovery(ctx context.Context, options *cli.ProjectOptions) (_ *types.Project, err error) {
	defer func() {
		if panicValue := recover(); panicValue != nil {
			err = fmt.Errorf("a value has the wrong type, such as a list instead of a string (%v)", panicValue)
		}
	}()
	return options.LoadProject(ctx)
}

// readRegularFile returns the content of path if it is a readable regular file.
// A pipe is not consumed, and errors are left for compose-go to report.
func readRegularFile(path string) (content []byte, isRegular bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	content, err := os.ReadFile(path)
	return content, err == nil
}
