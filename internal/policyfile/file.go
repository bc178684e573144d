// Package policyfile reads policies from files as kubectl would, and finds what
// the API server and Belay's admission would refuse, with file and line.
package policyfile

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
)

// maxFileSize is far above any set of policies, and stops an endless stream.
const maxFileSize = 64 << 20

// Place is a line of a file. Line is zero for the file as a whole.
type Place struct {
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
}

func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Problem is one thing that is wrong.
type Problem struct {
	Place
	// Policy is Kind/name, if the problem lies within one.
	Policy  string `json:"policy,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

func (p Problem) String() string {
	return strings.Join(slices.DeleteFunc([]string{p.Place.String(), p.Policy, p.Field, p.Message}, func(s string) bool { return s == "" }), ": ")
}

// Contents is what some files hold.
type Contents struct {
	// Input has the valid policies, and the kinds that the CustomResourceDefinitions among the files define.
	policy.Input
	// Skipped counts the objects that are not policies.
	Skipped  int
	Problems []Problem
	// Warnings name what is valid but probably not meant.
	Warnings []Problem

	// add takes each document that is read.
	add func(*document)
	// addStray, unless it is nil, takes the problem of a file in a folder that has no object at all.
	addStray func(Problem)
	// maxSize replaces maxFileSize, unless it is zero.
	maxSize int
	// inFolder says that the file being read was found in a folder, and not named by the user.
	inFolder bool
	files    []string
	defined  map[string]Place
	policies []*document
	roles    []role
	schemas  schemas
}

// Read reads files, the manifests in directories, and for "-" standard input.
func Read(paths []string, recursive bool, stdin io.Reader) (*Contents, error) {
	c := &Contents{Input: policy.Input{Kinds: object.Kinds{}}, defined: map[string]Place{}, schemas: schemas{}}
	c.add = c.addDocument
	if err := c.readAll(paths, recursive, stdin); err != nil {
		return nil, err
	}
	if len(c.defined)+len(c.Problems) == 0 {
		return nil, fmt.Errorf("no %s in %s", strings.Join(kindNames(), " or "), strings.Join(paths, ", "))
	}
	for _, d := range c.policies {
		c.review(d)
	}
	slices.SortStableFunc(c.Problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(slices.Index(c.files, a.File), slices.Index(c.files, b.File)), cmp.Compare(a.Line, b.Line))
	})
	return c, nil
}

func (c *Contents) readAll(paths []string, recursive bool, stdin io.Reader) (err error) {
	for _, path := range paths {
		if path == "-" {
			err = c.read("<stdin>", stdin)
		} else {
			err = c.walk(path, recursive)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Contents) walk(root string, recursive bool) error {
	info, err := os.Stat(root)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return c.open(root)
	}
	c.inFolder = true
	defer func() { c.inFolder = false }()
	return fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", root, err)
		case entry.IsDir() && path != "." && !recursive:
			return fs.SkipDir
		case entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(path)),
			// These configure a tool, and name no kind.
			strings.HasPrefix(entry.Name(), "kustomization."):
			return nil
		}
		return c.open(filepath.Join(root, path))
	})
}

func (c *Contents) open(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && info.Size() > int64(c.limit()) {
		// A failure leaves a start that has no object.
		start, _ := io.ReadAll(io.LimitReader(file, startSize))
		if c.isStray(start) {
			c.addStray(Problem{Place: Place{File: path}, Message: fmt.Sprintf("larger than %d MiB", c.limit()>>20)})
			return nil
		}
		return c.tooLarge(path)
	}
	return c.read(path, file)
}

func (c *Contents) read(name string, in io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(in, int64(c.limit())+1))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if len(data) > c.limit() {
		return c.tooLarge(name)
	}
	c.files = append(c.files, name)
	// Asked first, so that a large file isn't kept in memory beside the parser's copy.
	stray := c.isStray(data)
	problems := parse(name, data, c.add)
	if len(problems) > 0 && stray {
		c.addStray(problems[0])
		return nil
	}
	c.Problems = append(c.Problems, problems...)
	return nil
}

func (c *Contents) limit() int { return cmp.Or(c.maxSize, maxFileSize) }

func (c *Contents) tooLarge(name string) error {
	return fmt.Errorf("%s: larger than %d MiB", name, c.limit()>>20)
}
