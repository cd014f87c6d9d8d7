// Command restartd restarts containers on containerd as their restart policies say.
package main

import (
	"os"

	"github.com/restartd/restartd/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args, os.Stdout, os.Stderr)) }
