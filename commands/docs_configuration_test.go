package commands

import (
	"slices"
	"strings"

	"github.com/cairndb/cairn/commands/settings"
)

// The texts have ' for each backquote, and ’ for an apostrophe.
var configurationMarks = strings.NewReplacer("'", "`", "’", "'")

const configurationIntro = `# Configuration

Cairn takes settings as redis-server does: from a file, from the command line, which overrides the file, and from CONFIG SET.
The redis.conf of Redis 6.2 to 8.8, or Valkey’s, works unchanged.

'''
cairn serve --dir /var/lib/cairn --maxmemory 2gb
cairn /etc/redis/redis.conf --port 6380
cairn serve - < redis.conf
redis-cli CONFIG SET appendfsync always
redis-cli CONFIG REWRITE
'''

Installed or linked under the name 'redis-server' or 'valkey-server', the program is 'cairn serve', and 'dir' defaults to the
current folder as it does there.

## The file

A file has one directive on each line, its name in any case. Lines that start with '#' are comments. A value with spaces goes in
quotes, and double quotes allow escapes such as '\n' and '\x00'. 'include PATH' reads other files, and the path may hold wildcards.
Sizes take the units 'k', 'm' and 'g' (powers of 1,000) or 'kb', 'mb' and 'gb' (powers of 1,024). As in Redis, relative paths start
at 'dir' once that is given.

A directive that is not on this page, such as 'loadmodule' or 'sentinel', stops the start. The error names its file and line, and
never shows a password.

What CONFIG SET changes lasts until the server stops, unless CONFIG REWRITE saves it. That replaces the file in one step. It
changes only the lines whose values differ, adds what came from the command line, and keeps comments, includes and the file’s mode.
`

const clientBuffersText = `
## Client buffers

| A client that | Is |
|---|---|
| Has not logged in | Limited to commands of 10 arguments of 16 KB, and disconnected if it leaves its replies unread |
| Sends a command, or a MULTI, past 'client-query-buffer-limit' | Disconnected |
| Reads its replies slowly | Made to wait. What it sends meanwhile is kept on disk |
| Stops reading inside a long reply | Disconnected after 'client-stall-timeout' |
| Falls behind by more than 'client-output-buffer-limit' | Disconnected. With a limit for 'normal', replies are made ahead of the client up to that limit, as in Redis |

'maxmemory-clients' bounds the buffers of all clients together. When it runs short, big commands that are still arriving and
replies that are not being read move to unnamed files in 'dir', and big commands and replies take turns. If waiting clients still
hold too much, as with queued transactions and unread messages, the largest are disconnected and counted in 'evicted_clients'.
CLIENT NO-EVICT spares a client. One command may be larger than the default limit, but not larger than one that you have set.
`

const inertText = `
## Accepted without effect

Cairn checks, remembers and reports these, so that files and tools which set them keep working. The log names each once.
CONFIG SET refuses to change those whose effect you would look for, such as the OOM score, TLS ciphers and the locale.

| Because | Directives |
|---|---|
`

func configurationPage() string {
	var sections, reasons []string
	rows := map[string]string{}
	for _, s := range settings.Table() {
		names := "`" + strings.Join(s.Names(), "`, `") + "`"
		switch isNew := rows[s.Section] == ""; {
		case s.Inert && isNew:
			reasons, rows[s.Section] = append(reasons, s.Section), names
		case s.Inert:
			rows[s.Section] += ", " + names
		default:
			if isNew {
				sections = append(sections, s.Section)
			}
			rows[s.Section] += settingRow(names, s)
		}
	}
	const first, last = "General", "Only one value"
	sections = slices.DeleteFunc(sections, func(section string) bool { return section == first || section == last })
	slices.Sort(sections)

	page := configurationMarks.Replace(configurationIntro)
	for _, section := range slices.Concat([]string{first}, sections, []string{last}) {
		page += "\n## " + section + "\n\n| Name | Default | CONFIG SET | Meaning |\n|---|---|---|---|\n" + rows[section]
	}
	page += configurationMarks.Replace(clientBuffersText) + inertText
	for _, reason := range reasons {
		page += markdownRow(reason, rows[reason])
	}
	return page
}

func settingRow(names string, s settings.Setting) string {
	value, settable := "`"+s.Default+"`", "no"
	if s.Default == "" {
		value = "empty"
	}
	switch s.Change {
	case settings.Anytime:
		settable = "yes"
	case settings.Protected:
		settable = "protected"
	default:
	}
	return markdownRow(names, value, settable, s.Doc)
}
