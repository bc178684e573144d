package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/policyfile"
	"belay.dev/belay/internal/policykind"
)

// fileFlags are kubectl's flags for reading manifests.
type fileFlags struct {
	paths     []string
	recursive bool
}

func addFileFlags(cmd *cobra.Command) *fileFlags {
	f := &fileFlags{}
	cmd.Flags().StringSliceVarP(&f.paths, "filename", "f", nil, "File or directory of policies; - is standard input")
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "R", false, "Read the directories of -f recursively")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
	return f
}

// read prints the files' warnings and problems, and fails if there is a problem.
func (f *fileFlags) read(cmd *cobra.Command) (*policyfile.Contents, error) {
	contents, err := policyfile.Read(f.paths, f.recursive, cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	p := display.NewPrinter(cmd.ErrOrStderr())
	for _, warning := range contents.Warnings {
		p.Linef("warning: %s", warning)
	}
	return contents, failOn(cmd, contents.Problems)
}

func failOn(cmd *cobra.Command, problems []policyfile.Problem) error {
	if len(problems) == 0 {
		return nil
	}
	p := display.NewPrinter(cmd.ErrOrStderr())
	const shown = 100
	for _, problem := range problems[:min(shown, len(problems))] {
		p.Linef("%s", problem)
	}
	return fmt.Errorf("found %s", display.Count(len(problems), "problem", "problems"))
}

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check -f FILE",
		Short: "Validate policies without a cluster",
		Long: `Validate policies by the same code as admission, and name each problem by file
and line. It also finds misspelt kinds, fields that a policy can never read,
and a ClusterRole among the files that no longer covers its policy. It needs no
cluster.`,
		Example: `  belay check -f policies/
  belay check -f policy.yaml --rbac | kubectl apply -f -`,
	}
	files := addFileFlags(cmd)
	rbac := cmd.Flags().Bool("rbac", false, "Print the ClusterRole that each policy needs")
	cmd.RunE = safely(func(cmd *cobra.Command, args []string) error {
		// The shell makes -f *.yaml one value and many arguments.
		files.paths = append(files.paths, args...)
		if len(files.paths) == 0 {
			return errors.New("name the policies with -f FILE, or -f - for standard input")
		}
		contents, err := files.read(cmd)
		if err != nil {
			return err
		}
		if *rbac {
			return printRoles(cmd, contents)
		}
		if err := failOn(cmd, contents.Uncovered()); err != nil {
			return err
		}
		p := display.NewPrinter(cmd.OutOrStdout())
		for kind, stored := range policykind.Stored(contents.Input) {
			p.Linef("%s/%s is valid", kind.Name, stored.GetName())
		}
		if contents.Skipped > 0 {
			p.Linef("%s not checked", display.Count(contents.Skipped, "other object was", "other objects were"))
		}
		return p.Err()
	})
	return cmd
}

func printRoles(cmd *cobra.Command, contents *policyfile.Contents) error {
	roles, guessed := contents.Roles()
	notes := display.NewPrinter(cmd.ErrOrStderr())
	for _, resource := range guessed {
		notes.Linef("note: the plural in %s is a guess; add its CRD with -f to be sure", resource)
	}
	if len(roles) == 0 {
		notes.Linef("note: these policies need no rights beyond those that Belay is installed with")
	}
	for _, role := range roles {
		if slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Verbs, "impersonate") }) {
			notes.Linef("note: %s lets Belay impersonate anyone, which is as much as cluster-admin. Belay deletes a Helm release's finalized objects "+
				"as the user who uninstalls it, so that RBAC and admission judge each delete as they would have judged Helm's", role.Name)
		}
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), "---"); err != nil {
			return err
		}
		if err := display.YAML(cmd.OutOrStdout(), role); err != nil {
			return err
		}
	}
	return nil
}
