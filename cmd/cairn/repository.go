package main

import (
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cairndb/cairn/tools/backup"
	"github.com/cairndb/cairn/tools/progress"
)

func listCommand() *cli.Command {
	return job(&cli.Command{
		Name:      "list",
		Usage:     "show the backups, the times that can be restored, and the flushes",
		UsageText: "cairn backup list [--json] REPO",
		Description: `Times are by the server's clock, in UTC.

Examples:
  cairn backup list /backups/cairn
  cairn backup list --json /backups/cairn | jq -r '.ranges[-1].to'`,
		Action: runList,
	})
}

func runList(c *cli.Context) error {
	path, err := repositoryArg(c)
	if err != nil {
		return err
	}
	listing, err := backup.List(path)
	if err != nil {
		return explainBackupError(err)
	}
	if len(listing.Backups) == 0 {
		return report(c, listing, path+" has no backup yet\n")
	}
	text := backupTable(listing.Backups) + "\nAny moment can be restored from\n"
	for _, r := range listing.Ranges {
		text += "  " + r.String() + "\n"
	}
	if len(listing.Flushes) > 0 {
		text += "\nWith --before-flush, restore stops short of the last of\n"
	}
	for _, f := range listing.Flushes {
		text += "  " + f.String() + "\n"
	}
	return report(c, listing, text)
}

func backupTable(backups []backup.Backup) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "NAME\tTIME\tKIND\tADDED") // Writing to memory cannot fail.
	for _, b := range backups {
		kind := "increment"
		if b.NewBase {
			kind = "base"
		}
		_, _ = fmt.Fprintf(table, "%s\t%v\t%s\t%s\n", b.Name, b.Time, kind, progress.Size(b.AddedBytes))
	}
	_ = table.Flush()
	return text.String()
}

func verifyCommand() *cli.Command {
	return job(&cli.Command{
		Name:      "verify",
		Usage:     "read all of a repository and compare its checksums",
		UsageText: "cairn backup verify [--json] REPO",
		Description: `It names each file that is damaged or missing, and then exits with status 1.

Examples:
  cairn backup verify /backups/cairn
  cairn backup verify --json /backups/cairn | jq .damaged_backups`,
		Action: runVerify,
	})
}

func runVerify(c *cli.Context) error {
	path, err := repositoryArg(c)
	if err != nil {
		return err
	}
	began := time.Now()
	verdict, err := backup.Verify(c.Context, path, c.App.ErrWriter)
	if err != nil {
		return explainBackupError(err)
	}
	if verdict.OK {
		return report(c, verdict, fmt.Sprintf("%s is sound: verified %s and %s in %v\n", path,
			counted(int64(verdict.Backups), "backup", "backups"), progress.Size(verdict.Bytes), progress.Elapsed(time.Since(began))))
	}
	message := path + " is damaged:\n  " + strings.Join(verdict.Problems, "\n  ")
	if len(verdict.DamagedBackups) > 0 {
		message += "\nthese backups cannot be restored: " + strings.Join(verdict.DamagedBackups, ", ")
	}
	fix := `take a new backup now, with "cairn backup --full"`
	if verdict.NoCatalog {
		fix = damagedCatalogFix
	}
	return errors.Join(report(c, verdict, ""), &cliError{errors.New(message), fix})
}

func pruneCommand() *cli.Command {
	return job(&cli.Command{
		Name:      "prune",
		Usage:     "remove old backups, and the files that only they need",
		UsageText: "cairn backup prune [--keep N] [--keep-within SPAN] [options] REPO",
		Description: `It keeps whatever either rule asks for, and always the latest backup. A base and its journal
take space until no kept backup or moment needs them.

Examples:
  cairn backup prune --keep 24 /backups/cairn
  cairn backup prune --keep-within 30d --dry-run /backups/cairn`,
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "keep", Aliases: []string{"keep-last"}, Usage: "keep the last `N` backups", DefaultText: "none"},
			&cli.StringFlag{Name: "keep-within", Usage: "keep every backup and moment of the last `SPAN`, such as 36h or 30d"},
			&cli.BoolFlag{Name: "dry-run", Usage: "only say what would be removed", DisableDefaultText: true},
			waitFlag(),
		},
		Action: runPrune,
	})
}

func runPrune(c *cli.Context) error {
	path, err := repositoryArg(c)
	keep := backup.Retention{Last: c.Int("keep"), DryRun: c.Bool("dry-run"), Wait: c.Duration("wait")}
	switch {
	case err != nil:
		return err
	case !c.IsSet("keep") && !c.IsSet("keep-within"):
		return misuse(c, "prune needs --keep or --keep-within")
	case c.IsSet("keep") && keep.Last < 1:
		return misuse(c, fmt.Sprintf("--keep is 1 or more, not %d", keep.Last))
	case c.IsSet("keep-within"):
		span, err := backup.ParseSpan(c.String("keep-within"))
		if err != nil {
			return misuse(c, "--keep-within: "+err.Error())
		}
		keep.Since = backup.Time(time.Now().Add(-span).UnixMilli())
	}
	pruned, err := backup.Prune(c.Context, path, keep)
	if err != nil {
		return explainBackupError(err)
	}
	text, format := "", "removed %s, kept %d, and freed %s\n"
	if keep.DryRun {
		format = "would remove %s, keep %d, and free %s\n"
	}
	if len(pruned.Removed) > 0 {
		text = backupTable(pruned.Removed)
	}
	removed := counted(int64(len(pruned.Removed)), "backup", "backups")
	text += fmt.Sprintf(format, removed, len(pruned.Kept), progress.Size(pruned.FreedBytes))
	if len(pruned.Removed) > 0 && pruned.FreedBytes == 0 {
		text += "what is kept builds on the same base; \"cairn backup --full\" takes a new one\n"
	}
	return report(c, pruned, text)
}
