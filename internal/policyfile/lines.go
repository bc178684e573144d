package policyfile

import (
	"bytes"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// after returns the place that is reached by reading text from p on.
func (p Place) after(text []byte) Place {
	return Place{p.File, p.Line + bytes.Count(text, []byte("\n"))}
}

// placeOf finds a field such as spec.hold[0].kind, or else the nearest field around it.
func (d *document) placeOf(path string) Place {
	node, line := d.node, d.node.Line
	for path != "" {
		key, value, rest := step(node, path)
		if value == nil {
			break
		}
		line, node, path = key.Line, value, rest
	}
	return Place{d.start.File, d.start.Line + line - 1}
}

// step follows the first part of a path. A key may itself contain dots, so the longest that fits wins.
func step(node *yaml.Node, path string) (key, value *yaml.Node, rest string) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	for i, child := range node.Content {
		name, next := strconv.Itoa(i), child
		if node.Kind == yaml.MappingNode {
			if i%2 == 1 {
				continue
			}
			name, next = child.Value, node.Content[i+1]
		}
		for _, spelling := range []string{name, "." + name, "[" + name + "]"} {
			after, fits := strings.CutPrefix(path, spelling)
			if fits && (after == "" || after[0] == '.' || after[0] == '[') && (value == nil || len(after) < len(rest)) {
				key, value, rest = child, next, after
			}
		}
	}
	return key, value, rest
}
