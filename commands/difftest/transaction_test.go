//go:build compat

package difftest

import "slices"

var blockingCommands = []string{"BLPOP", "BRPOP", "BLMOVE", "BRPOPLPUSH", "BLMPOP", "BZPOPMIN", "BZPOPMAX", "BZMPOP"}

// transactionOf returns the commands that a step sends between MULTI and EXEC,
// or nil if it is an ordinary one. Blocking commands go there, so as not to wait.
func transactionOf(args []string) [][]string {
	if slices.Contains(blockingCommands, args[0]) {
		return [][]string{args}
	}
	if args[0] != "MULTI" {
		return nil
	}
	commands := [][]string{nil}
	for _, arg := range args[1:] {
		if last := len(commands) - 1; arg == nextCommand {
			commands = append(commands, nil)
		} else {
			commands[last] = append(commands[last], arg)
		}
	}
	return slices.DeleteFunc(commands, func(command []string) bool { return command == nil })
}

func (d *duel) transact(commands [][]string) {
	for _, args := range slices.Concat([][]string{{"MULTI"}}, commands) {
		exact(d, args, d.ask(args...))
	}
	got := d.ask("EXEC")
	d.expect([]string{"EXEC"}, func(r []reply) error {
		if d.zerosDiffer {
			return differ(unsignedZeros(got), unsignedZeros(r[0]))
		}
		return differ(got, r[0])
	}, []string{"EXEC"})
}

// watchesDiffer reports whether the command may break a watch on one server only, as WATCH documents.
func watchesDiffer(args []string) bool {
	return args[0] == "LTRIM" || args[0] == "BITFIELD" && has(args, "FAIL")
}
