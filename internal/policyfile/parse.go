package policyfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A mark at the start of a later line comes of joining files with cat.
var byteOrderMark = regexp.MustCompile(`(?m)^\x{feff}`)

// parse returns the documents that precede the first syntax error.
func parse(data []byte) ([]*yaml.Node, error) {
	// PowerShell's > writes UTF-16.
	data, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil {
		return nil, err
	}
	data = bytes.ReplaceAll(byteOrderMark.ReplaceAll(data, nil), []byte("\r\n"), []byte("\n"))
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d: not UTF-8; save the file as UTF-8", i+1)
		}
	}
	documents, err := parseText(data)
	if err != nil {
		err = cmp.Or(pastingSlip(data), err)
	}
	return documents, err
}

// slips are what pasting leaves behind. A parser stumbles over them somewhere else, and for another reason.
var slips = map[string]*regexp.Regexp{
	"this is a Markdown fence; remove it":             regexp.MustCompile("^```"),
	"this has a no-break space; use a plain one":      regexp.MustCompile(`^[ \w.-]*:?\x{a0}`),
	"this is indented with a tab; use spaces":         regexp.MustCompile(`^ *\t\s*(- |[\w.-]+:)`),
	"neither JSON nor YAML has comments with a slash": regexp.MustCompile(`^\s*/[/*]`),
}

func pastingSlip(data []byte) error {
	for i, line := range bytes.Split(data, []byte("\n")) {
		for message, slip := range slips {
			if slip.Match(line) {
				return fmt.Errorf("line %d: %s", i+1, message)
			}
		}
	}
	return nil
}

func parseText(data []byte) ([]*yaml.Node, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return parseYAML(data)
	}
	documents, jsonErr := parseJSON(data)
	if jsonErr == nil {
		return documents, nil
	}
	// A brace may also open YAML's flow style.
	if documents, err := parseYAML(data); err == nil {
		return documents, nil
	}
	return documents, jsonErr
}

func parseYAML(data []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return documents, err
		}
		if root := document.Content[0]; root.Tag != "!!null" {
			retag(root)
			documents = append(documents, root)
		}
	}
}

var oldBoolean = regexp.MustCompile(`^(?:([yY]|[Yy]es|YES|[Oo]n|ON)|[nN]|[Nn]o|NO|[Oo]ff|OFF)$`)

// retag reads scalars as kubectl does: by YAML 1.1, with text for keys and dates.
func retag(node *yaml.Node) {
	if match := oldBoolean.FindStringSubmatch(node.Value); match != nil && node.Kind == yaml.ScalarNode && node.Style == 0 {
		node.Tag, node.Value = "!!bool", strconv.FormatBool(match[1] != "")
	} else if node.Tag == "!!timestamp" {
		node.Tag = "!!str"
	}
	for i, child := range node.Content {
		retag(child)
		if node.Kind == yaml.MappingNode && i%2 == 0 && child.Kind == yaml.ScalarNode && child.Tag != "!!merge" {
			child.Tag = "!!str"
		}
	}
}

// parseJSON exists because YAML is not quite a superset: it has no streams of
// values, no surrogate pairs, and fewer places for a tab.
func parseJSON(data []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			offset := int64(len(data))
			if syntax := (*json.SyntaxError)(nil); errors.As(err, &syntax) {
				offset = min(offset, syntax.Offset)
			}
			return documents, fmt.Errorf("line %d: %w", 1+bytes.Count(data[:offset], []byte("\n")), err)
		}
		start := int(decoder.InputOffset()) - len(raw)
		tokens := &jsonTokens{Decoder: json.NewDecoder(bytes.NewReader(raw)), data: raw, line: 1 + bytes.Count(data[:start], []byte("\n"))}
		tokens.UseNumber()
		documents = append(documents, tokens.node())
	}
}

// jsonTokens reads a value that is known to be well formed.
type jsonTokens struct {
	*json.Decoder
	data []byte
	// line is that of offset, the end of the last token.
	offset int64
	line   int
}

func (t *jsonTokens) next() json.Token {
	token, _ := t.Token()
	t.line += bytes.Count(t.data[t.offset:t.InputOffset()], []byte("\n"))
	t.offset = t.InputOffset()
	return token
}

func (t *jsonTokens) node() *yaml.Node {
	token := t.next()
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: t.line}
	switch token := token.(type) {
	case json.Delim:
		if node.Kind = yaml.SequenceNode; token == '{' {
			node.Kind = yaml.MappingNode
		}
		for t.More() {
			node.Content = append(node.Content, t.node())
		}
		t.next()
	case string:
		node.Tag, node.Value = "!!str", token
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(token)
	}
	return node
}

var lineInError = regexp.MustCompile(`line (\d+): (.*)`)

func syntaxProblem(file string, err error) Problem {
	problem := Problem{Place: Place{File: file}, Message: strings.TrimPrefix(err.Error(), "yaml: ")}
	if match := lineInError.FindStringSubmatch(problem.Message); match != nil {
		problem.Line, _ = strconv.Atoi(match[1])
		problem.Message = match[2]
	}
	if strings.Contains(problem.Message, "cannot start any token") {
		problem.Message += "; quote a value that starts with a symbol"
	}
	return problem
}

// lineOf finds the line of a field such as spec.hold[0].kind, or else of the nearest field around it.
func lineOf(node *yaml.Node, path string) int {
	line := node.Line
	for path != "" {
		if node.Kind == yaml.AliasNode {
			node = node.Alias
		}
		key, value, rest := step(node, path)
		if value == nil {
			break
		}
		line, node, path = key.Line, value, rest
	}
	return line
}

// step follows the first part of a path. A key may itself contain dots, so the longest that fits wins.
func step(node *yaml.Node, path string) (key, value *yaml.Node, rest string) {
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
