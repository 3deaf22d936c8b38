package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/cairndb/cairn/commands/settings"
)

// A shell's script is a head, a line for each command with the words that may follow it, and a tail.
// The scripts hold the words themselves, so that completing never runs the program.
var completionScripts = map[string]struct{ head, line, tail string }{
	"bash": {
		"_cairn() {\n\tlocal words\n\tcase \"$((COMP_CWORD > 1)) ${COMP_WORDS[1]}\" in\n\t0*) words='%s' ;;\n",
		"\t'1 %s') words='%s' ;;\n",
		"\tesac\n\tlocal word=${COMP_WORDS[COMP_CWORD]}\n\t[[ -n $word || $COMP_CWORD = 1 ]] && COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n}\ncomplete -o default -F _cairn cairn\n",
	},
	"zsh": {
		"#compdef cairn\ncase \"$((CURRENT > 2)) $words[2]\" in\n0*) compadd -- %s ;;\n",
		"'1 %s') [[ -n $PREFIX ]] && compadd -- %s ;;\n",
		"esac || _files\n",
	},
	"fish": {
		"complete -c cairn -n __fish_use_subcommand -a '%s'\n",
		"complete -c cairn -n '__fish_seen_subcommand_from %s' -a '%s'\n",
		"",
	},
}

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print a shell's completion script",
		UsageText: "cairn completion bash|zsh|fish",
		Description: `Examples:
  source <(cairn completion bash)
  cairn completion zsh > "${fpath[1]}/_cairn"
  cairn completion fish > ~/.config/fish/completions/cairn.fish`,
		Action: printCompletion,
	}
}

func printCompletion(c *cli.Context) error {
	script, known := completionScripts[c.Args().First()]
	if !known || c.NArg() != 1 {
		return &cliError{errors.New("completion takes the name of a shell"), "pass bash, zsh or fish"}
	}
	var names, lines []string
	for _, command := range c.App.VisibleCommands() {
		names = append(names, command.Name)
		lines = append(lines, fmt.Sprintf(script.line, command.Name, strings.Join(wordsAfter(command), " ")))
	}
	_, err := io.WriteString(c.App.Writer, fmt.Sprintf(script.head, strings.Join(names, " "))+strings.Join(lines, "")+script.tail)
	return err
}

func wordsAfter(command *cli.Command) []string {
	words := []string{"--help"}
	for _, flag := range command.VisibleFlags() {
		if name := flag.Names()[0]; name != "help" {
			words = append(words, "--"+name)
		}
	}
	for _, sub := range command.VisibleCommands() {
		if sub.Name != "help" {
			words = append(append(words, sub.Name), wordsAfter(sub)[1:]...)
		}
	}
	if command.Name == "serve" {
		for _, s := range settings.Table() {
			if !s.Inert {
				words = append(words, "--"+s.Name)
			}
		}
	}
	return words
}
