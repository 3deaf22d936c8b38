package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

var (
	codeBlock  = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)\n```$")
	scriptName = regexp.MustCompile(`^-- (\w+):`)
)

// TestRecipes plays the sessions in docs/recipes.md. Each recipe starts on an empty server.
func TestRecipes(t *testing.T) {
	page, err := os.ReadFile("../../docs/recipes.md")
	if err != nil {
		t.Fatal(err)
	}
	recipes := strings.Split(string(page), "\n## ")[1:]
	if len(recipes) == 0 {
		t.Fatal("the page has no recipes")
	}
	onEachSubject(t, func(t *testing.T, s subject) {
		server := s.start(t, t.TempDir())
		for _, recipe := range recipes {
			title, _, _ := strings.Cut(recipe, "\n")
			t.Run(title, func(t *testing.T) {
				client := server.Connect(t)
				do(t, client, "FLUSHALL")
				playRecipe(t, client, recipe)
			})
		}
	})
}

func playRecipe(t *testing.T, client *resptest.Client, recipe string) {
	scripts, played := map[string]string{}, 0
	for _, block := range codeBlock.FindAllStringSubmatch(recipe, -1) {
		language, text := block[1], block[2]
		switch name := scriptName.FindStringSubmatch(text); {
		case language == "lua" && name != nil:
			scripts["$"+name[1]] = text
		case language == "console" && strings.HasPrefix(text, "> "):
			for exchange := range strings.SplitSeq(text[len("> "):], "\n> ") {
				playExchange(t, client, exchange, scripts)
				played++
			}
		default:
			t.Fatalf("this block is neither a named script nor a session:\n%s", block[0])
		}
	}
	if played == 0 {
		t.Fatal("the recipe has no commands")
	}
}

// playExchange takes a command's line, followed by the lines of its reply.
func playExchange(t *testing.T, client *resptest.Client, exchange string, scripts map[string]string) {
	line, want, _ := strings.Cut(exchange, "\n")
	args, err := resptest.Split(line)
	if err != nil {
		t.Fatal(err)
	}
	for i, arg := range args {
		if script, ok := scripts[arg]; ok {
			args[i] = script
		}
	}
	got := do(t, client, args...)
	var limit int64
	if _, err := fmt.Sscanf(want, "(integer) %d or just under", &limit); err == nil {
		if got.Kind == resptest.Int && limit*3/4 < got.Int() && got.Int() <= limit {
			return
		}
	}
	if got.String() != want {
		t.Fatalf("%s\ngot:\n%s\nwant:\n%s", line, got, want)
	}
}
