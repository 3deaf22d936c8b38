package main

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// world is the model of one group of keys: three strings, a list, a field of a
// big hash and a member of a big sorted set. It is comparable, as porcupine needs.
type world struct {
	strings      [3]string // "" if the key is missing
	list         string    // each item is followed by a space
	field, score int
	watchers     [3]clientSet // of each string
	spoiled      clientSet    // whose EXEC must fail
}

// clientSet has a bit for each client.
type clientSet uint8

func (w *world) set(k int, value string) {
	if w.strings[k] != "" || value != "" {
		w.spoiled |= w.watchers[k]
	}
	w.strings[k] = value
}

func (w *world) add(k, amount int) string {
	n, _ := strconv.Atoi(w.strings[k]) // A missing key counts as 0.
	w.set(k, strconv.Itoa(n+amount))
	return w.strings[k]
}

func (w *world) push(item string) string {
	w.list += item + " "
	return strconv.Itoa(strings.Count(w.list, " "))
}

func (w *world) pop() (item string) {
	item, w.list, _ = strings.Cut(w.list, " ")
	return item
}

// action is what a client sends in one go, and what that does to the model.
type action struct {
	commands [][]string
	// apply returns the scalars of the last command's reply, with "" for a null.
	apply func(*world) []string
}

func reply(scalars ...string) []string { return scalars }

// actor draws one client's actions on one group of keys.
type actor struct {
	*rand.Rand
	self  clientSet
	group string
}

func (a actor) key(k int) string { return a.group + ":string" + strconv.Itoa(k) }

// command draws a command on one key or several.
func (a actor) command() action {
	order, amount := a.Perm(3), 1+a.IntN(1_000_000)
	i, j, value := order[0], order[1], strconv.Itoa(amount)
	list, hash, zset := a.group+":list", a.group+":hash", a.group+":zset"
	var args []string
	var apply func(*world) []string
	switch a.IntN(17) {
	case 0:
		args, apply = []string{"GET", a.key(i)}, func(w *world) []string { return reply(w.strings[i]) }
	case 1:
		args, apply = []string{"SET", a.key(i), value, "GET"}, func(w *world) []string {
			old := w.strings[i]
			w.set(i, value)
			return reply(old)
		}
	case 2:
		args, apply = []string{"INCRBY", a.key(i), value}, func(w *world) []string { return reply(w.add(i, amount)) }
	case 3, 4:
		args, apply = []string{"MGET", a.key(0), a.key(1), a.key(2)}, func(w *world) []string { return slices.Clone(w.strings[:]) }
	case 5:
		args, apply = []string{"MSET", a.key(i), value, a.key(j), value}, func(w *world) []string {
			w.set(i, value)
			w.set(j, value)
			return reply("OK")
		}
	case 6:
		args, apply = []string{"MSETNX", a.key(i), value, a.key(j), value}, func(w *world) []string {
			if w.strings[i] != "" || w.strings[j] != "" {
				return reply("0")
			}
			w.set(i, value)
			w.set(j, value)
			return reply("1")
		}
	case 7:
		args, apply = []string{"DEL", a.key(i), a.key(j)}, func(w *world) []string {
			deleted := min(1, len(w.strings[i])) + min(1, len(w.strings[j]))
			w.set(i, "")
			w.set(j, "")
			return reply(strconv.Itoa(deleted))
		}
	case 8:
		args, apply = []string{"COPY", a.key(i), a.key(j), "REPLACE"}, func(w *world) []string {
			if w.strings[i] == "" {
				return reply("0")
			}
			w.set(j, w.strings[i])
			return reply("1")
		}
	case 9:
		args, apply = []string{"RPUSH", list, value}, func(w *world) []string { return reply(w.push(value)) }
	case 10:
		args, apply = []string{"LPOP", list}, func(w *world) []string { return reply(w.pop()) }
	case 11:
		args, apply = []string{"BLPOP", list, "0.002"}, func(w *world) []string {
			if w.list == "" {
				return reply("")
			}
			return reply(list, w.pop())
		}
	case 12:
		args, apply = []string{"HINCRBY", hash, "live", value}, func(w *world) []string {
			w.field += amount
			return reply(strconv.Itoa(w.field))
		}
	case 13:
		args, apply = []string{"HGET", hash, "live"}, func(w *world) []string { return reply(strconv.Itoa(w.field)) }
	case 14:
		args, apply = []string{"ZINCRBY", zset, strconv.Itoa(amount % 7), "live"}, func(w *world) []string {
			w.score += amount % 7
			return reply(strconv.Itoa(w.score))
		}
	case 15:
		// The other members have the scores from 0 up, and come after it in a tie.
		args, apply = []string{"ZRANK", zset, "live"}, func(w *world) []string { return reply(strconv.Itoa(min(w.score, paddingElements))) }
	default:
		args, apply = []string{"EXISTS", a.key(i), list}, func(w *world) []string {
			return reply(strconv.Itoa(min(1, len(w.strings[i])) + min(1, len(w.list))))
		}
	}
	return action{[][]string{args}, apply}
}

// several draws a few commands that are to run as one.
func (a actor) several() action {
	var commands [][]string
	parts := make([]action, 2+a.IntN(4))
	for i := range parts {
		parts[i] = a.command()
		commands = append(commands, parts[i].commands...)
	}
	return action{commands, func(w *world) (scalars []string) {
		for _, part := range parts {
			scalars = append(scalars, part.apply(w)...)
		}
		return scalars
	}}
}

func (a actor) watch() action {
	k := a.IntN(3)
	return action{[][]string{{"WATCH", a.key(k)}}, func(w *world) []string {
		w.watchers[k] |= a.self
		return reply("OK")
	}}
}

// transaction fails if a key that the client watches has changed, and only then.
func (a actor) transaction() action {
	body := a.several()
	return action{slices.Concat([][]string{{"MULTI"}}, body.commands, [][]string{{"EXEC"}}), func(w *world) []string {
		spoiled := w.spoiled&a.self != 0
		w.spoiled &^= a.self
		for k := range w.watchers {
			w.watchers[k] &^= a.self
		}
		if spoiled {
			return reply("")
		}
		return body.apply(w)
	}}
}

// runEach is a script that runs each of its arguments as a command. It declares no keys.
const runEach = `
local replies = {}
for i, line in ipairs(ARGV) do
  local words = {}
  for word in string.gmatch(line, '%S+') do words[#words + 1] = word end
  replies[i] = redis.call(unpack(words))
end
return replies`

func (a actor) script() action {
	body, args := a.several(), []string{"EVAL", runEach, "0"}
	for _, command := range body.commands {
		args = append(args, strings.Join(command, " "))
	}
	return action{[][]string{args}, body.apply}
}

// next draws a few actions, after which the client watches nothing.
func (a actor) next() []action {
	switch a.IntN(8) {
	case 0:
		return []action{a.transaction()}
	case 1:
		return []action{a.watch(), a.transaction()}
	case 2:
		return []action{a.watch(), a.command(), a.transaction()}
	case 3:
		return []action{a.script()}
	}
	return []action{a.command()}
}
