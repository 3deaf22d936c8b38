package commands

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var rewriteDocs = flag.Bool("rewrite", false, "write the generated pages under docs")

const (
	rewriteCommand = "go test ./commands -run TestDocs -rewrite"
	// redisCommandsFile is Redis's COMMAND LIST, sorted and in lower case.
	redisCommandsFile = "acl/redis-commands.txt"
)

func TestDocs(t *testing.T) {
	for path, page := range map[string]string{
		"../docs/commands.md":      commandsPage(redisCommandNames(t)),
		"../docs/configuration.md": configurationPage(),
	} {
		page = "<!-- Generated. To bring it up to date: " + rewriteCommand + " -->\n" + page
		if *rewriteDocs {
			if err := os.WriteFile(path, []byte(page), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if current, err := os.ReadFile(path); err != nil || string(current) != page {
			t.Errorf("%s is out of date; run: %s", path, rewriteCommand)
		}
	}
}

func redisCommandNames(t *testing.T) []string {
	t.Helper()
	text, err := os.ReadFile(redisCommandsFile)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Fields(string(text))
}

func markdownRow(cells ...string) string {
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(cell, "|", `\|`)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

func displayName(fullName string) string {
	return strings.ToUpper(strings.ReplaceAll(fullName, "|", " "))
}

var groupHeadings = [][2]string{
	{"generic", "Keys"}, {"string", "Strings"}, {"hash", "Hashes"}, {"list", "Lists"}, {"set", "Sets"}, {"sorted-set", "Sorted sets"},
	{"bitmap", "Bitmaps"}, {"hyperloglog", "HyperLogLog"}, {"geo", "Geo"}, {"stream", "Streams"},
	{"pubsub", "Pub/sub"}, {"cluster", "Cluster"},
	{"transactions", "Transactions"}, {"scripting", "Scripts and functions"}, {"connection", "Connection"}, {"server", "Server"},
}

func commandsPage(redisNames []string) string {
	page := fmt.Sprintf(`# Commands

Cairn has %d commands. Each takes Redis 8.8's options and gives its replies and error texts, in RESP2 and RESP3, except as
the Differences column says. [Missing commands](#missing-commands) lists the rest of Redis 8.8.

**Arrays, vector sets and modules are not supported.**

## Differences that concern every command

| Subject | In Cairn |
|---|---|
| HELP subcommands | Their text is Cairn's own. |
| Out of memory | A write is never refused for lack of RAM. One that could grow the data gets an OOM error when the disk is full. |
| Pipelines | They may be of any length. While a client leaves its socket full of unread replies, its later commands wait, on disk if need be. It is disconnected if they take half of the free space. Redis runs them and holds the replies in RAM. |
| Big replies | They are sent while they are being read from disk. A read error midway closes the connection. |
| Inline commands | A line may be 64 KB long, and may hold NUL bytes. |
`, len(new(Names).topLevelCommands()))

	for _, heading := range groupHeadings {
		page += "\n## " + heading[1] + "\n\n| Command | What it does | Differences |\n|---|---|---|\n"
		for _, c := range sortedCommands() {
			onlyContains := c.subcommands != nil && c.Session == nil && c.Differences == ""
			if c.group() == heading[0] && !onlyContains {
				page += markdownRow(displayName(c.fullName), c.Summary, c.Differences)
			}
		}
	}

	page += "\n## Missing commands\n\nThese commands of Redis 8.8 get an \"unknown command\" or \"unknown subcommand\" error. A name with no subcommand stands for all of its subcommands.\n\n"
	page += "| Initial | Commands |\n|---|---|\n"
	byInitial := map[byte][]string{}
	for _, fullName := range redisNames {
		name, sub, isSub := strings.Cut(fullName, "|")
		parent := findCommand([]byte(name))
		if parent == nil && !isSub || parent != nil && isSub && parent.findSubcommand([]byte(sub)) == nil {
			byInitial[name[0]] = append(byInitial[name[0]], displayName(fullName))
		}
	}
	for initial := byte('a'); initial <= 'z'; initial++ {
		if names := byInitial[initial]; names != nil {
			page += markdownRow(displayName(string(initial)), strings.Join(names, ", "))
		}
	}
	return page + tclSection
}

func TestEveryCommandIsDocumented(t *testing.T) {
	for _, c := range commandTable.all {
		hasHeading := slices.ContainsFunc(groupHeadings, func(heading [2]string) bool { return heading[0] == c.group() })
		if c.Summary == "" || !hasHeading {
			t.Errorf("%s: summary %q, group %q", c.fullName, c.Summary, c.group())
		}
	}
}
