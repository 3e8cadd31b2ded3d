package console

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/testenv"
)

// By convention, whatever starts with a capital and goes on in lower case is for people to read.
var forPeople = regexp.MustCompile(`^([A-Z][a-z]+($|[ ,.:'|]|-[a-z])|A |AI |API )`)

func TestEveryLabelHasItsChinese(t *testing.T) {
	var labels []string
	files, _ := filepath.Glob("*.go")
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		testenv.Check(t, err)
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok && !strings.HasSuffix(name, "_test.go") {
				if text, _ := strconv.Unquote(literal.Value); forPeople.MatchString(text) {
					labels = append(labels, strings.Split(text, "|")...)
				}
			}
		}
	}
	files, _ = filepath.Glob("templates/*")
	for _, name := range files {
		html, err := os.ReadFile(name)
		testenv.Check(t, err)
		for _, found := range regexp.MustCompile(`\{\{t "([^"]+)"`).FindAllSubmatch(html, -1) {
			labels = append(labels, string(found[1]))
		}
	}
	for _, state := range batch.States {
		labels = append(labels, string(state))
	}
	for _, label := range labels {
		if label != "" && dictionaries["zh"][label] == "" {
			t.Errorf("zh.json lacks %q", label)
		}
	}
	if len(labels) < 300 {
		t.Errorf("only %d labels were found", len(labels))
	}
}
