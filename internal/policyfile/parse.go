package policyfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// largeDocument is larger than any one object that an API server stores.
const largeDocument = 4 << 20

// longLine is longer than a line that a person writes.
const longLine = 300

// maxDepth is far above the nesting of any real manifest, the schemas of large CRDs included.
const maxDepth = 256

var (
	separator   = regexp.MustCompile(`(?m)^(%.*\n)*---([ \t]|$)`)
	lineInError = regexp.MustCompile(`line (\d+): (.*)`)
	earlierLine = regexp.MustCompile(`at line \d+$`)
)

// parse hands a file's documents to add one by one, and returns a problem for each part that can't be decoded.
func parse(file string, data []byte, add func(*document)) (problems []Problem) {
	// PowerShell's > writes UTF-16.
	data, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil {
		return []Problem{{Place: Place{File: file}, Message: err.Error()}}
	}
	// A mark at the start of a later line comes of joining files with cat.
	data = []byte(strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(data), "\ufeff")))
	line := 0
	for text := range bytes.Lines(data) {
		line++
		if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
			return []Problem{{Place: Place{file, line}, Message: "not UTF-8; save the file as UTF-8"}}
		}
	}

	// The decoder counts lines from the start of a document, so it gets one at a time.
	start, at := 0, Place{file, 1}
	for _, between := range append(separator.FindAllIndex(data, -1), []int{len(data), len(data)}) {
		for text, at := range itemsOfLargeList(data[start:between[0]], at) {
			if problem := decode(text, at, add); problem != nil {
				problems = append(problems, *problem)
			}
		}
		at, start = at.after(data[start:between[1]]), between[1]
	}
	return problems
}

// itemsOfLargeList cuts a large List, laid out as kubectl writes it, into its items, so that the YAML parser
// never holds them all. Each keeps its columns, as a document of its own. Any other text is yielded whole.
func itemsOfLargeList(text []byte, at Place) iter.Seq2[[]byte, Place] {
	return func(yield func([]byte, Place) bool) {
		head, items, listed := bytes.Cut(text, []byte("\nitems:\n- "))
		items, _, ended := bytes.Cut(items, []byte("\nkind: List\n"))
		if len(text) <= largeDocument || !listed || !ended {
			yield(text, at)
			return
		}
		at = at.after(head).after([]byte("\n\n"))
		for item := range bytes.SplitSeq(items, []byte("\n- ")) {
			if !yield(slices.Concat([]byte("  "), item, []byte("\n")), at) {
				return
			}
			at = at.after(item).after([]byte("\n"))
		}
	}
}

// decode reads one YAML document, or a stream of JSON values, with kubectl's decoder. The text begins at the given place.
func decode(text []byte, at Place, add func(*document)) *Problem {
	for decoder := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096); ; {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return syntaxProblem(err, text, at)
		}
		if len(raw) == 0 || string(raw) == "null" {
			continue
		}
		d, source := &document{start: at, node: &yaml.Node{Line: 1}}, text
		if utilyaml.IsJSONBuffer(text) && bytes.HasPrefix(bytes.TrimSpace(text), raw) {
			skipped := len(text) - len(bytes.TrimLeft(text, " \t\n"))
			// YAML's parser, which finds the lines, lacks this escape of JSON's.
			d.start, source = at.after(text[:skipped]), bytes.ReplaceAll(raw, []byte(`\/`), []byte("/"))
			at, text = d.start.after(raw), text[skipped+len(raw):]
		}
		if problem := d.load(raw, source); problem != nil {
			return problem
		}
		add(d)
	}
}

// load takes the document's value from its JSON, and the lines of its fields from its source.
func (d *document) load(raw json.RawMessage, source []byte) *Problem {
	if err := utiljson.Unmarshal(raw, &d.value); err != nil {
		return &Problem{Place: d.start, Message: err.Error()}
	}
	if deeperThan(d.value, maxDepth) {
		return &Problem{Place: d.start, Message: fmt.Sprintf("nested more than %d levels deep", maxDepth)}
	}
	// A snapshot in JSON has each object on one line, so there are none to find.
	if len(source) > longLine && source[0] == '{' && bytes.IndexByte(source, '\n') < 0 {
		return nil
	}
	// Finding lines takes many times a document's size in memory. A few JSON texts are not YAML. The problems of both are reported at their first line.
	var root yaml.Node
	if len(source) > largeDocument || yaml.Unmarshal(source, &root) != nil || len(root.Content) == 0 {
		return nil
	}
	d.node = root.Content[0]
	// kubectl's decoder lets the last of two equal keys win, which hides a forgotten ---.
	var repeated *yaml.TypeError
	if errors.As(d.node.Decode(new(any)), &repeated) {
		return syntaxProblem(repeated, source, d.start)
	}
	return nil
}

func deeperThan(value any, levels int) bool {
	if levels < 0 {
		return true
	}
	switch value := value.(type) {
	case map[string]any:
		for _, inner := range value {
			if deeperThan(inner, levels-1) {
				return true
			}
		}
	case []any:
		for _, inner := range value {
			if deeperThan(inner, levels-1) {
				return true
			}
		}
	}
	return false
}

// syntaxProblem turns the place in a decoder's error into a line of the file.
func syntaxProblem(err error, text []byte, at Place) *Problem {
	message := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "error converting YAML to JSON: "), "yaml: ")
	var inJSON utilyaml.JSONSyntaxError
	if errors.As(err, &inJSON) {
		return &Problem{Place: at.after(text[:min(int(inJSON.Offset), len(text))]), Message: inJSON.Err.Error()}
	}
	match := lineInError.FindStringSubmatch(message)
	if match == nil {
		return &Problem{Place: at, Message: message}
	}
	line, _ := strconv.Atoi(match[1])
	message = earlierLine.ReplaceAllStringFunc(match[2], func(text string) string {
		earlier, _ := strconv.Atoi(strings.TrimPrefix(text, "at line "))
		return fmt.Sprintf("at line %d", at.Line+earlier-1)
	})
	if strings.Contains(message, "cannot start any token") {
		message += "; indent with spaces, and quote a value that starts with a symbol"
	}
	return &Problem{Place: Place{at.File, at.Line + line - 1}, Message: message}
}
